"""How close each renderer's pictures are to upstream's, and how fast it draws them.

    python -m bench.pictures [--reference DIR] [--upstream DIR/python] [--renderers NAME ...]

With `--upstream`, both draw the same moments of four episodes, on one core, in the same run.
What is counted is CPU time.
"""

import argparse
import json
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.stats import gmean

import libero_mjx as lm
from bench.upstream import Upstream
from libero_mjx._jax.machine import describe_machine
from libero_mjx._util.grouping import grouped
from libero_mjx._util.names import RENDERERS
from libero_mjx.benchmark.workloads import TASKS, recorded_episode
from libero_mjx.cli.common import print_table
from libero_mjx.starts.bundle import read_npz

CAMERAS = ("agentview", "eye_in_hand")
FRAMES = Path(__file__).parents[1] / "tests/data/images"
MOMENTS = 8
SIZES = (128, 256)


def reference_state(file: Path, renderer: str) -> tuple[lm.Env, lm.State, dict[str, np.ndarray]]:
    frame = read_npz(file)
    env = lm.make(file.stem, engine="fused", protocol="raw", renderer=renderer)
    poses = zip(frame["fixture_pos"], frame["fixture_quat"], strict=True)
    return (
        env,
        env.reset_from(frame["state"], dict(zip(frame["fixture_names"], poses, strict=True))),
        frame,
    )


def mean_error(ours: Any, theirs: Any) -> float:
    return float(abs(np.asarray(ours, float) - theirs).mean())


def reference_errors(file: Path, renderer: str) -> list[float]:
    env, state, frame = reference_state(file, renderer)
    theirs = {camera: frame[f"{camera}_image"][::-1] for camera in CAMERAS}
    return [
        mean_error(env.render(state, camera, image.shape[:2]), image)
        for camera, image in theirs.items()
    ]


def beside_upstream(
    upstream: Upstream, task: str, renderers: Sequence[str]
) -> Iterator[dict[str, Any]]:
    episode, recorder = recorded_episode(task), lm.make(task, engine="fused", protocol="raw")
    played = [recorder.reset_from(episode.init_state, episode.fixture_poses)]
    for action in episode.actions:
        played.append(recorder.step(played[-1], action))
    # The first only warms up.
    states = [played[t] for t in np.linspace(10, len(played) - 1, 1 + MOMENTS, dtype=int)]
    flat = [recorder.flatten(state).tolist() for state in states]
    fixtures = {name: np.concatenate(pose).tolist() for name, pose in episode.fixture_poses.items()}
    for size in SIZES:
        theirs = upstream.call(
            "render", episode.spec.name, states=flat, fixtures=fixtures, size=size
        )
        for renderer in renderers:
            env = lm.make(task, engine="fused", protocol="raw", renderer=renderer)
            ours, seconds = timed_pictures(env, states, size)
            pairs = zip(ours, (result["pictures"] for result in theirs), strict=True)
            yield {
                "task": task,
                "size": size,
                "renderer": renderer,
                "seconds": np.mean(seconds[1:]),
                "upstream_seconds": np.mean([result["seconds"] for result in theirs[1:]]),
                "errors": [error for pair in pairs for error in map(mean_error, *pair)],
            }


def timed_pictures(env: lm.Env, states: list[lm.State], size: int) -> tuple[list[Any], list[float]]:
    draw = jax.jit(lambda state: [env.render(state, camera, size) for camera in CAMERAS])
    pictures, seconds = [], []
    for state in states:
        started = time.process_time()
        pictures.append(jax.device_get(draw(state)))
        seconds.append(time.process_time() - started)
    return pictures, seconds


def summary(rows: list[dict[str, Any]]) -> dict[str, str]:
    errors = [error for row in rows for error in row["errors"]]
    ours, theirs = (gmean([row[key] for row in rows]) for key in ("seconds", "upstream_seconds"))
    return {
        "Mean error": f"{np.mean(errors):.2f}",
        "Worst": f"{max(errors):.2f}",
        "ms for two": f"{1000 * ours:.1f}",
        "Upstream": f"{1000 * theirs:.0f}",
        "Times upstream": f"{theirs / ours:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--reference", type=Path, default=FRAMES, help="a folder of upstream's frames"
    )
    parser.add_argument("--upstream", type=Path, help="see bench/upstream/install")
    parser.add_argument("--renderers", nargs="+", choices=RENDERERS[1:], default=RENDERERS[1:])
    parser.add_argument("--json", type=Path, help="also write every measurement to this file")
    args = parser.parse_args()

    rows: list[dict[str, Any]] = []
    if args.upstream:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        for task in TASKS:
            # A process each: upstream's second env in one process draws rubbish.
            with Upstream(args.upstream, cpu_time=True) as upstream:
                rows += beside_upstream(upstream, task, args.renderers)
        groups = grouped(rows, lambda row: (row["renderer"], row["size"]))
        print_table([{"Renderer": r, "Size": n} | summary(x) for (r, n), x in groups.items()])

    files = sorted(args.reference.rglob("*.npz"))
    errors = {r: [e for file in files for e in reference_errors(file, r)] for r in args.renderers}
    print_table(
        [{"Renderer": r, "Worst reference frame": f"{max(x):.2f}"} for r, x in errors.items() if x]
    )
    if args.json:
        results = {"machine": describe_machine(), "beside_upstream": rows, "reference": errors}
        args.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
