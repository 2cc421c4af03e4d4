"""The flags and the output of every command that runs a policy."""

import argparse
import dataclasses
import os
import re
from pathlib import Path
from typing import Any

from libero_mjx.cli import common
from libero_mjx.errors import InvalidValueError
from libero_mjx.evaluation.options import Options
from libero_mjx.evaluation.results import display
from libero_mjx.evaluation.results.results import Results
from libero_mjx.evaluation.results.tallies import Rows

# For each option that has a flag, what it is.
_FLAGS = {
    field.name: field.metadata for field in dataclasses.fields(Options) if field.metadata["help"]
}
_POLICY_HELP = "expert, openpi, groot, module:name, file.py:name, a folder of `train`, or a .pth"
_OTHER_SPELLINGS = {"output": ["-o"], "checkpoints": ["--checkpoint"]}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("policy").add_argument
    add("--policy", required=True, help=_POLICY_HELP)
    add(
        "--server",
        action="extend",
        nargs="+",
        metavar="HOST:PORT",
        help="of openpi or groot; an API key is read from LIBERO_MJX_API_KEY",
    )
    add("--timeout", type=float, help="seconds to wait for a server's reply")
    add("--retries", type=int, help="of a request that fails; default 3")
    add("--encoding", choices=("msgpack_numpy", "npy", "n1.5"), help="of the requests to groot")

    add = parser.add_argument_group("evaluation").add_argument
    for name, option in _FLAGS.items():
        spellings = f"--{name.replace('_', '-')}", *_OTHER_SPELLINGS.get(name, ())
        add(*spellings, help=option["help"], **_parsing(option["kind"]))


def _parsing(kind: str | range | tuple[str, ...]) -> dict[str, Any]:
    if isinstance(kind, range):
        return {"type": common.count if kind.start else int, "metavar": "N"}
    if isinstance(kind, tuple):
        return {"choices": kind}
    by_kind: dict[str, dict[str, Any]] = {
        "text": {},
        "path": {"type": Path, "metavar": "DIR"},
        "program": {"metavar": "PATH"},
        "paths": {"action": "extend", "nargs": "+", "metavar": "DIR"},
        "number": {"type": float, "metavar": "X"},
        "numbers": {"type": common.integers},
        "switch": {"action": "store_true"},
        "cameras": {"nargs": "*", "metavar": "NAME"},
        "shard": {"type": _shard, "metavar": "I/N"},
    }
    return by_kind[kind]


def options(args: argparse.Namespace) -> dict[str, Any]:
    if args.shard and not args.output:
        raise InvalidValueError("--shard needs --output, the folder that all shards write under.")
    cameras = None if args.cameras is None else args.cameras or True
    return {name: getattr(args, name) for name in _FLAGS} | {"cameras": cameras, "progress": True}


def policy(args: argparse.Namespace) -> Any:
    flags = {"servers": args.server, "timeout": args.timeout, "retries": args.retries}
    given = {k: v for k, v in (flags | {"encoding": args.encoding}).items() if v is not None}
    if args.encoding and args.policy != "groot":
        raise InvalidValueError("--encoding is for --policy groot.")
    if args.policy not in ("openpi", "groot"):
        if given:
            raise InvalidValueError("--server, --timeout and --retries are for openpi and groot.")
        if args.policy == "expert":
            return args.policy
        from libero_mjx.baselines.loading import holds_policy, load_policy

        return load_policy(args.policy) if holds_policy(args.policy) else args.policy
    from libero_mjx.policies.loading import SERVED

    return SERVED[args.policy](**given, api_key=os.environ.get("LIBERO_MJX_API_KEY"))


def show(results: Results, args: argparse.Namespace) -> int:
    """Prints the results. The exit status is 1 if an episode ended in a fault or an error."""
    if args.json:
        common.print_json(results.to_json())
    else:
        for rows in display.brief_tables(results):
            print_rows(rows)
        for name, text in display.conditions(results).items():
            print(f"{name:9} {text}")
        for note in display.caveats(results):
            print(note)
        if args.output:
            print(f"The records and report.html are under {args.output}")
    return int(any(record.status in ("fault", "error") for record in results.records))


def print_rows(rows: Rows) -> None:
    columns = display.columns(rows)
    common.print_table(
        [{display.heading(c): display.cell(c, row.get(c)) for c in columns} for row in rows]
    )


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N - 1")
    return int(match[1]), int(match[2])
