"""Prints how closely libero_mjx follows upstream, and exits with 1 if a bar is missed.

    python -m bench.parity [--reference DIR] [--policy-episodes DIR] [--upstream DIR/python]

See docs/fidelity.md for the checks and for the layout of the recordings.
"""

import argparse
import contextlib
import dataclasses
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from bench import checks, controllers, repeatability, sensing, speed
from bench.checks import Check, print_checks
from bench.upstream import Upstream
from libero_mjx import catalog
from libero_mjx._jax.devices import on_cpu
from libero_mjx._jax.machine import describe_machine

SAMPLE = Path(__file__).parents[1] / "tests/data"
GROUPS = (
    "scenes",
    "goals",
    "free-motion",
    "starts",
    "episodes",
    "contacts",
    "controllers",
    "sensing",
    "cpu",
    "mjx",
    "bits",
    "speed",
)


def run(
    groups: list[str], reference: Path, policy_episodes: Path | None, upstream: Path | None
) -> Iterator[Check]:
    tasks = sorted((reference / "tasks").rglob("*.npz"))
    episodes = reference / "episodes"
    # mjx is too slow on a CPU for more than a sample.
    engines = ("fused",) if on_cpu() else ("fused", "mjx")
    if "scenes" in groups:
        yield checks.scenes(tasks)
    if "goals" in groups:
        yield checks.goal_probes(tasks)
    for engine in engines:
        if "free-motion" in groups:
            yield checks.free_motion(tasks, engine)
        if "episodes" in groups:
            yield from checks.scripted_episodes(episodes, engine)
            if policy_episodes:
                yield checks.policy_episodes(policy_episodes, engine)
    if "starts" in groups:
        yield from checks.starts(catalog.get_task_names())
    with Upstream(upstream) if upstream else contextlib.nullcontext() as worker:
        comparable = episodes if worker else SAMPLE / "episodes"
        if "contacts" in groups:
            yield checks.box_pairs(comparable, worker)
        for engine in engines if "controllers" in groups else ():
            yield from controllers.checks(engine, worker)
        if "sensing" in groups:
            yield from sensing.checks(comparable, worker)
    for engine in ("cpu", "mjx"):
        if engine in groups:
            yield checks.episode_sample(episodes, engine)
    if "bits" in groups:
        yield repeatability.check()
    if "speed" in groups and upstream:
        yield from speed.checks(upstream)


def add_recording_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reference", type=Path, default=SAMPLE, help="recordings: tasks/ and episodes/"
    )
    parser.add_argument(
        "--policy-episodes", type=Path, help="successful episodes of a learned policy"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_recording_arguments(parser)
    parser.add_argument(
        "--upstream", type=Path, help="upstream's interpreter, to compare with live"
    )
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--skip", nargs="+", choices=GROUPS, default=())
    parser.add_argument("--json", type=Path, help="also write the table to this file")
    args = parser.parse_args()

    groups = [group for group in args.only if group not in args.skip]
    results = print_checks(run(groups, args.reference, args.policy_episodes, args.upstream))
    if args.json:
        content = {"machine": describe_machine(), "checks": list(map(dataclasses.asdict, results))}
        args.json.write_text(json.dumps(content, indent=1) + "\n")
    return 0 if all(check.met for check in results) else 1


if __name__ == "__main__":
    sys.exit(main())
