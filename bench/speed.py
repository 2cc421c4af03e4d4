"""Speed as a ratio to upstream, which plays the same actions in the same run.

    python -m bench.speed --upstream DIR/python [--json FILE]

Each is measured on one core and on all of them, where upstream runs one process on each core.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import statistics
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from bench.checks import Check
from bench.upstream import Upstream
from libero_mjx._jax.machine import describe_machine
from libero_mjx.benchmark.measure import measure
from libero_mjx.benchmark.workloads import SETTLE_STEPS, TASKS, workloads
from libero_mjx.training.replay import Recording

SECONDS = 4.0
BARS = {(128, "episode"): 80, (128, "random"): 150, (1, "episode"): 40, (1, "random"): 40}


def upstream_rate(upstream: Upstream, episodes: Sequence[Recording]) -> float:
    """Steps a second, without its resets and without the settling steps."""
    results = upstream.run(
        episodes[0].spec.name,
        np.array([episode.init_state for episode in episodes]),
        list(episodes[0].fixture_poses),
        np.array([[np.concatenate(pose) for pose in e.fixture_poses.values()] for e in episodes]),
        [episode.actions for episode in episodes],
    )
    return 1 / statistics.mean(s for result in results for s in result["seconds"][SETTLE_STEPS:])


def compare(python: Path, cores: Sequence[int], batch_sizes: Sequence[int]) -> list[dict[str, Any]]:
    rows = []
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(len(cores)) as pool:
        upstreams = [stack.enter_context(Upstream(python)) for _ in cores]
        for upstream, core in zip(upstreams, cores, strict=True):
            os.sched_setaffinity(upstream.pid, [core])
        for task in TASKS:
            rates = {}
            for name, episodes in workloads(task).items():
                # The first steps of a process wait for Numba.
                warm_up = dataclasses.replace(
                    episodes[0], actions=episodes[0].actions[: SETTLE_STEPS + 1]
                )
                for played in ([warm_up], episodes):
                    rates[name] = sum(pool.map(upstream_rate, upstreams, [played] * len(cores)))
            reset_seconds = upstreams[0].call("time_reset", episodes[0].spec.name)
            for num_envs in batch_sizes:
                for ours in measure(task, num_envs, SECONDS, cores, engine="fused"):
                    theirs = rates[ours.workload]
                    row = {
                        "cores": len(cores),
                        "upstream": theirs,
                        "upstream_reset_seconds": reset_seconds,
                    }
                    rows.append(
                        dataclasses.asdict(ours) | row | {"ratio": ours.steps_per_second / theirs}
                    )
                    print(
                        f"{task}, {ours.workload}, {num_envs} envs: {rows[-1]['ratio']:.1f}x",
                        file=sys.stderr,
                    )
    return rows


def mean(rows: Sequence[dict[str, Any]], column: str, **where: Any) -> float:
    return statistics.geometric_mean(row[column] for row in rows if where.items() <= row.items())


def checks(python: Path) -> Iterator[Check]:
    rows = compare(python, [min(os.sched_getaffinity(0))], [1, 128])
    for (num_envs, workload), bar in BARS.items():
        ratio = mean(rows, "ratio", num_envs=num_envs, workload=workload)
        name = f"Speed on one core, batch of {num_envs}, {workload}"
        yield Check(name, f"{ratio:.0f} times upstream", str(bar), ratio >= bar)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, required=True, help="see bench/upstream/install")
    parser.add_argument("--json", type=Path, help="also write every measurement to this file")
    args = parser.parse_args()

    cores = sorted(os.sched_getaffinity(0))
    rows = compare(args.upstream, cores[:1], [1, 128])
    if len(cores) > 1:
        rows += compare(args.upstream, cores, [128])
    table = Table(
        "Cores",
        "Envs",
        "Actions",
        "Steps/s",
        "Upstream",
        "Ratio",
        title="Geometric means over 4 tasks",
    )
    keys = ("cores", "num_envs", "workload")
    for group in dict.fromkeys(tuple(row[key] for key in keys) for row in rows):
        where = dict(zip(keys, group, strict=True))
        means = (
            mean(rows, column, **where) for column in ("steps_per_second", "upstream", "ratio")
        )
        table.add_row(*map(str, group), *(f"{value:,.1f}" for value in means))
    Console().print(table)
    if args.json:
        args.json.write_text(
            json.dumps({"machine": describe_machine(), "rows": rows}, indent=1) + "\n"
        )


if __name__ == "__main__":
    main()
