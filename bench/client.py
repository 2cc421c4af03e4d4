"""The client's speed as a ratio to upstream, in one script. It exits with 1 if a bar is missed.

python -m bench.client --upstream DIR/python --client PYTHON
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.checks import Check, print_checks
from bench.compat import SCRIPTS
from libero_mjx import catalog
from libero_mjx.assets.store import fetch
from libero_mjx.benchmark.workloads import SETTLE_STEPS, TASKS, recorded_episode

# For each size of the pictures: the most steps to play, and the bar.
_CASES = {0: (1000, 20), 256: (SETTLE_STEPS + 20, 8)}


def steps_per_second(python: Path, task: str, size: int, **variables: str) -> float:
    episode = recorded_episode(task)
    given = {
        "file": str(fetch([catalog.bddl_file(episode.spec.name)])[0]),
        "state": episode.init_state.tolist(),
        "actions": episode.actions.tolist(),
        "untimed": SETTLE_STEPS,  # both sides compile in their first steps
    }
    command = [str(python), str(SCRIPTS / "time_steps.py"), str(size), str(_CASES[size][0])]
    printed = subprocess.check_output(
        command, input=json.dumps(given), text=True, env=os.environ | variables
    )
    return float(printed.split()[-1])


def checks(upstream: Path, client: Path) -> Iterator[Check]:
    ours = {"LIBERO_MJX_COMMAND": str(Path(sys.executable).with_name("libero-mjx"))}
    theirs = {"PYTHONPATH": str(SCRIPTS / "without_torch")}
    for size, (_, bar) in _CASES.items():
        ratios = [
            steps_per_second(client, task, size, **ours)
            / steps_per_second(upstream, task, size, **theirs)
            for task in TASKS
        ]
        ratio = statistics.geometric_mean(ratios)
        name = f"A step with both cameras at {size}²" if size else "A step without cameras"
        measured = f"{ratio:.1f} times upstream, from {min(ratios):.1f} to {max(ratios):.1f}"
        yield Check(name, measured, str(bar), ratio >= bar)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, required=True, help="see bench/upstream/install")
    parser.add_argument("--client", type=Path, required=True, help="a Python that has the client")
    args = parser.parse_args()
    return int(not all(check.met for check in print_checks(checks(args.upstream, args.client))))


if __name__ == "__main__":
    sys.exit(main())
