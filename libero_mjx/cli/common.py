"""Arguments and output that the commands share. Commands import JAX only once they run."""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from libero_mjx._util.names import ENGINES, RENDERERS
from libero_mjx.catalog import checked_suite
from libero_mjx.errors import InvalidValueError


def count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def integers(text: str) -> list[int]:
    try:
        return [int(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of integers such as 0,3,7"
        ) from None


def add_task_arguments(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"action": "extend", "nargs": "+", "default": []}
    parser.add_argument(
        "--suite", **many, help="such as libero_object, plus:libero_goal or a folder"
    )
    parser.add_argument(
        "--task", "--task-name", **many, help="such as libero_goal/3, a name or a .bddl file"
    )


def tasks(args: argparse.Namespace) -> list[str]:
    if not (named := tasks_if_any(args)):
        raise InvalidValueError("Name the tasks, with --suite or --task.")
    return named


def tasks_if_any(args: argparse.Namespace) -> list[str] | None:
    return [*map(checked_suite, args.suite), *args.task] or None


def cameras(args: argparse.Namespace) -> list[str] | bool:
    """A bare --cameras means both."""
    return args.cameras is not None and (args.cameras or True)


def require_new_bundle_folders(folders: Sequence[Path]) -> None:
    for folder in folders:
        if (folder.is_dir() and any(folder.iterdir())) or folders.count(folder) > 1:
            raise InvalidValueError(
                f"{folder} already exists. Remove it, or choose another --bundle-root."
            )


def add_output_folder_argument(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="DIR", help=help)


def add_engine_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--engine", choices=ENGINES, default="auto", help="the physics engine")
    parser.add_argument("--max-contacts", type=count, help="contacts to make room for in each env")


def add_renderer_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--renderer", choices=RENDERERS, default="auto", help="what renders the images"
    )


def add_video_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--video", type=Path, metavar="FILE", help="film up to 16 envs, as .mp4 or .gif"
    )
    parser.add_argument("--camera", default="agentview", help="the camera that films the video")
    parser.add_argument(
        "--size", type=count, default=256, help="the side of each env's image in the video"
    )
    add_renderer_argument(parser)


def env_settings(args: argparse.Namespace) -> dict[str, Any]:
    return {"engine": args.engine, "max_contacts": args.max_contacts, "renderer": args.renderer}


@contextlib.contextmanager
def placed(args: argparse.Namespace, envs: int) -> Iterator[dict[str, Any]]:
    """Gives the settings for `envs` in one scene, and keeps JAX on the host if they are few."""
    from libero_mjx._jax.devices import on_host
    from libero_mjx.physics.settings import EngineSettings
    from libero_mjx.sim.placement import place

    settings = env_settings(args)
    placement = place(envs, settings)
    stock_engine = EngineSettings(args.engine, on_host=placement.physics_on_host).chosen_for(())
    placement.announce(stock_engine)
    with on_host(placement.all_on_host):
        yield placement.applied_to(settings)


def print_json(result: object) -> None:
    print(json.dumps(result, indent=1))


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Each row gives its cells by their headings."""
    headings = dict.fromkeys(heading for row in rows for heading in row)
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(_cell(row.get(heading)) for heading in headings))
    # Names stay text, and in a pipe they stay on one line.
    Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000
    ).print(table)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)
