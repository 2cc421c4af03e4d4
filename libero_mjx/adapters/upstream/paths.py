"""`get_libero_path`, which needs no configuration file and asks no question."""

import functools
from collections.abc import Callable
from pathlib import Path

from libero_mjx import catalog
from libero_mjx._util.files import cache_dir
from libero_mjx.adapters.upstream.coverage import not_covered
from libero_mjx.adapters.upstream.other_checkouts import configured_paths, refuse_other_benchmarks
from libero_mjx.assets.store import fetch
from libero_mjx.errors import unknown

__all__ = ["get_libero_path"]


def get_libero_path(query_key: str) -> str:
    """A folder laid out as upstream's."""
    files = cache_dir() / "files"
    if query_key != "datasets":
        refuse_other_benchmarks()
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
        case "assets":
            raise not_covered("get_libero_path('assets')")
    raise unknown("path", query_key, ("benchmark_root", "bddl_files", "init_states", "datasets"))


@functools.cache
def _filled(files: Path, file_of: Callable[[str], str]) -> Path:
    fetch(map(file_of, catalog.get_task_names()), into=files)
    return files / "libero"
