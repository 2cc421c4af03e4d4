"""List the tasks."""

import argparse

from libero_mjx import catalog
from libero_mjx.bddl.spec import instruction_from_name
from libero_mjx.cli.common import print_json, print_table
from libero_mjx.errors import InvalidValueError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--suite", help=f"one of {', '.join(catalog.get_suite_names())}")
    parser.add_argument("--task-order", type=int, default=0, help="one of the suite's 21 orders")


def run(args: argparse.Namespace) -> int:
    if args.suite is not None:
        names = catalog.get_suite_task_names(args.suite, args.task_order)
    elif args.task_order:
        raise InvalidValueError("--task-order needs --suite.")
    else:
        names = catalog.get_task_names()
    rows = [
        {
            "id": catalog.task_id_string(name),
            "name": name,
            "instruction": instruction_from_name(name),
        }
        for name in names
    ]
    if args.json:
        print_json(rows)
    else:
        print_table([{"Task": row["id"], "Name": row["name"]} for row in rows])
    return 0
