"""Whether memory grows over 1,000 resets with cameras, or as all 130 tasks are stepped in turn.

    python -m bench.memory [--renderer warp] [--no-cameras] [--every N] [--suite libero_90]

With `--suite`, it measures one batch that holds every task of that suite.
"""

import argparse
import os
import resource
from pathlib import Path
from typing import Any

import jax
import numpy as np

import libero_mjx as lm


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def over_resets(resets: int, settings: dict[str, Any]) -> None:
    env = lm.make("libero_10/0", **settings)
    for count in range(1, resets + 1):
        jax.block_until_ready(env.reset_to(count % 50))
        if count in (50, resets):
            print(f"After {count} resets: {megabytes():.0f} MB", flush=True)


def task_by_task(every: int, settings: dict[str, Any]) -> None:
    used = []
    for name in lm.get_task_names()[::every]:
        env = lm.make(name, **settings)
        jax.block_until_ready(env.step(env.reset_to(0), np.zeros(7)))
        used.append(megabytes())
        if len(used) % 10 == 0:
            tasks = f"Tasks {len(used) - 9} to {len(used)}"
            print(f"{tasks}: at most {max(used[-10:]):.0f} MB", flush=True)


def in_one_batch(name: str, settings: dict[str, Any]) -> None:
    suite = lm.make_suite(name, **settings)
    states = jax.vmap(suite.reset_to, (None, 0))(0, np.arange(suite.num_tasks))
    step = jax.jit(jax.vmap(suite.step))
    for actions in np.random.default_rng(0).uniform(-1, 1, (20, suite.num_tasks, 7)):
        states = jax.block_until_ready(step(states, actions))
    print(f"All {suite.num_tasks} tasks in one batch: {megabytes():.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--renderer", default="raster")
    parser.add_argument("--cameras", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth task")
    parser.add_argument("--resets", type=int, default=1000)
    parser.add_argument("--suite")
    args = parser.parse_args()
    settings = {"engine": "fused", "protocol": "raw", "renderer": args.renderer}
    settings["cameras"] = args.cameras

    if args.suite:
        in_one_batch(args.suite, settings)
    else:
        over_resets(args.resets, settings)
        task_by_task(args.every, settings)
    print(f"Peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
