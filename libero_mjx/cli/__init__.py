"""The `libero-mjx` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import os
import re
import sys
from collections.abc import Sequence

from libero_mjx import __version__
from libero_mjx.cli import bench, check, convert, download, replay, smoke, tasks, view
from libero_mjx.errors import LiberoError

_COMMANDS = (tasks, check, smoke, replay, view, bench, convert, download)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="libero-mjx", description="LIBERO on JAX and MJX.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        # No abbreviations: one that works today could be ambiguous once a flag is added.
        subparser = subparsers.add_parser(
            command.__name__.rpartition(".")[2],
            help=command.__doc__,
            description=command.__doc__,
            allow_abbrev=False,
        )
        command.add_arguments(subparser)
        if command is not view:
            subparser.add_argument("--json", action="store_true", help="print the result as JSON")
        subparser.set_defaults(run=command.run)
    args = parser.parse_args(
        [_hyphenated(word) for word in (sys.argv[1:] if argv is None else argv)]
    )
    try:
        return args.run(args)
    except BrokenPipeError:  # as in `libero-mjx tasks | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (LiberoError, OSError) as error:
        print(f"libero-mjx: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _hyphenated(word: str) -> str:
    """`--num_envs` is `--num-envs`."""
    return re.sub(r"^--\w+", lambda flag: flag[0].replace("_", "-"), word)
