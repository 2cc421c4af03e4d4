"""`libero.libero.benchmark`: the suites, their tasks and their starts."""

import dataclasses
import io
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libero_mjx import catalog
from libero_mjx._util.files import cache_dir
from libero_mjx.adapters.upstream.coverage import Partial
from libero_mjx.adapters.upstream.imports import FORK_VARIABLE
from libero_mjx.adapters.upstream.other_checkouts import refuse_other_benchmarks, served_fork
from libero_mjx.adapters.upstream.paths import forks_root, get_libero_path
from libero_mjx.assets.store import fetch
from libero_mjx.bddl.spec import TaskSpec, instruction_from_name
from libero_mjx.errors import OutOfRangeError, unknown
from libero_mjx.perturbations import plus_names, pro
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.scenes import warn_of_missing
from libero_mjx.starts.stored import official_starts

__all__ = [
    "LIBERO_10",
    "LIBERO_90",
    "LIBERO_100",
    "LIBERO_GOAL",
    "LIBERO_OBJECT",
    "LIBERO_SPATIAL",
    "Benchmark",
    "Task",
    "get_benchmark",
    "get_benchmark_dict",
    "libero_task_map",  # noqa: F822  (from `__getattr__`, since it depends on the fork)
]

_PRO_SUITES = [suite for suite, folder in pro.FOLDERS.items() if suite == folder]
_log = logging.getLogger("libero_mjx")


def __getattr__(name: str) -> dict[str, list[str]]:
    if name != "libero_task_map":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    suites = (suite for suite in get_benchmark_dict() if suite != "libero_100")
    return {
        suite: [task.rpartition("/")[2] for task in catalog.get_suite_task_names(_ours(suite))]
        for suite in suites
    }


class Task(NamedTuple):
    name: str
    language: str
    problem: str
    problem_folder: str
    bddl_file: str
    init_states_file: str


def _task(name: str) -> Task:
    bddl, starts = Path(catalog.bddl_file(name)), Path(catalog.init_file(name))
    language = instruction_from_name(name)
    return Task(name, language, "Libero", bddl.parent.name, bddl.name, starts.name)


def _forks_task(spec: TaskSpec, suite: str) -> Task:
    """`language` is what the fork's own code gives, since the script chooses what it sends."""
    name, language = spec.name, dataclasses.replace(spec, language="file_name").instruction
    return Task(name, language, "Libero", suite, f"{name}.bddl", f"{name}.pruned_init")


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


class Benchmark(Partial):
    _known_as = "Benchmark"
    name: str

    def __init__(self, task_order_index: int = 0) -> None:
        refuse_other_benchmarks()
        self.task_order_index = task_order_index
        self._suite = _ours(self.name)
        names = catalog.get_suite_task_names(self._suite, task_order_index)
        if self._suite == self.name:
            self.tasks = list(map(_task, names))
            if os.environ.get("LIBERO_MJX_PLUS") and not os.environ.get(FORK_VARIABLE):
                _log.warning(
                    "libero_mjx: serving the stock %s. For Plus's, use --fork plus.", self.name
                )
        else:
            specs = catalog.resolve_tasks(names)
            self.tasks = [_forks_task(spec, self.name) for spec in specs]
            _describe(specs)
        if self.name in _PRO_SUITES and not forks_root():  # where `get_libero_path` says they are
            files = (
                file for task in self.tasks for file in pro.own_files(self.name, task.name).items()
            )
            fetch((f"libero/{kind}/{file}" for kind, file in files), into=cache_dir() / "files")
        self.n_tasks = len(self.tasks)
        self.task_embs: Any = None

    def get_num_tasks(self) -> int:
        return self.n_tasks

    def get_task(self, i: int) -> Task:
        if not -len(self.tasks) <= i < len(self.tasks):
            raise OutOfRangeError(f"{self.name} has tasks 0 to {len(self.tasks) - 1}, not {i}.")
        return self.tasks[i]

    def get_task_names(self) -> list[str]:
        return [task.name for task in self.tasks]

    def get_task_problems(self) -> list[str]:
        return [task.problem for task in self.tasks]

    def get_task_bddl_files(self) -> list[str]:
        return [task.bddl_file for task in self.tasks]

    def get_task_bddl_file_path(self, i: int) -> str:
        task = self.get_task(i)
        return str(Path(get_libero_path("bddl_files"), task.problem_folder, task.bddl_file))

    def get_task_demonstration(self, i: int) -> str:
        task = self.get_task(i)
        return f"{task.problem_folder}/{task.name}_demo.hdf5"

    def get_task_init_states(self, i: int) -> np.ndarray:
        """The official values, from the bundle. `set_init_state` is what corrects them."""
        spec = catalog.get_task_spec(f"{self._suite}/{self.get_task(i).name}")
        if spec.origin and spec.origin.starts:
            return np.load(io.BytesIO(spec.origin.starts))
        if spec.missing and spec.fork == "pro":
            return np.zeros((0, 0))
        stock = catalog.get_task_spec((spec.origin and spec.origin.stock_task) or spec.name)
        return official_starts(stock, compile_scene(stock), corrected=False).flat_states()

    def get_task_emb(self, i: int) -> Any:
        return self.task_embs[i]

    def set_task_embs(self, task_embs: Any) -> None:
        self.task_embs = task_embs


class LIBERO_SPATIAL(Benchmark):
    name = "libero_spatial"


class LIBERO_OBJECT(Benchmark):
    name = "libero_object"


class LIBERO_GOAL(Benchmark):
    name = "libero_goal"


class LIBERO_90(Benchmark):
    name = "libero_90"


class LIBERO_10(Benchmark):
    name = "libero_10"


class LIBERO_100(Benchmark):
    name = "libero_100"


_BENCHMARKS = {suite.name: suite for suite in Benchmark.__subclasses__()}


class _Benchmarks(dict[str, type[Benchmark]]):
    """LIBERO-PRO's suites have names of their own, so they are found even where not listed."""

    def __missing__(self, name: str) -> type[Benchmark]:
        if name not in _PRO_SUITES:
            own = pro.Pro().own
            if not (own and name.isidentifier() and own.folder(f"bddl_files/{name}")):
                raise unknown("suite", name, [*self, *_PRO_SUITES])
        return type(name.upper(), (Benchmark,), {"name": name})


def get_benchmark_dict(help: bool = False) -> dict[str, type[Benchmark]]:
    benchmarks = _Benchmarks(_BENCHMARKS)
    if served_fork() == "pro":
        benchmarks.update({suite: benchmarks[suite] for suite in _PRO_SUITES})
    if help:
        print(*benchmarks, sep="\n")
    return benchmarks


def get_benchmark(benchmark_name: str) -> type[Benchmark]:
    return get_benchmark_dict()[benchmark_name.lower()]
