"""The expert's success rates. It exits with 1 if a bar is missed.

    python -m bench.expert [--episodes N] [--only suites|copies]

`copies` gives it every stock object under another name, as a user's own.
"""

import argparse
import shutil
import sys
import tempfile
import warnings
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

import libero_mjx as lm
from bench.checks import Check, print_checks
from libero_mjx.bddl.parser import parse_task
from libero_mjx.scene.categories import CATEGORIES
from libero_mjx.scene.parts import load_parts, local_files

SUITES = ("libero_spatial", "libero_object", "libero_goal", "libero_10", "libero_90")
_TASK = """\
(define (problem LIBERO_Kitchen_Tabletop_Manipulation) (:domain robosuite) (:language do it)
  (:regions (here (:target kitchen_table) (:ranges (({here}))))
            (there (:target kitchen_table) (:ranges ((-0.15 0.1 0.05 0.3)))))
  (:fixtures kitchen_table - kitchen_table {fixture}) (:objects {object}) (:obj_of_interest thing)
  (:init (On thing kitchen_table_here) {init}) (:goal (And {goal})))
"""


def suites(episodes: int) -> Iterator[Check]:
    for suite in SUITES:
        results = lm.evaluate(suite, "expert", episodes=episodes, progress=True)
        rate, worst = results.success_rate or 0, min(results.tasks, key=lambda x: x["rate"])
        measured = f"{rate:.1%} of {len(results.records)}; worst task {worst['rate']:.0%}"
        yield Check(suite, measured, "95%; 50%", rate >= 0.95 and worst["rate"] >= 0.5)


def register_copy(category: str, folder: Path) -> str:
    """With what a user would say of it: how it starts, and when it is open or on."""
    stock, name = CATEGORIES[category], f"my_{category}"
    (part,) = load_parts([stock.file], visuals=True)
    (folder / name).mkdir()
    files = part.asset_files()
    for index, (asset, file) in enumerate(zip(files, local_files(files.values()), strict=True)):
        asset.set("file", Path(shutil.copy(file, folder / name / f"{index}{file.suffix}")).name)
    ET.ElementTree(part.root).write(folder / name / f"{name}.xml")
    lm.register_objects(
        folder / name, upright=stock.upright, yaw=stock.yaw, joints=stock.joint_starts
    )
    return name


def tasks_with(category: str, like: str) -> Iterator[lm.TaskSpec]:
    """It is carried across the table. A fixture is opened and closed, or turned on and off."""
    entity, predicates = f"thing - {category}", list(CATEGORIES[like].joint_states)
    for predicate, other in zip(predicates, reversed(predicates), strict=True):
        # Without a fact its joints rest at zero. With Close, a drawer can start jammed.
        init = f"({other} thing)" if other in ("open", "turnon") else ""
        facts = {"init": init, "goal": f"({predicate} thing)"}
        text = _TASK.format(here="-0.01 0.27 0.01 0.29", fixture=entity, object="", **facts)
        yield parse_task(text, f"{predicate}_{category}")
    if not predicates:
        facts = {"init": "", "goal": "(On thing kitchen_table_there)"}
        text = _TASK.format(here="-0.1 -0.2 0 -0.15", fixture="", object=entity, **facts)
        yield parse_task(text, f"carry_{category}")


def copies(episodes: int) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The expert has no plan")
        pairs = {}
        for category in CATEGORIES:
            try:
                pairs[category] = register_copy(category, Path(folder))
            except lm.LiberoError as error:
                print(f"{category} cannot be a user's: {error}", file=sys.stderr)
        tasks = [
            task
            for stock, copy in pairs.items()
            for pair in zip(tasks_with(stock, stock), tasks_with(copy, stock), strict=True)
            for task in pair
        ]
        results = lm.evaluate(tasks, "expert", episodes=episodes, max_steps=300, progress=True)
    wins = {row["task"]: row["successes"] for row in results.tasks}
    counts = [
        (stock.name, wins[stock.name], wins[copy.name])
        for stock, copy in zip(tasks[::2], tasks[1::2], strict=True)
    ]
    for name, as_stock, as_copy in counts:
        if min(as_stock, as_copy) < episodes:
            print(f"{name}: {as_stock} as stock, {as_copy} as a copy", file=sys.stderr)
    worse = sum(as_copy < as_stock for _, as_stock, as_copy in counts)
    of_stock, of_copies = (sum(wins[task.name] for task in tasks[first::2]) for first in (0, 1))
    measured = f"{of_copies} successes, and {of_stock} under the stock names"
    name = f"{len(pairs)} objects as a user's, in {len(counts) * episodes} episodes"
    yield Check(name, f"{measured}; {worse} tasks are worse", "none is worse", not worse)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=20, help="of each task")
    parser.add_argument("--only", choices=("suites", "copies"))
    args = parser.parse_args()
    parts = (part for part in (suites, copies) if args.only in (None, part.__name__))
    checks = print_checks(check for part in parts for check in part(args.episodes))
    return int(not all(check.met for check in checks))


if __name__ == "__main__":
    sys.exit(main())
