"""How close each renderer's pictures are to upstream's, and how fast it draws them.

    python -m bench.pictures [--reference DIR] [--upstream DIR/python] [--json FILE]

With `--upstream`, both draw the same moments of four episodes, on one core, in the same run.
"""

import argparse
import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
from rich.console import Console
from rich.table import Table

import libero_mjx as lm
from bench.upstream import Upstream
from libero_mjx._jax.machine import describe_machine
from libero_mjx.benchmark.workloads import TASKS, recorded_episode
from libero_mjx.starts.bundle import read_npz

RENDERERS = ("opengl", "opengl_fast", "warp", "warp_fast")
CAMERAS = ("agentview", "eye_in_hand")
FRAMES = Path(__file__).parents[1] / "tests/data/images"
MOMENTS = 8
SIZE = 128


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


def beside_upstream(upstream: Upstream, task: str) -> dict[str, dict[str, float]]:
    episode, recorder = recorded_episode(task), lm.make(task, engine="fused", protocol="raw")
    played = [recorder.reset_from(episode.init_state, episode.fixture_poses)]
    for action in episode.actions:
        played.append(recorder.step(played[-1], action))
    # The first only warms up.
    states = [played[t] for t in np.linspace(10, len(played) - 1, 1 + MOMENTS, dtype=int)]
    theirs = upstream.call(
        "render",
        episode.spec.name,
        states=[recorder.flatten(state).tolist() for state in states],
        fixtures={
            name: np.concatenate(pose).tolist() for name, pose in episode.fixture_poses.items()
        },
        size=SIZE,
    )
    upstream_seconds = statistics.mean(result["seconds"] for result in theirs[1:])
    rows = {}
    for renderer in RENDERERS:
        env = lm.make(task, engine="fused", protocol="raw", renderer=renderer)
        seconds: list[float] = []
        errors: list[float] = []
        for state, result in zip(states, theirs, strict=True):
            started = time.perf_counter()
            pictures = jax.device_get([env.render(state, camera, SIZE) for camera in CAMERAS])
            seconds.append(time.perf_counter() - started)
            errors += map(mean_error, pictures, result["pictures"])
        rows[renderer] = {
            "seconds": statistics.mean(seconds[1:]),
            "upstream_seconds": upstream_seconds,
            "speedup": upstream_seconds / statistics.mean(seconds[1:]),
            "mean_error": statistics.mean(errors),
            "worst_error": max(errors),
        }
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--reference", type=Path, default=FRAMES, help="a folder of upstream's frames"
    )
    parser.add_argument("--upstream", type=Path, help="see bench/upstream/install")
    parser.add_argument("--json", type=Path, help="also write every measurement to this file")
    args = parser.parse_args()

    results: dict[str, Any] = {}
    if args.upstream:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        results["beside_upstream"] = {}
        for task in TASKS:
            # A process each: upstream's second env in one process draws rubbish.
            with Upstream(args.upstream) as upstream:
                results["beside_upstream"][task] = beside_upstream(upstream, task)
    files = sorted(args.reference.rglob("*.npz"))
    results["reference"] = {
        r: {file.stem: reference_errors(file, r) for file in files} for r in RENDERERS
    }

    table = Table(
        "Renderer", "Worst reference frame", f"Mean error at {SIZE}", "ms for two", "Times upstream"
    )
    for renderer, by_file in results["reference"].items():
        cells = [f"{np.max(list(by_file.values()), initial=0):.2f}"]
        if rows := [
            by_renderer[renderer] for by_renderer in results.get("beside_upstream", {}).values()
        ]:
            cells.append(f"{statistics.mean(row['mean_error'] for row in rows):.2f}")
            cells.append(f"{1000 * statistics.geometric_mean(row['seconds'] for row in rows):.0f}")
            cells.append(f"{statistics.geometric_mean(row['speedup'] for row in rows):.1f}")
        table.add_row(renderer, *cells)
    Console().print(table)
    if args.json:
        args.json.write_text(
            json.dumps({"machine": describe_machine(), **results}, indent=1) + "\n"
        )


if __name__ == "__main__":
    main()
