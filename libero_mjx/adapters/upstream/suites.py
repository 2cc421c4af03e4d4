"""The suites as a script sees them, which depends on the fork that is served."""

import dataclasses
import io
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from libero_mjx import catalog
from libero_mjx._util.files import cache_dir
from libero_mjx.adapters.upstream.imports import FORK_VARIABLE
from libero_mjx.adapters.upstream.other_checkouts import refuse_other_benchmarks, served_fork
from libero_mjx.adapters.upstream.paths import forks_root, get_libero_path
from libero_mjx.assets.pruned_init import read_pruned_init
from libero_mjx.assets.store import fetch
from libero_mjx.bddl.spec import TaskSpec, instruction_from_name
from libero_mjx.errors import unknown
from libero_mjx.perturbations import plus_names, pro
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.scenes import warn_of_missing
from libero_mjx.starts.stored import official_starts

# The fields of upstream's `Task`.
Listed = tuple[str, str, str, str, str, str]

_STOCK_SUITES = ("libero_spatial", "libero_object", "libero_goal", "libero_90", "libero_10")
_PRO_SUITES = [suite for suite, folder in pro.FOLDERS.items() if suite == folder]
_log = logging.getLogger("libero_mjx")


def further_suites() -> list[str]:
    """Those that are listed beside the stock ones."""
    return list(_PRO_SUITES) if served_fork() == "pro" else []


def task_map() -> dict[str, list[str]]:
    refuse_other_benchmarks()
    return {
        suite: [task.rpartition("/")[2] for task in catalog.get_suite_task_names(_ours(suite))]
        for suite in (*_STOCK_SUITES, *further_suites())
    }


def task_orders() -> list[list[int]]:
    return [list(map(int, order)) for order in catalog.TASK_ORDERS]


def check_suite(name: str, listed: Sequence[str]) -> None:
    if not _is_known(name):
        raise unknown("suite", name, [*listed, *_PRO_SUITES])


def tasks_of(suite: str, order: int, is_to_run: bool) -> list[Listed]:
    """With `is_to_run`, it says what is served, and fetches the files."""
    refuse_other_benchmarks()
    names = catalog.get_suite_task_names(ours := _ours(suite), order)
    if ours == suite:
        if is_to_run and os.environ.get("LIBERO_MJX_PLUS") and not os.environ.get(FORK_VARIABLE):
            _log.warning("libero_mjx: serving the stock %s. For Plus's, use --fork plus.", suite)
        return list(map(_stock_task, names))
    specs = catalog.resolve_tasks(names)
    if is_to_run:
        _describe(specs)
        if suite in _PRO_SUITES and not forks_root():  # where `get_libero_path` says they are
            files = (file for spec in specs for file in pro.own_files(suite, spec.name).items())
            fetch((f"libero/{kind}/{file}" for kind, file in files), into=cache_dir() / "files")
    return [_forks_task(spec, suite) for spec in specs]


def init_states(folder: str, name: str, file: str) -> np.ndarray:
    if not _is_known(folder):  # a suite of the script's own
        return read_pruned_init(Path(get_libero_path("init_states"), folder, file))
    spec = catalog.get_task_spec(f"{_ours(folder)}/{name}")
    if spec.origin and spec.origin.starts:
        return np.load(io.BytesIO(spec.origin.starts))
    if spec.missing and spec.fork == "pro":
        return np.zeros((0, 0))
    stock = catalog.get_task_spec((spec.origin and spec.origin.stock_task) or spec.name)
    return official_starts(stock, compile_scene(stock), corrected=False).flat_states()


def _is_known(suite: str) -> bool:
    if suite in (*catalog.get_suite_names(), *_PRO_SUITES):
        return True
    own = pro.Pro().own
    return bool(own and suite.isidentifier() and own.folder(f"bddl_files/{suite}"))


def _stock_task(name: str) -> Listed:
    bddl, starts = Path(catalog.bddl_file(name)), Path(catalog.init_file(name))
    return name, instruction_from_name(name), "Libero", bddl.parent.name, bddl.name, starts.name


def _forks_task(spec: TaskSpec, suite: str) -> Listed:
    """The language is what the fork's own code gives, since the script chooses what it sends."""
    name, language = spec.name, dataclasses.replace(spec, language="file_name").instruction
    return name, language, "Libero", suite, f"{name}.bddl", f"{name}.pruned_init"


def _ours(suite: str) -> str:
    """Our name for the suite that a script means."""
    if suite in plus_names.SUITES and served_fork() == "plus":
        return f"plus:{suite}"
    return suite if suite in catalog.get_suite_names() else f"pro:{suite}"


def _describe(specs: Sequence[TaskSpec]) -> None:
    suite = specs[0].suite_name
    if specs[0].fork == "plus":
        prompts = "task.language ends in the perturbation's suffix, as there"
    else:
        prompts = "task.language is the stock prompt, and env.language_instruction is the new one"
    _log.warning("libero_mjx: serving the %d tasks of %s. %s.", len(specs), suite, prompts)
    warn_of_missing(specs, "Making the env of one raises an error.")
