"""Runs the benchmark and the parity table on a CUDA machine, and writes bench/results/gpu.json.

    LIBERO_MJX_DATA=DIR python -m bench.gpu [--only PART ...] [--reference DIR] [--output FILE]

It needs no network. The file is rewritten after every measurement and keeps the parts that were
there, so the parts can be run one at a time, and a run that is cut short loses nothing.
"""

import argparse
import dataclasses
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import parity
from libero_mjx._jax.devices import on_cpu
from libero_mjx._jax.machine import describe_machine
from libero_mjx._util.files import write_atomically
from libero_mjx._util.gpu_memory import leave_gpu_memory_free
from libero_mjx._util.names import GRAPH_MODES
from libero_mjx.benchmark.measure import measure
from libero_mjx.benchmark.workloads import TASKS

PARTS = ("speed", "parity", "batch-sizes", "settings", "cameras")
ENGINES = ("fused", "mjx")


def runs_of(part: str, num_envs: int) -> list[tuple[str, int, dict[str, Any]]]:
    settings: list[dict[str, Any]] = [{"graph_mode": mode} for mode in GRAPH_MODES[1:]]
    settings.append({"deterministic": True})
    engines = [{"engine": engine} for engine in ENGINES]
    by_part: dict[str, list[tuple[str, int, dict[str, Any]]]] = {
        "speed": [(task, num_envs, engine) for task in TASKS for engine in engines],
        "batch-sizes": [
            (TASKS[0], max(1, int(num_envs * share)), engine)
            for share in (1 / 16, 1 / 4, 4)
            for engine in engines
        ],
        "settings": [(TASKS[0], num_envs, each | {"engine": "mjx"}) for each in settings],
        "cameras": [
            (task, max(1, num_envs // 4), {"cameras": True, "renderer": renderer})
            for renderer in ("raster", "warp_fast", "warp")
            for task in TASKS
        ],
    }
    return by_part[part]


def rows_of(part: str, args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    if part == "parity":
        groups = ["scenes", "goals", "free-motion", "episodes", "bits"]
        yield from map(
            dataclasses.asdict, parity.run(groups, args.reference, args.policy_episodes, None)
        )
        return
    for task, num_envs, settings in runs_of(part, args.num_envs):
        for measured in measure(task, num_envs, 3, **settings):
            yield dataclasses.asdict(measured) | {"settings": settings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parity.add_recording_arguments(parser)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--num-envs", type=int, default=4096)
    parser.add_argument(
        "--output", type=Path, default=Path(__file__).with_name("results") / "gpu.json"
    )
    parser.add_argument(
        "--allow-cpu", action="store_true", help="to try this script out, with few envs"
    )
    args = parser.parse_args()
    leave_gpu_memory_free()  # for the child processes that measure
    if on_cpu() and not args.allow_cpu:
        sys.exit("JAX sees no CUDA device. Install the `cuda` extra.")

    results = json.loads(args.output.read_bytes()) if args.output.exists() else {}
    for part in args.only:
        results[part] = {"machine": describe_machine(), "rows": []}
        for row in rows_of(part, args):
            print(part, row, flush=True)
            results[part]["rows"].append(row)
            write_atomically(args.output, json.dumps(results, indent=1).encode() + b"\n")


if __name__ == "__main__":
    main()
