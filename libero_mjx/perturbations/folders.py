"""A folder of task files, with start files among them or in a folder `init_files`, as a suite."""

import collections
import dataclasses
import io
import logging
import os
import re
import warnings
from pathlib import Path

import numpy as np

from libero_mjx import catalog
from libero_mjx.assets.pruned_init import read_pruned_init
from libero_mjx.bddl.parser import read_task
from libero_mjx.bddl.perturbation import Origin
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import MissingFileError

START_SUFFIXES = (".pruned_init", ".pruned_init.npz")
_log = logging.getLogger("libero_mjx")


def folder_tasks(folder: Path) -> list[TaskSpec]:
    folder = Path(os.path.abspath(folder.expanduser()))  # noqa: PTH100  (a link keeps its name)
    files = task_files(folder) or task_files(folder / "bddl_files")
    if not files:
        inner = next(folder.rglob("*.bddl"), None)
        hint = f" Name the folder of one suite, such as {inner.parent}." if inner else ""
        raise MissingFileError(f"There is no .bddl file in a folder {folder}.{hint}")
    specs = [_task(file, folder.name) for file in files]
    _describe_starts(folder, specs)
    if problem := next(filter(None, map(catalog.misleading_name, specs)), None):
        warnings.warn(problem, stacklevel=1)
    return specs


def task_files(folder: Path) -> list[Path]:
    """Those that have stock names come first, in the stock order. macOS adds hidden twins."""
    stock = {name: index for index, name in enumerate(catalog.get_task_names())}
    files = (f for f in folder.glob("[!.]*") if f.suffix.lower() == ".bddl" and f.is_file())
    return sorted(files, key=lambda file: (stock.get(file.stem, len(stock)), file.name))


def starts_in(file: Path, origin: Origin) -> Origin:
    states, stored = read_pruned_init(file), io.BytesIO()
    if not states.size:
        return dataclasses.replace(origin, missing=f"Its start file {file.name} holds no state.")
    np.save(stored, states)
    return dataclasses.replace(origin, starts=stored.getvalue())


def _task(file: Path, suite: str) -> TaskSpec:
    spec, origin = read_task(file, f"folder:{suite}"), Origin(suite)
    places = *_places_of_starts(file.parent), *_places_of_starts(file.parent.resolve())
    ends = *START_SUFFIXES, ".init"  # upstream's starts before it pruned them
    candidates = (place / (file.stem + end) for end in ends for place in places)
    if start_file := next(filter(Path.is_file, candidates), None):
        origin = starts_in(start_file, origin)
    elif _starts_as_stock(spec):
        origin = Origin(suite, stock_task=spec.name)
    return dataclasses.replace(spec, origin=origin)


def _places_of_starts(folder: Path) -> tuple[Path, ...]:
    mirror = re.sub(r"(.*)/bddl(?=(?:_files)?(?:/|$))", r"\1/init", folder.as_posix(), count=1)
    return folder, Path(mirror), folder / "init_files"


def _describe_starts(folder: Path, specs: list[TaskSpec]) -> None:
    """A start file that was not found would change scores in silence."""
    lacking = [spec.origin for spec in specs if spec.origin and not spec.origin.starts]
    if kinds := collections.Counter("official" if x.stock_task else "sampled" for x in lacking):
        counts = " and ".join(f"{count} take {kind} starts" for kind, count in kinds.items())
        _log.warning("libero_mjx: for want of a start file, %s in %s.", counts, folder)


def _starts_as_stock(spec: TaskSpec) -> bool:
    if spec.name not in catalog.get_task_names():
        return False
    stock = catalog.get_task_spec(spec.name)
    fields = "problem_name", "entity_categories", "regions", "initial_state"
    return bool(spec.perturbation.config) or all(vars(spec)[x] == vars(stock)[x] for x in fields)
