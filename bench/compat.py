"""The stand-in for upstream's API, beside upstream: what one script is given, and how fast.

    python -m bench.compat --upstream DIR/python [--only speed|keys]

Speed is CPU time on one core, in alternating turns. Our reset is timed with `set_init_state`, and
upstream's without.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.speed import upstream_rate
from bench.upstream import Upstream
from libero_mjx import catalog
from libero_mjx._util.archives import read_npz
from libero_mjx.adapters.upstream.imports import install
from libero_mjx.assets.store import fetch
from libero_mjx.benchmark.workloads import SETTLE_STEPS, TASKS, recorded_episode
from libero_mjx.cli.common import print_table

SCRIPTS = Path(__file__).parents[1] / "tests/adapters/scripts"
TURNS = 3
FILMED_STEPS = 10


class Difference(NamedTuple):
    key: str
    measure: str
    error: float  # infinite if the shape or the type is another, or one side lacks the key


def differences(python: Path, task: str, steps: int | None, resolution: int) -> list[Difference]:
    """Runs the script on both, with the actions of the task's recorded success."""
    suite, _, index = task.partition("/")
    actions = recorded_episode(task).actions[SETTLE_STEPS:][:steps]
    with tempfile.TemporaryDirectory() as folder:
        played, ours, theirs = (Path(folder, name) for name in ("in.json", "a.npz", "b.npz"))
        played.write_text(json.dumps(actions.tolist()))
        script = [SCRIPTS / "evaluate.py", "--task_suite_name", suite, "--task_id", index]
        script += ["--actions", played, "--resolution", str(resolution)]
        _run([sys.executable, "-m", "libero_mjx", "run", *script, "--out", ours])
        _run(
            [python, *script, "--out", theirs, "--fixtures_of", ours],
            PYTHONPATH=str(SCRIPTS / "without_torch"),
        )
        a, b = read_npz(ours), read_npz(theirs)
    return [Difference(key, *_compare(key, a.get(key), b.get(key))) for key in a | b]


def _run(command: list[Any], **environment: str) -> None:
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} stopped:\n{done.stderr[-2000:]}")


def _compare(key: str, ours: np.ndarray | None, theirs: np.ndarray | None) -> tuple[str, float]:
    if ours is None or theirs is None or (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return "shape and type", np.inf
    if ours.dtype.kind == "U":
        return "facts that differ", float((ours != theirs).sum())
    if "segmentation" in key:
        return "share of labels", float((ours != theirs).mean())
    gaps = abs(ours.astype(float) - theirs)
    if key.endswith("_image"):
        return "mean of 255", float(gaps.mean())
    if key.endswith("_depth"):
        return "mean depth", float(gaps.mean())
    if key.endswith(("_to_robot0_eef_quat", "object-state")):
        # That quaternion ends each object's values. Its sign is that of w, which may be nearly 0.
        width = 14 if key.endswith("object-state") else 4
        gaps, sums = gaps.reshape(-1, width), abs(ours + theirs).reshape(-1, width)
        gaps[:, -4:] = np.minimum(gaps[:, -4:].max(1), sums[:, -4:].max(1))[:, None]
    return "speeds" if key.endswith(("vel", "proprio-state")) else "positions", float(gaps.max())


def speed_ratios(upstream: Upstream, task: str) -> tuple[float, float]:
    """How many times as fast as upstream's a step is, and a reset."""
    install()
    from libero.libero.envs import OffScreenRenderEnv

    episode = recorded_episode(task)
    (file,) = fetch([catalog.bddl_file(episode.spec.name)])
    env = OffScreenRenderEnv(bddl_file_name=file, use_camera_obs=False, ignore_done=True)

    def reset() -> None:
        env.reset()
        env.set_init_state(episode.init_state)

    def turn() -> tuple[float, float]:
        their_step = 1 / upstream_rate(upstream, [episode])
        reset()
        steps = [_seconds(env.step, action) for action in episode.actions][SETTLE_STEPS:]
        their_reset = upstream.call("time_reset", episode.spec.name)
        resets = [_seconds(reset) for _ in range(100)]
        return their_step / statistics.mean(steps), their_reset / statistics.mean(resets)

    turn()  # both compile
    return tuple(np.median([turn() for _ in range(TURNS)], axis=0))


def _seconds(function: Callable[..., Any], *args: Any) -> float:
    started = time.process_time()
    function(*args)
    return time.process_time() - started


def print_speed(python: Path) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with Upstream(python, cpu_time=True) as upstream:
        ratios = {task: speed_ratios(upstream, task) for task in TASKS}
    means: Any = tuple(map(statistics.geometric_mean, zip(*ratios.values(), strict=True)))
    print_table(
        [
            {
                "Task": name,
                "Step, times upstream (bar: 5)": f"{x:.1f}",
                "Reset (bar: 100)": f"{y:.0f}",
            }
            for name, (x, y) in (ratios | {"Mean": means}).items()
        ]
    )


def print_differences(python: Path) -> None:
    rows = []
    for task in TASKS:
        for name, steps, resolution in (("whole", None, 0), ("filmed", FILMED_STEPS, 128)):
            found = sorted(differences(python, task, steps, resolution), key=lambda x: x.error)
            worst = {each.measure: each for each in found}
            rows += [
                (task, name, len(found), measure, f"{each.error:.2g}", each.key * (each.error > 0))
                for measure, each in sorted(worst.items())
            ]
    headings = "Task", "Episode", "Keys", "Measure", "Largest error", "In"
    print_table([dict(zip(headings, row, strict=True)) for row in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, required=True, help="see bench/upstream/install")
    parser.add_argument("--only", choices=("speed", "keys"))
    args = parser.parse_args()
    if args.only != "speed":
        print_differences(args.upstream)
    if args.only != "keys":
        print_speed(args.upstream)


if __name__ == "__main__":
    main()
