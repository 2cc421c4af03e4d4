"""The suites, their tasks and their starts."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Dict, NamedTuple, Type

import numpy as np

from libero.libero import get_libero_path
from libero.libero._errors import OutOfRangeError, Partial, not_covered
from libero.libero._host import backend

__all__ = [
    "BENCHMARK_MAPPING", "LIBERO_10", "LIBERO_90", "LIBERO_100", "LIBERO_GOAL", "LIBERO_OBJECT",
    "LIBERO_SPATIAL", "Benchmark", "Task", "get_benchmark", "get_benchmark_dict", "get_libero_path",
    "grab_language_from_filename", "libero_suites", "libero_task_map", "print_benchmark",
    "register_benchmark", "task_maps", "task_orders",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """These tables depend on the fork that is served, so they are made when they are asked for."""
    if name == "libero_task_map":
        return backend().task_map()
    if name == "libero_suites":
        return list(backend().task_map())
    if name == "task_orders":
        return backend().task_orders()
    if name == "task_maps":  # kept, since scripts add suites of their own to it
        return globals().setdefault(
            name, {suite: _by_name(suite) for suite in backend().task_map()}
        )
    raise not_covered(f"{__name__}.{name}")


class Task(NamedTuple):
    name: str
    language: str
    problem: str
    problem_folder: str
    bddl_file: str
    init_states_file: str


def _by_name(suite: str) -> dict[str, Task]:
    return {task.name: task for task in map(Task._make, backend().tasks_of(suite, 0, False))}


def grab_language_from_filename(x: str) -> str:
    return backend().language_of(x.partition(".bddl")[0])


class Benchmark(Partial):
    _known_as = "Benchmark"
    name: str

    def __init__(self, task_order_index: int = 0) -> None:
        self.task_order_index = task_order_index
        self.task_embs: Any = None

    def _make_benchmark(self) -> None:
        listed = globals().get("task_maps", {})
        if self.name in listed and self.name not in backend().task_map():  # a script's own suite
            self.tasks = list(listed[self.name].values())
        else:
            tasks = backend().tasks_of(self.name, self.task_order_index, True)
            self.tasks = list(map(Task._make, tasks))
        self.n_tasks = len(self.tasks)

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
        """The official values. `set_init_state` is what corrects them."""
        task = self.get_task(i)
        return backend().init_states(task.problem_folder, task.name, task.init_states_file)

    def get_task_emb(self, i: int) -> Any:
        return self.task_embs[i]

    def set_task_embs(self, task_embs: Any) -> None:
        self.task_embs = task_embs


class _Served(Benchmark):
    def __init__(self, task_order_index: int = 0) -> None:
        super().__init__(task_order_index)
        self._make_benchmark()
        # vla-eval reads LIBERO-Plus's `task_classification.json` from beside this module.
        folder = backend().classification_folder() or __path__[0]
        globals()["__file__"] = str(Path(folder, "__init__.py"))


class _Benchmarks(Dict[str, Type[Benchmark]]):
    """LIBERO-PRO's suites have names of their own, so they are found even where not listed."""

    def __missing__(self, name: str) -> type[Benchmark]:
        backend().check_suite(name, list(self))
        return type(name.upper(), (_Served,), {"name": name})


BENCHMARK_MAPPING = _Benchmarks()


def register_benchmark(target_class: type[Benchmark]) -> type[Benchmark]:
    BENCHMARK_MAPPING[target_class.__name__.lower()] = target_class
    return target_class


@register_benchmark
class LIBERO_SPATIAL(_Served):
    name = "libero_spatial"


@register_benchmark
class LIBERO_OBJECT(_Served):
    name = "libero_object"


@register_benchmark
class LIBERO_GOAL(_Served):
    name = "libero_goal"


@register_benchmark
class LIBERO_90(_Served):
    name = "libero_90"


@register_benchmark
class LIBERO_10(_Served):
    name = "libero_10"


@register_benchmark
class LIBERO_100(_Served):
    name = "libero_100"


def get_benchmark_dict(help: bool = False) -> dict[str, type[Benchmark]]:
    benchmarks = BENCHMARK_MAPPING
    if others := backend().further_suites():
        benchmarks = _Benchmarks({**benchmarks, **{name: benchmarks[name] for name in others}})
    if help:
        print(*benchmarks, sep="\n")
    return benchmarks


def get_benchmark(benchmark_name: str) -> type[Benchmark]:
    return BENCHMARK_MAPPING[benchmark_name.lower()]


def print_benchmark() -> None:
    print(get_benchmark_dict())
