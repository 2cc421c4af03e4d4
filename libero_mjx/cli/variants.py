"""Generate tasks with the same goal in a changed scene."""

import argparse

from libero_mjx.cli import common
from libero_mjx.errors import InvalidValueError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_task_arguments(parser)
    common.add_output_folder_argument(parser, "the folder to write to, in BOSS's layout")
    add = parser.add_argument
    add("--changes", type=common.count, default=1, help="how many changes each variant has")
    add("--count", type=common.count, default=50, help="the most variants to make of each task")
    add("--objects", choices=("stock", "boss"), default="stock", help="which objects may be added")
    add("--seed", type=int, default=10001)


def run(args: argparse.Namespace) -> int:
    suite, root = f"changes_{args.changes}", args.output.expanduser()
    if (root / "mappings" / f"{suite}.json").exists():
        raise InvalidValueError(f"{root} already holds {suite}. Choose another folder.")

    from libero_mjx.studies.boss.suites import write_suite
    from libero_mjx.studies.boss.variants import generate_variants

    settings = {name: vars(args)[name] for name in ("changes", "count", "objects", "seed")}
    variants = generate_variants(common.tasks_if_any(args), **settings, progress=True)
    write_suite(root, suite, variants)
    counts = {name: len(specs) for name, specs in variants.items()}
    folder = root / "bddl_files" / suite
    if args.json:
        common.print_json({"folder": str(folder), "total": sum(counts.values()), "tasks": counts})
    else:
        common.print_table([{"Task": task, "Variants": n} for task, n in counts.items()])
        print(f"{sum(counts.values())} variants are in {folder}")
    return 0
