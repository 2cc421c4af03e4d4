"""Write the expert's successes as demonstrations, in LIBERO's HDF5 layout."""

import argparse
import sys
from pathlib import Path

from libero_mjx import catalog
from libero_mjx._util.progress import progress_bar
from libero_mjx.cli import common
from libero_mjx.errors import InvalidValueError, MissingFileError, UnavailableError, require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_task_arguments(parser)
    add = parser.add_argument
    add("--output", "-o", type=Path, required=True, metavar="DIR", help="gets TASK_demo.hdf5")
    add("--episodes", type=common.count, default=50, help="successes of each task")
    add("--seed", type=int, default=0)
    add("--noise", type=float, default=0.0, help="added to the expert's moves, from 0 to 1")
    add("--cameras", nargs="*", metavar="NAME", help="keep pictures; default: both cameras")
    add("--image-size", type=common.count, default=128)
    common.add_engine_arguments(parser)
    common.add_renderer_argument(parser)


def run(args: argparse.Namespace) -> int:
    require_extra("h5py", "train")
    from libero_mjx.env.task import make
    from libero_mjx.training import collect_demonstrations, save_demonstrations
    from libero_mjx.training.collect import ATTEMPTS_AT_ONCE

    specs = catalog.resolve_any(common.tasks(args))
    paths = [args.output / f"{spec.name}_demo.hdf5" for spec in specs]
    if taken := [path for path in paths if path.exists() or paths.count(path) > 1]:
        raise InvalidValueError(f"{taken[0]} exists, or would be written twice.")
    args.output.mkdir(parents=True, exist_ok=True)
    written = []
    with (
        common.placed(args, ATTEMPTS_AT_ONCE) as settings,
        progress_bar("Demonstrations", len(specs) * args.episodes, shown=True) as advance,
    ):
        for spec, path in zip(specs, paths, strict=True):
            try:
                demos = collect_demonstrations(
                    make(spec, **settings),
                    args.episodes,
                    seed=args.seed,
                    noise=args.noise,
                    cameras=common.cameras(args),
                    image_size=args.image_size,
                    on_success=lambda: advance(1),
                )
            except (MissingFileError, UnavailableError) as error:
                print(f"libero-mjx: error: {error}", file=sys.stderr)
                continue  # the other tasks may well be solved
            save_demonstrations(path, demos)
            steps = sum(len(demo.actions) for demo in demos)
            written.append({"file": str(path), "demonstrations": len(demos), "steps": steps})
    if args.json:
        common.print_json({"files": written})
    else:
        common.print_table([{key.capitalize(): row[key] for key in row} for row in written])
    return int(len(written) < len(specs))
