"""Whether memory grows over 1,000 resets with cameras, or as all 130 tasks are stepped in turn.

python -m bench.memory [--renderer warp] [--no-cameras] [--every N]
"""

import argparse
import os
from pathlib import Path

import jax
import numpy as np

import libero_mjx as lm


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--renderer", default="opengl")
    parser.add_argument("--cameras", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth task")
    parser.add_argument("--resets", type=int, default=1000)
    args = parser.parse_args()
    settings = {"engine": "fused", "protocol": "raw", "renderer": args.renderer}
    settings["cameras"] = args.cameras

    env = lm.make("libero_10/0", **settings)
    for count in range(1, args.resets + 1):
        jax.block_until_ready(env.reset_to(count % 50))
        if count in (50, args.resets):
            print(f"After {count} resets: {megabytes():.0f} MB", flush=True)

    used = []
    for name in lm.get_task_names()[:: args.every]:
        env = lm.make(name, **settings)
        jax.block_until_ready(env.step(env.reset_to(0), np.zeros(7)))
        used.append(megabytes())
        if len(used) % 10 == 0:
            print(
                f"Tasks {len(used) - 9} to {len(used)}: at most {np.max(used[-10:]):.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
