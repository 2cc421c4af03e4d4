"""`get_libero_path`, which needs no configuration file and asks no question."""

import functools
from collections.abc import Callable
from pathlib import Path

from libero_mjx import catalog
from libero_mjx._util.files import cache_dir
from libero_mjx.adapters.upstream.other_checkouts import refuse_other_benchmarks, served_fork
from libero_mjx.assets.checkouts import configured_paths, users_copy
from libero_mjx.assets.store import fetch
from libero_mjx.errors import unknown
from libero_mjx.perturbations import plus_files
from libero_mjx.perturbations.plus import CLASSIFICATION

_FOLDERS = {"benchmark_root": "", "bddl_files": "bddl_files", "init_states": "init_files"}


def get_libero_path(query_key: str) -> str:
    """A folder laid out as upstream's."""
    files = cache_dir() / "files"
    if query_key != "datasets":
        refuse_other_benchmarks()
    if query_key in _FOLDERS and (root := forks_root()):
        return str(root / _FOLDERS[query_key])
    match query_key:
        case "bddl_files":
            return str(_filled(files, catalog.bddl_file) / "bddl_files")
        case "init_states":
            return str(_filled(files, catalog.init_file) / "init_files")
        case "benchmark_root":
            _filled(files, catalog.bddl_file)
            return str(_filled(files, catalog.init_file))
        case "datasets":
            # Demonstrations stay where an install of upstream has put them.
            return configured_paths().get("datasets") or str(cache_dir() / "datasets")
    raise unknown("path", query_key, ("benchmark_root", "bddl_files", "init_states", "datasets"))


def forks_root() -> Path | None:
    """The `libero/libero` of the fork that is served, if its files are not among the stock ones."""
    if (fork := served_fork()) is None:
        return None
    own = users_copy(fork)
    if stock_suite := own and own.folder("bddl_files/libero_goal"):
        return stock_suite.parents[1]
    return plus_files.fetched()[0] / plus_files.FOLDER / "libero" if fork == "plus" else None


def classification_folder() -> str | None:
    """Where the user's copy of Plus has `task_classification.json`, if Plus is served."""
    own = served_fork() == "plus" and users_copy("plus")
    file = own and own.find("benchmark", Path(CLASSIFICATION).name)
    return str(file.parent) if file else None


@functools.cache
def _filled(files: Path, file_of: Callable[[str], str]) -> Path:
    fetch(map(file_of, catalog.get_task_names()), into=files)
    return files / "libero"
