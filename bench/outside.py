"""Takes every task file under a folder through parsing, compiling, sampling a start and stepping.

    python -m bench.outside FOLDER

If the folder has an INDEX.tsv with the columns `file` and `needs_beyond_stock`, the
exit status says whether each file did as the index foretells.
"""

import argparse
import csv
import re
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

import jax
import mujoco
import numpy as np

from libero_mjx.bddl.parser import read_task
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.suite import make_suite
from libero_mjx.errors import BddlError
from libero_mjx.goals.table import goal_table
from libero_mjx.scene.categories import PRO_CATEGORIES
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import Layout, layout_of
from libero_mjx.starts.placements import start_table


def compile_files(folder: Path) -> tuple[dict[str, TaskSpec], dict[str, str]]:
    """The tasks that compile, and the message for each other file."""
    specs, refusals = {}, {}
    models: dict[Layout, mujoco.MjModel] = {}
    for path in sorted(folder.rglob("*.bddl")):
        name = path.relative_to(folder).as_posix()
        try:
            with warnings.catch_warnings(action="ignore"):
                spec = read_task(path)
            if (layout := layout_of(spec)) not in models:
                models[layout] = compile_scene(spec)
            goal_table(spec, models[layout])
            start_table(spec, models[layout])
            specs[name] = spec
        except BddlError as error:
            refusals[name] = str(error)
    return specs, refusals


def step_tasks(specs: Mapping[str, TaskSpec], steps: int) -> dict[str, str]:
    """All in one batch: a sampled start, settling and random actions. Gives what went wrong."""
    suite = make_suite(specs.values(), engine="fused")
    keys = jax.random.split(jax.random.key(0), len(specs))
    state = jax.jit(jax.vmap(suite.sample_start))(keys, np.arange(len(specs)))
    problems = {}
    for task_id in np.flatnonzero(state.fault).tolist():
        try:
            suite.sample_start(keys[task_id], task_id)
        except BddlError as error:
            problems[list(specs)[task_id]] = str(error)
    step = jax.jit(jax.vmap(suite.step))
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, len(specs), 7)).astype(np.float32)
    for action in (*np.zeros((5, len(specs), 7), np.float32), *actions):
        state = step(state, action)
    faulted = (name for name, fault in zip(specs, np.asarray(state.fault), strict=True) if fault)
    return dict.fromkeys(faulted, "The simulation faults.") | problems


def surprises(folder: Path, refusals: Mapping[str, str]) -> dict[str, str]:
    """Files that lack nothing and are refused, and others with no located message of a need."""
    found = {}
    with (folder / "INDEX.tsv").open(encoding="utf-8", newline="") as index:
        for row in csv.DictReader(index, delimiter="\t"):
            name, message = row["file"], refusals.get(row["file"], "")
            located = re.fullmatch(r"(?s).*\.bddl:\d+:\d+: (.*)", message)
            needs = [need.rpartition(":")[2] for need in row["needs_beyond_stock"].split()]
            needs = [need for need in needs if need not in PRO_CATEGORIES]
            words = [")" if need == "unparsable" else need for need in needs]
            is_named = located and any(f"'{word}'" in located[1].lower() for word in words)
            if not is_named if needs else message:
                found[name] = message or "It runs, though it needs what LIBERO and LIBERO-PRO lack."
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=10, help="of random actions, after settling")
    args = parser.parse_args()
    specs, refusals = compile_files(args.folder)
    problems = step_tasks(specs, args.steps) if specs else {}
    scenes = len(set(map(layout_of, specs.values())))
    print(f"{len(specs) + len(refusals)} files: {len(refusals)} are refused with a message.")
    print(f"{len(specs)} compile, in {scenes} scenes; {len(specs) - len(problems)} start and step.")
    shown = refusals | problems
    if (args.folder / "INDEX.tsv").is_file():
        shown = surprises(args.folder, shown)
        print(f"{len(shown)} do otherwise than INDEX.tsv says.")
    for name, message in shown.items():
        print(f"{name}\n    {message}")
    return int(bool(shown))


if __name__ == "__main__":
    sys.exit(main())
