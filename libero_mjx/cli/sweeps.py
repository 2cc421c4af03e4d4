"""The flags and the output of every command that runs a policy."""

import argparse
import os
import re
from pathlib import Path
from typing import Any

from libero_mjx.cli import common
from libero_mjx.errors import InvalidValueError
from libero_mjx.evaluation import display
from libero_mjx.evaluation.results import Results
from libero_mjx.evaluation.tallies import Rows
from libero_mjx.protocols import IMAGE_CONVENTIONS, PROTOCOLS, STARTS

_PASSED_ON = (
    *("protocol", "episodes", "seeds", "max_steps", "settle_steps", "starts", "bundle_root"),
    *("language", "checkpoints", "policy_name", "policy_seed", "actions_per_query", "image_size"),
    *("image_convention", "renderer", "engine", "max_contacts", "num_threads", "batch_size"),
    *("output", "same_policy", "shard", "ray_workers", "videos"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("policy").add_argument
    add("--policy", required=True, help="expert, openpi, groot, module:name or file.py:name")
    add(
        "--checkpoint",
        "--checkpoints",
        dest="checkpoints",
        action="extend",
        nargs="+",
        metavar="DIR",
        help="parameters of a JAX policy; several are swept together",
    )
    add("--policy-name", help="for the results; give each served model its own")
    add("--policy-seed", type=int, default=0, help="of a JAX policy's keys")
    add("--cameras", nargs="*", metavar="NAME", help="pictures for a function; default: both")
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

    add = parser.add_argument_group("protocol, and what overrides it").add_argument
    add(
        "--protocol",
        choices=list(PROTOCOLS),
        help="default: a study's own, a server's, or upstream",
    )
    add("--episodes", type=common.count, help="for each task")
    add("--seeds", type=common.integers, help="of the episodes, such as 0,3,7")
    add("--max-steps", type=common.count)
    add("--settle-steps", type=int)
    add("--starts", choices=STARTS)
    add("--bundle-root", type=Path, metavar="DIR")
    add("--language", choices=("file_name", "bddl"), default="file_name", help="of the prompt")
    add("--actions-per-query", type=common.count)
    add("--image-size", type=common.count)
    add("--image-convention", choices=list(IMAGE_CONVENTIONS))

    add = parser.add_argument_group("running").add_argument
    add("--output", "-o", type=Path, metavar="DIR", help="for the results; a run there resumes")
    add("--same-policy", action="store_true", help="resume although the policy looks different")
    add("--videos", type=int, default=4, help="of failures, in the report")
    add("--batch-size", type=common.count, help="envs at a time")
    add("--num-threads", type=common.count, help="of the engines fused and cpu")
    add("--shard", type=_shard, metavar="I/N", help="run part I of N, counted from 0")
    add("--ray-workers", type=common.count, metavar="N", help="run on a Ray cluster")
    common.add_engine_arguments(parser)
    common.add_renderer_argument(parser)


def options(args: argparse.Namespace) -> dict[str, Any]:
    if args.shard and not args.output:
        raise InvalidValueError("--shard needs --output, the folder that all shards write under.")
    cameras = None if args.cameras is None else args.cameras or True
    return {name: getattr(args, name) for name in _PASSED_ON} | {
        "cameras": cameras,
        "progress": True,
    }


def policy(args: argparse.Namespace) -> Any:
    flags = {"servers": args.server, "timeout": args.timeout, "retries": args.retries}
    given = {k: v for k, v in (flags | {"encoding": args.encoding}).items() if v is not None}
    if args.encoding and args.policy != "groot":
        raise InvalidValueError("--encoding is for --policy groot.")
    if args.policy not in ("openpi", "groot"):
        if given:
            raise InvalidValueError("--server, --timeout and --retries are for openpi and groot.")
        return args.policy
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
    cells = [[display.cell(column, row.get(column)) for column in columns] for row in rows]
    common.print_table(list(map(display.heading, columns)), cells)


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N - 1")
    return int(match[1]), int(match[2])
