"""The `libero-mjx` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import importlib
import os
import re
import select
import sys
import traceback
from collections.abc import Sequence

from libero_mjx import __version__
from libero_mjx._util.gpu_memory import leave_gpu_memory_free
from libero_mjx.errors import LiberoError, is_from_users_code

_COMMANDS = (
    "doctor", "tasks", "check", "smoke", "replay", "view", "bench", "convert", "download",
    "eval", "compare", "merge", "table", "export",
    "sample", "collect", "train", "run", "serve", "counterfactual",
    "boss", "chains", "variants", "augment", "events", "event-manifest", "backend",
)  # fmt: skip
_WITHOUT_RESULTS = ("view", "run", "serve", "backend")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="libero-mjx", description="LIBERO on JAX and MJX.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _COMMANDS:
        command = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
        # No abbreviations: one that works today could be ambiguous once a flag is added.
        subparser = subparsers.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        command.add_arguments(subparser)
        if name not in _WITHOUT_RESULTS:
            subparser.add_argument("--json", action="store_true", help="print the result as JSON")
        subparser.set_defaults(run=command.run)
    words = list(sys.argv[1:] if argv is None else argv)
    # What follows `run` belongs to the user's script.
    args = parser.parse_args(words if words[:1] == ["run"] else list(map(_hyphenated, words)))
    leave_gpu_memory_free()
    try:
        return args.run(args)
    except (LiberoError, OSError) as error:
        if isinstance(error, BrokenPipeError) and _reader_has_left():  # as in `tasks | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        if is_from_users_code(error):
            raise
        print(f"libero-mjx: error: {str(error) or repr(error)}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):  # XLA's
            raise
        if is_from_users_code(error):
            traceback.print_exc()
        advice = "Use fewer envs at a time (--num-envs, --batch-size), or smaller pictures."
        print(f"libero-mjx: error: Out of memory. {advice}\n{error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _reader_has_left() -> bool:
    """A pipe of the user's policy can break too, and that is an error."""
    output = select.poll()
    output.register(1, select.POLLERR)
    return bool(output.poll(0))


def _hyphenated(word: str) -> str:
    """`--num_envs` is `--num-envs`."""
    return re.sub(r"^--\w+", lambda flag: flag[0].replace("_", "-"), word)
