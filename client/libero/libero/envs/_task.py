"""A task in the simulator. Its envs' states stay here, so any simulator's process can step them."""

from __future__ import annotations

import weakref
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from libero.libero._host import backend, host
from libero.libero._script import OWN_ROOT
from libero.libero.envs._object_classes import own_categories, send_classes


class Snapshot(NamedTuple):
    state: bytes  # it begins with the values, and only the simulator reads the rest
    values: np.ndarray  # what a script can read, in the task's `columns`


class Task:
    """`remote` has the methods of `libero_mjx.adapters.upstream.task.UpstreamTask`."""

    def __init__(self, recipe: bytes) -> None:
        self._recipe = recipe
        self._opened: tuple[object, Any] = None, None
        self._answers: dict[tuple[str, ...], Any] = {}
        self.facts = SimpleNamespace(**self.remote.facts())

    def __reduce__(self) -> tuple[Any, ...]:
        return task_of, (self._recipe,)

    @property
    def remote(self) -> Any:
        """After a fork, or the end of the simulator's process, the task is opened again."""
        if self._opened[0] is not (current := host()):
            self._opened = current, current.open_task(self._recipe)
        return self._opened[1]

    def constant(self, method: str, *arguments: str) -> Any:
        """An answer that never changes. Callers must not change it either."""
        if (key := (method, *arguments)) not in self._answers:
            self._answers[key] = answer = getattr(self.remote, method)(*arguments)
            if isinstance(answer, np.ndarray):
                answer.flags.writeable = False
        return self._answers[key]

    def snapshot_of(self, state: bytes) -> Snapshot:
        return Snapshot(state, np.frombuffer(state, np.float32, self.facts.width).astype(float))

    def read(self, snapshot: Snapshot, name: str) -> np.ndarray:
        return snapshot.values[self.facts.columns[name]].copy()


_in_use: weakref.WeakValueDictionary[bytes, Task] = weakref.WeakValueDictionary()


def task_of(recipe: bytes) -> Task:
    task = _in_use[recipe] = _in_use.get(recipe) or Task(recipe)
    return task


def task_in(file: Path, controller: str, control_freq: float) -> Task:
    if own_categories():
        problem = backend().parse_problem(located(file))
        send_classes([*problem["objects"], *problem["fixtures"]])
    return task_of(backend().recipe_of(located(file), controller, control_freq))


def located(file: Path) -> str:
    """Scripts look for task files beside `libero.libero.__file__`, and ours are elsewhere."""
    if OWN_ROOT in (resolved := file.resolve()).parents:
        file = Path(backend().get_libero_path("benchmark_root"), resolved.relative_to(OWN_ROOT))
    return str(file)
