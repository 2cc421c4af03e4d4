"""Runs every task of LIBERO-Plus and LIBERO-PRO, and exits with 1 if a bar is missed.

python -m bench.forks [--manifest MAX.json] [--only PART ...]
"""

import argparse
import collections
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import libero_mjx as lm
from bench.checks import Check, print_checks
from libero_mjx.perturbations import pro
from libero_mjx.perturbations.plus_names import SUITES

PARTS = ("plus", "pro", "max", "expert")
_PLUS_ON_STOCK_ASSETS = 7045


def wiggle(observations: dict[str, Any]) -> np.ndarray:
    """Down and to the side, with the gripper closing."""
    return np.tile([0.2, 0.2, -0.5, 0, 0, 0.1, 1], (len(observations["slot"]), 1))


def all_run(name: str, results: lm.Results, expected: int) -> Check:
    """Every task is scored, and no episode faults unless PRO's held book has been flung."""
    counts = collections.Counter(record.status for record in results.records)
    faults = [record for record in results.records if record.status == "fault"]
    for record in faults[:20]:
        print(f"{record.task}, start {record.start}: {record.details}", file=sys.stderr)
    scored = {record.task for record in results.records if record.success is not None}
    is_sound = all("_view_occlusion/" in own.task and own.task in scored for own in faults)
    ran = len(results.records) - counts["not_run"]
    measured = f"{ran:,} run, of which {len(faults)} fault; {counts['not_run']:,} lack files"
    return Check(name, measured, f"{expected:,}", ran >= expected and is_sound)


def plus() -> Iterator[Check]:
    results = lm.evaluate([f"plus:{s}" for s in SUITES], wiggle, protocol="openvla", max_steps=10)
    yield all_run("Plus's tasks, for 10 steps", results, _PLUS_ON_STOCK_ASSETS)


def pro_suites() -> Iterator[Check]:
    """The configured ones run past step 160, by which every move has been made."""
    groups = {
        "classic": ([f"{s}_{kind}" for kind in pro.CLASSIC for s in SUITES], 160, 10),
        "displaced": (list(pro.SWEEP), 99, 10),
        "configured": ([f"{s}_{kind}" for kind in pro.CONFIGURED for s in SUITES], 280, 165),
    }
    for name, (suites, tasks, steps) in groups.items():
        options = {"protocol": "openvla", "episodes": 2, "max_steps": steps}
        results = lm.evaluate([f"pro:{suite}" for suite in suites], wiggle, **options)
        yield all_run(f"PRO's {name} tasks, twice each for {steps} steps", results, 2 * tasks)


def max_pairs(manifest: Path) -> Iterator[Check]:
    results = lm.evaluate_events(manifest, "expert")
    yield all_run("MAX's episodes, with the expert", results, results.planned)


def expert() -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as folder:
        words = ["eval", "--suite", "plus:libero_object", "--policy", "expert", "--videos", "0"]
        started = time.perf_counter()
        command = [sys.executable, "-m", "libero_mjx", *words, "-o", folder, "--json"]
        total = json.loads(subprocess.check_output(command))["total"]
    minutes = (time.perf_counter() - started) / 60
    memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    name = f"The expert on {total['scored']:,} of plus:libero_object, solving {total['rate']:.1%}"
    measured = f"{minutes:.1f} minutes, {memory:.1f} GB"
    yield Check(name, measured, "10 minutes, 4 GB", minutes <= 10 and memory <= 4)


def run(parts: Sequence[str], manifest: Path | None) -> Iterator[Check]:
    if "expert" in parts:  # first, since a child's peak memory starts at its parent's
        yield from expert()
    if "plus" in parts:
        yield from plus()
    if "pro" in parts:
        yield from pro_suites()
    if "max" in parts and manifest:
        yield from max_pairs(manifest)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--manifest", type=Path, help="of LIBERO-MAX")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    return int(not all(check.met for check in print_checks(run(args.only, args.manifest))))


if __name__ == "__main__":
    sys.exit(main())
