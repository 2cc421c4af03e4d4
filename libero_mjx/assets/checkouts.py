"""Finds the user's own copy of LIBERO-Plus or LIBERO-PRO. Nothing in it is imported."""

import ast
import functools
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from libero_mjx.assets.user_folder import UserFolder, named_folders
from libero_mjx.errors import InvalidValueError

FORKS = {"plus": "LIBERO-Plus", "pro": "LIBERO-PRO"}
TASK_MAP = "libero_suite_task_map.py"
# What only that fork has, in its `libero/libero`.
_MARKS = {
    "plus": ("benchmark/task_classification.json", "init_files/libero_newobj"),
    "pro": ("bddl_files/libero_goal_swap", "envs/robustness_perturbations.py"),
}
# A folder that is named for a fork may hold only the part that the user has.
_PARTS = {
    "plus": ("bddl_files", "assets", "scenes", "new_objects", "benchmark"),
    "pro": ("bddl_files", "0[1-7]_*/bddl"),
}
_log = logging.getLogger("libero_mjx")


def users_copy(fork: str, root: str | Path | None = None) -> UserFolder | None:
    """That in `root` or in the fork's variable, else one among the data, else an installed one."""
    if named := root or os.environ.get(f"LIBERO_MJX_{fork.upper()}"):
        return UserFolder(named, _PARTS[fork])
    data = (folder / inside for folder in named_folders() for inside in (".", "libero/libero"))
    found = next((root for root in data if is_root_of(fork, root)), None) or installed(fork)
    if found:
        _announce(FORKS[fork], found)
    return UserFolder(found, ("*",)) if found else None


def installed(fork: str) -> Path | None:
    """The fork's `libero/libero`, if a script that imports `libero` would get its files."""
    configured = configured_paths().get("benchmark_root")
    roots = [*([Path(configured).expanduser()] if configured else []), *installed_roots()]
    return next((root for root in roots if is_root_of(fork, root)), None)


def is_root_of(fork: str, root: Path) -> bool:
    return any(os.access(root / mark, os.R_OK) for mark in _MARKS[fork])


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


def installed_roots() -> Iterator[Path]:
    """Each `libero/libero` that Python could import. A script can add one late."""
    # The client names those of a script in another process, and that of `set_libero_default_path`.
    yield from map(Path, filter(None, os.environ.get("LIBERO_MJX_CHECKOUTS", "").split(os.pathsep)))
    yield from (Path(entry, "libero", "libero").absolute() for entry in sys.path)
    for finder in sys.meta_path:  # those of editable installs
        if spec := hasattr(finder, "find_spec") and finder.find_spec("libero", None):
            yield from (Path(folder, "libero") for folder in spec.submodule_search_locations or ())


@functools.lru_cache(maxsize=4)
def dicts_in(source: bytes, name: str) -> dict[str, dict[str, Any]]:
    """The literal dicts that a Python file assigns, by variable. It is read, and never run."""
    found = {}
    try:
        for statement in ast.parse(source).body:
            match statement:
                case ast.Assign([ast.Name(variable)], ast.Dict(values=values) as value):
                    if not any(isinstance(entry, ast.Name) for entry in values):
                        found[variable] = ast.literal_eval(value)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise InvalidValueError(f"Cannot read the tables in {name}: {error}.") from None
    return found


def task_map_in(file: Path) -> dict[str, list[str]]:
    return dicts_in(file.read_bytes(), str(file)).get("libero_task_map", {})


@functools.cache
def _announce(fork: str, root: Path) -> None:
    _log.warning("libero_mjx: reading %s from %s.", fork, root)
