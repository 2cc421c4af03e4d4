"""Which benchmark a script gets. An unknown fork that reuses the stock suites' names is refused."""

import contextlib
import functools
import os
from pathlib import Path

import numpy as np

from libero_mjx import catalog
from libero_mjx.adapters.upstream.imports import FORK_VARIABLE
from libero_mjx.assets.checkouts import (
    FORKS,
    TASK_MAP,
    config_file,
    configured_paths,
    installed,
    installed_roots,
    is_root_of,
    task_map_in,
)
from libero_mjx.assets.manifest import entries
from libero_mjx.assets.pruned_init import read_pruned_init
from libero_mjx.assets.store import fetch
from libero_mjx.bddl.parser import read_task
from libero_mjx.errors import InvalidValueError, LiberoError, UnavailableError, unknown

_SUITES = [suite for suite in catalog.get_suite_names() if suite != "libero_100"]


def served_fork() -> str | None:
    """That which `libero-mjx run --fork` names, or else the one that is installed."""
    if (asked := os.environ.get(FORK_VARIABLE)) in (None, ""):
        return next((fork for fork in FORKS if installed(fork)), None)
    if asked not in (*FORKS, "stock"):
        raise unknown(FORK_VARIABLE, asked, (*FORKS, "stock"))
    return None if asked == "stock" else asked


def refuse_other_benchmarks() -> None:
    if os.environ.get(FORK_VARIABLE):
        return
    places = [(_folders({}, root), "is on Python's path") for root in installed_roots()]
    if configured := configured_paths():
        folders = _folders(configured, Path(configured.get("benchmark_root", config_file())))
        places.append((folders, f"is named in {config_file()}"))
    for folders, where in places:
        if not is_root_of("plus", folders[0]) and (difference := _first_difference(*folders)):
            raise UnavailableError(
                f"A fork of LIBERO {where}: {difference}. The stock tasks would be scored under "
                "its name. To choose the benchmark yourself, use `libero-mjx run --fork` with "
                "stock, plus or pro. Run the scripts of any other fork without libero_mjx."
            )


def _folders(configured: dict[str, str], root: Path) -> tuple[Path, Path, Path]:
    tasks = Path(configured.get("bddl_files", root / "bddl_files"))
    starts = Path(configured.get("init_states", root / "init_files"))
    return root.expanduser(), tasks.expanduser(), starts.expanduser()


@functools.cache
def _first_difference(root: Path, tasks: Path, starts: Path) -> str | None:
    """What is missing does not count, and nor do suites under other names."""
    listing, listed = root / "benchmark" / TASK_MAP, {}
    with contextlib.suppress(OSError, InvalidValueError):
        listed = task_map_in(listing)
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
