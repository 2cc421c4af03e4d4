"""Replay demonstrations in variants, and keep the successes."""

import argparse
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from libero_mjx import catalog
from libero_mjx._util.files import read_json, write_json
from libero_mjx._util.progress import progress_bar
from libero_mjx.bddl.printer import format_task
from libero_mjx.cli import common
from libero_mjx.errors import InvalidValueError

if TYPE_CHECKING:
    from libero_mjx.studies.boss.augmentation import Augmented

_DECISIVE = ("seed", "cameras", "image_size", "engine", "renderer")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("demonstrations", type=Path, help="an .hdf5 file in LIBERO's layout")
    common.add_output_folder_argument(parser, "the folder to write to; a run there resumes")
    add(
        "--variants",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="task files of the variants; by default they are generated",
    )
    add("--count", type=common.count, default=50, help="how many variants to generate")
    add("--cameras", nargs="*", metavar="NAME", help="keep images from these cameras, or both")
    add("--image-size", type=common.count, default=128)
    add("--seed", type=int, default=0, help="places what a variant adds or moves")
    common.add_engine_arguments(parser)
    common.add_renderer_argument(parser)


def run(args: argparse.Namespace) -> int:
    from libero_mjx._jax.devices import on_cpu
    from libero_mjx.evaluation.run.identity import digest
    from libero_mjx.render import choice
    from libero_mjx.scene.objects import missing_categories
    from libero_mjx.studies.boss.augmentation import REPLAYS_AT_ONCE, augment_demonstrations
    from libero_mjx.studies.boss.variants import generate_variants
    from libero_mjx.training.demonstration_files import load_demonstrations

    demos = load_demonstrations(args.demonstrations, pictures=False)
    folder = args.output.expanduser()
    if not demos:
        raise InvalidValueError(f"{args.demonstrations} holds no demonstration.")
    task = demos[0].task
    variants = catalog.resolve_tasks(
        args.variants or generate_variants(task, count=args.count, progress=True)[task.name]
    )
    lacking = {spec.name: missing for spec in variants if (missing := missing_categories(spec))}
    notes = {
        spec: folder / f"{spec.name}_demo.json" for spec in variants if spec.name not in lacking
    }
    source = digest([(demo.states[0], demo.actions) for demo in demos])
    shared = {name: vars(args)[name] for name in _DECISIVE} | {"source": source}
    recipes = {spec: shared | {"variant": digest(format_task(spec))} for spec in notes}
    for spec, path in notes.items():
        if path.exists() and read_json(path).get("made_with") != recipes[spec]:
            raise InvalidValueError(
                f"{path} is of another variant, source or settings. Choose another folder."
            )
    left = [spec for spec, path in notes.items() if not path.exists()]
    if left:
        is_automatic = args.renderer == "auto" and args.cameras is not None
        renderer = _renderer_begun_with(notes.values()) if is_automatic else None
        asked = argparse.Namespace(**vars(args) | {"renderer": renderer or args.renderer})
        with common.placed(asked, min(len(demos), REPLAYS_AT_ONCE)) as settings:
            settings |= {"cameras": common.cameras(args), "image_size": args.image_size}
            if settings["cameras"] and settings["renderer"] == "auto":
                settings["renderer"] = choice.automatic(on_cpu())
            with progress_bar("Variants", len(left), True) as advance:
                for made in augment_demonstrations(demos, left, seed=args.seed, **settings):
                    origin = {"made_with": recipes[made.variant], "renderer": settings["renderer"]}
                    _save(made, notes[made.variant], origin)
                    advance(1)

    kept = {spec.name: len(read_json(path)["success_idx"]) for spec, path in notes.items()}
    if args.json:
        common.print_json({"demonstrations": len(demos), "kept": kept, "not_run": lacking})
    else:
        common.print_table([{"Variant": v, f"Kept of {len(demos)}": n} for v, n in kept.items()])
        for name, missing in lacking.items():
            print(f"Not run: {name} needs the object {' and '.join(missing)}.")
        print(f"{sum(kept.values())} demonstrations are in {folder}")
    return 0


def _save(made: "Augmented", note: Path, origin: Mapping[str, object]) -> None:
    from libero_mjx.training.demonstration_files import save_demonstrations

    # A run that was killed just here left the file without its note.
    if made.demonstrations and not note.with_suffix(".hdf5").exists():
        save_demonstrations(note.with_suffix(".hdf5"), made.demonstrations)
    outcomes = {"success_idx": made.success_idx, "failure_idx": made.failure_idx}
    write_json(note, {"format_version": 1, **origin, **outcomes})


def _renderer_begun_with(notes: Iterable[Path]) -> str | None:
    from libero_mjx.render import gl_context

    if (note := next(filter(Path.exists, notes), None)) is None:
        return None
    # A note that names none is from a release in which `auto` meant this.
    return read_json(note).get("renderer") or ("opengl" if gl_context.backend() else "warp")
