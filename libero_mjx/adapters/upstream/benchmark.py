"""`libero.libero.benchmark`: the suites, their tasks and their starts."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libero_mjx import catalog
from libero_mjx.adapters.upstream.coverage import Partial
from libero_mjx.adapters.upstream.other_checkouts import refuse_other_benchmarks
from libero_mjx.adapters.upstream.paths import get_libero_path
from libero_mjx.bddl.spec import instruction_from_name
from libero_mjx.errors import OutOfRangeError, unknown
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.starts.stored import load_starts, task_folder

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
    "libero_task_map",
]

libero_task_map = {
    suite: list(catalog.get_suite_task_names(suite))
    for suite in catalog.get_suite_names()
    if suite != "libero_100"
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


class Benchmark(Partial):
    _known_as = "Benchmark"
    name: str

    def __init__(self, task_order_index: int = 0) -> None:
        refuse_other_benchmarks()
        self.task_order_index = task_order_index
        self.tasks = list(map(_task, catalog.get_suite_task_names(self.name, task_order_index)))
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
        spec = catalog.get_task_spec(self.get_task(i).name)
        starts = load_starts(spec, compile_scene(spec), task_folder(spec), corrected=False)
        return starts.flat_states()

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


def get_benchmark_dict(help: bool = False) -> dict[str, type[Benchmark]]:
    if help:
        print(*_BENCHMARKS, sep="\n")
    return _BENCHMARKS


def get_benchmark(benchmark_name: str) -> type[Benchmark]:
    if benchmark_name.lower() not in _BENCHMARKS:
        raise unknown("suite", benchmark_name, _BENCHMARKS)
    return _BENCHMARKS[benchmark_name.lower()]
