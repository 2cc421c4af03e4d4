"""Play a run's successful episodes again, and write them as LIBERO's demonstrations."""

import argparse
from pathlib import Path

from libero_mjx.cli import common
from libero_mjx.errors import InvalidValueError, require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths", type=Path, nargs="+", metavar="PATH", help="a run's folder, or its episodes' files"
    )
    add("--output", "-o", type=Path, required=True, metavar="DIR", help="gets one file a task")
    add("--cameras", nargs="*", metavar="NAME", help="pictures to keep; default: none")
    add("--image-size", type=common.count, default=128)
    common.add_engine_arguments(parser)
    common.add_renderer_argument(parser)


def run(args: argparse.Namespace) -> int:
    from libero_mjx._util.grouping import grouped
    from libero_mjx.training.demonstration_files import save_demonstrations
    from libero_mjx.training.replay import load_episodes
    from libero_mjx.training.replayed_demonstrations import replay_episodes

    require_extra("h5py", "train")
    by_task = grouped((x for x in load_episodes(args.paths) if x.succeeded), lambda x: x.spec)
    paths = [args.output / f"{spec.name}_demo.hdf5" for spec in by_task]
    if not paths:
        raise InvalidValueError("None of these episodes is a success.")
    if taken := [path for path in paths if path.exists() or paths.count(path) > 1]:
        raise InvalidValueError(f"{taken[0]} exists, or would be written twice.")
    args.output.mkdir(parents=True, exist_ok=True)
    pictures, written = {"cameras": common.cameras(args), "image_size": args.image_size}, []
    with common.placed(args, 1) as settings:
        for path, episodes in zip(paths, by_task.values(), strict=True):
            if demos := replay_episodes([x.path for x in episodes], **pictures, **settings):
                save_demonstrations(path, demos)
            written.append({"file": str(path), "successes": len(episodes), "written": len(demos)})
    if args.json:
        common.print_json({"files": written})
    else:
        common.print_table([{key.capitalize(): x for key, x in row.items()} for row in written])
    return 0
