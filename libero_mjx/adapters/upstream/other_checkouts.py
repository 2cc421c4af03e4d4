"""Refuses to stand in for a fork of LIBERO that gives the stock suites' names to other tasks."""

import ast
import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from libero_mjx import catalog
from libero_mjx.assets.manifest import entries
from libero_mjx.assets.store import fetch
from libero_mjx.bddl.parser import read_task
from libero_mjx.errors import InvalidValueError, LiberoError, UnavailableError
from libero_mjx.starts.pruned_init import read_pruned_init

_SUITES = [suite for suite in catalog.get_suite_names() if suite != "libero_100"]


def config_file() -> Path:
    return Path(os.environ.get("LIBERO_CONFIG_PATH", "~/.libero")).expanduser() / "config.yaml"


def configured_paths() -> dict[str, str]:
    """Those that an install of upstream, or of a fork, has noted."""
    file = config_file()
    try:
        paths = (yaml.safe_load(file.read_bytes()) if file.is_file() else None) or {}
        return {key: str(path) for key, path in paths.items() if path}
    except (yaml.YAMLError, AttributeError):
        raise InvalidValueError(f"{file} is not a YAML mapping of names to folders.") from None


def refuse_other_benchmarks() -> None:
    places = [(_folders({}, root), "is on Python's path") for root in _installed_roots()]
    if configured := configured_paths():
        folders = _folders(configured, Path(configured.get("benchmark_root", config_file())))
        places.append((folders, f"is named in {config_file()}"))
    for folders, where in places:
        if difference := _first_difference(*folders):
            raise UnavailableError(
                f"A fork of LIBERO {where}: {difference}. The stock tasks would be scored under "
                "its name. Run its scripts without libero_mjx. For the stock benchmark, take the "
                "fork off the path, and set LIBERO_CONFIG_PATH to an empty folder."
            )


def _folders(configured: dict[str, str], root: Path) -> tuple[Path, Path, Path]:
    tasks = Path(configured.get("bddl_files", root / "bddl_files"))
    starts = Path(configured.get("init_states", root / "init_files"))
    return root.expanduser(), tasks.expanduser(), starts.expanduser()


def _installed_roots() -> Iterator[Path]:
    """Each `libero/libero` that would be imported in our place. A script can add one late."""
    yield from (Path(entry, "libero", "libero").absolute() for entry in sys.path)
    for finder in sys.meta_path:  # those of editable installs
        if spec := hasattr(finder, "find_spec") and finder.find_spec("libero", None):
            yield from (Path(folder, "libero") for folder in spec.submodule_search_locations or ())


@functools.cache
def _first_difference(root: Path, tasks: Path, starts: Path) -> str | None:
    """What is missing does not count, and nor do suites under other names."""
    if os.access(categories := root / "benchmark" / "task_classification.json", os.R_OK):
        return f"{categories} is LIBERO-Plus's"
    listing = root / "benchmark" / "libero_suite_task_map.py"
    listed = _task_map(listing)
    for suite in _SUITES:
        stock = catalog.get_suite_task_names(suite)
        if suite in listed and tuple(listed[suite]) != stock:
            return (
                f"{listing} gives {suite} {len(listed[suite])} tasks, unlike the stock {len(stock)}"
            )
        others = {file.stem for file in (tasks / suite).glob("*.bddl")} - set(stock)
        if suite not in listed and any(name.startswith(stock) for name in others):
            return f"{tasks / suite} holds variants of the stock tasks"
        for name in stock:
            for file, path in (
                (tasks / suite / f"{name}.bddl", catalog.bddl_file(name)),
                (starts / suite / f"{name}.pruned_init", catalog.init_file(name)),
            ):
                if os.access(file, os.R_OK) and _is_changed(file, path):
                    return f"{file} is not the stock file"
    return None


def _task_map(file: Path) -> dict[str, Any]:
    """Read, and never run."""
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        for statement in ast.parse(file.read_bytes()).body:
            match statement:
                case ast.Assign([ast.Name("libero_task_map")], ast.Dict() as value):
                    return ast.literal_eval(value)
    return {}


def _is_changed(file: Path, manifest_path: str) -> bool:
    """In what it says: other line endings change a file's hash too."""
    if entries()[manifest_path].matches(file.read_bytes()):
        return False
    (stock,) = fetch([manifest_path])
    try:
        if file.suffix == ".bddl":
            return read_task(file) != read_task(stock)
        return not np.array_equal(read_pruned_init(file), read_pruned_init(stock))
    except LiberoError:
        return file.suffix == ".bddl"  # an unreadable start file may be a pointer of Git LFS
