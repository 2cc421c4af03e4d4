"""Evaluate a policy on a suite, and print its success rates."""

import argparse

from libero_mjx.cli import common, sweeps
from libero_mjx.errors import InvalidValueError, unknown
from libero_mjx.evaluation.splits import SCHEMES, benchmark_splits

_SPLIT_SETTINGS = ("n_validation", "n_heldout", "replicates", "rsi_bounds", "gate_looks")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_task_arguments(parser)
    sweeps.add_arguments(parser)
    add = parser.add_argument_group("splits of the official starts").add_argument
    add("--split", help="validation or heldout; with rsi also search, search_val, gate, gate_r1...")
    add("--split-scheme", choices=SCHEMES, default="standard")
    for name in _SPLIT_SETTINGS:
        add(f"--{name.replace('_', '-')}", type=common.integers if name == "rsi_bounds" else int)


def run(args: argparse.Namespace) -> int:
    tasks, options = common.tasks(args), sweeps.options(args)
    given = {name: vars(args)[name] for name in _SPLIT_SETTINGS if vars(args)[name] is not None}
    if args.split:
        splits = benchmark_splits(args.split_scheme, **given)
        if args.split not in splits:
            raise unknown(f"split of the scheme {args.split_scheme}:", args.split, splits)
        if args.seeds or args.episodes:
            raise InvalidValueError(
                "--split gives the episodes, so leave out --seeds and --episodes."
            )
        options["seeds"] = splits[args.split]
    elif given or args.split_scheme != "standard":
        raise InvalidValueError("The settings of a split need --split.")

    from libero_mjx.evaluation.run.sweep import evaluate

    return sweeps.show(evaluate(tasks, sweeps.policy(args), **options), args)
