"""Where and how `collect` and `export` write demonstrations."""

import argparse
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from libero_mjx._util.files import refuse_existing
from libero_mjx._util.names import LEROBOT_FORMATS, camera_names
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.cli import common
from libero_mjx.errors import InvalidValueError, require_extra

if TYPE_CHECKING:
    from libero_mjx.training.demonstrations import Demonstration


@dataclasses.dataclass
class Written:
    """Of one task."""

    file: str
    task: str
    demonstrations: int = 0
    steps: int = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_output_folder_argument(
        parser, "gets TASK_demo.hdf5 for each task, or is the new folder of a LeRobot dataset"
    )
    add = parser.add_argument
    add(
        "--format",
        choices=("hdf5", *LEROBOT_FORMATS),
        default="hdf5",
        help="LIBERO's files; a dataset for today's LeRobot; one for the LeRobot that OpenPI pins",
    )
    add(
        "--cameras",
        nargs="*",
        metavar="NAME",
        help="pictures to keep; without a name, both cameras; default: none in hdf5, else both",
    )
    add("--image-size", type=common.count, help="default: 128 in hdf5, else 256")


def pictures(args: argparse.Namespace) -> tuple[tuple[str, ...], int]:
    """The cameras and the size. In a LeRobot dataset, the defaults are what OpenPI trains on."""
    if args.format == "hdf5":
        return camera_names(common.cameras(args)), args.image_size or 128
    return camera_names(args.cameras or True), args.image_size or 256


def prepare(args: argparse.Namespace, specs: Sequence[TaskSpec]) -> list[Written]:
    """Finds each task's place, before any work is done."""
    require_extra("h5py" if args.format == "hdf5" else "pyarrow", "train")
    if args.format != "hdf5":
        refuse_existing(args.output)
        return [Written(str(args.output), spec.name) for spec in specs]
    paths = [args.output / f"{spec.name}_demo.hdf5" for spec in specs]
    if taken := [path for path in paths if path.exists() or paths.count(path) > 1]:
        raise InvalidValueError(f"{taken[0]} exists, or would be written twice.")
    args.output.mkdir(parents=True, exist_ok=True)
    return [Written(str(path), spec.name) for path, spec in zip(paths, specs, strict=True)]


def write(
    args: argparse.Namespace, rows: Sequence[Written], tasks: Iterable[Iterable["Demonstration"]]
) -> None:
    """Writes the demonstrations of each task, and counts them in its row."""
    from libero_mjx.training.demonstration_files import save_demonstrations
    from libero_mjx.training.lerobot_datasets import save_lerobot_dataset

    counted = (_counted(row, demos) for row, demos in zip(rows, tasks, strict=True))
    if args.format != "hdf5":
        everything = (demo for demos in counted for demo in demos)
        save_lerobot_dataset(args.output, everything, format=args.format)
        return
    for row, demos in zip(rows, counted, strict=True):
        if whole_task := list(demos):
            save_demonstrations(row.file, whole_task)


def report(args: argparse.Namespace, rows: Sequence[dict[str, Any]]) -> None:
    if args.format == "hdf5":  # the file's name says it
        rows = [{key: x for key, x in row.items() if key != "task"} for row in rows]
    if args.json:
        common.print_json({"files": rows})
    else:
        common.print_table([{key.capitalize(): x for key, x in row.items()} for row in rows])


def _counted(row: Written, demos: Iterable["Demonstration"]) -> Iterator["Demonstration"]:
    for demo in demos:
        row.demonstrations += 1
        row.steps += len(demo.actions)
        yield demo
