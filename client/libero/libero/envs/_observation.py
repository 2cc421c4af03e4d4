"""An observation whose pictures are drawn when they are first read."""

from __future__ import annotations

import functools
import sys
from collections import OrderedDict
from typing import Any, Callable, Sequence

import numpy as np

from libero.libero._errors import Sealed
from libero.libero.envs._keywords import View
from libero.libero.envs._simulation import Simulation
from libero.libero.envs._task import Task


class Observable(Sealed):
    """A picture's switches. RLinf turns them off where its workers would draw in vain."""

    _known_as = "observable"

    def __init__(self, view: View) -> None:
        self._view, self._enabled, self._active = view, True, True

    def set_enabled(self, enabled: bool) -> None:
        self._enabled = enabled

    def set_active(self, active: bool) -> None:
        self._active = active


class Pending(functools.partial):
    """Draws a picture of the state that the observation was made in."""


def _after_drawing(method: Callable[..., Any]) -> Any:
    def drawn_first(self: LazyObservation, *args: Any, **kwargs: Any) -> Any:
        for key in [key for key, value in dict.items(self) if type(value) is Pending]:
            self[key]
        return method(self, *args, **kwargs)

    return drawn_first


class LazyObservation(OrderedDict):
    """A picture costs tens of steps, and scripts skip many: while they wait, or at the wrist."""

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if isinstance(value, Pending):
            value = self[key] = value()
        return value

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401  (this is `get`)

    def pop(self, key: str, *default: Any) -> Any:
        self.get(key)
        return super().pop(key, *default)

    def __reduce__(self) -> tuple[Any, ...]:
        return OrderedDict, (list(self.items()),)

    def tree_flatten(self) -> tuple[list[Any], tuple[str, ...]]:
        return list(self.values()), tuple(self)

    @classmethod
    def tree_unflatten(cls, keys: tuple[str, ...], values: list[Any]) -> LazyObservation:
        return cls(zip(keys, values))

    # These read values without `__getitem__`.
    items = _after_drawing(OrderedDict.items)
    values = _after_drawing(OrderedDict.values)
    popitem = _after_drawing(OrderedDict.popitem)
    __eq__ = _after_drawing(OrderedDict.__eq__)
    __repr__ = _after_drawing(OrderedDict.__repr__)


def observe(
    simulation: Simulation, views: Sequence[View], with_objects: bool, is_corrupted: bool
) -> LazyObservation:
    """The keys are in upstream's order."""
    if "jax" in sys.modules:
        _register_with_jax()
    task, snapshot = simulation.task, simulation.snapshot
    facts, values = task.facts, snapshot.values.copy()
    obs = LazyObservation((key, values[facts.columns[key]]) for key in facts.robot_keys)
    edits = simulation.edits() if views else {}
    for view in views:
        obs[view.key] = Pending(_draw, task, snapshot.state, view, is_corrupted, edits)
    for key, columns in facts.object_columns.items() if with_objects else ():
        own = values[columns]
        obs[key] = own.astype(np.float32) if key.endswith("_eef_quat") else own
    obs["robot0_proprio-state"] = task.read(snapshot, "robot0_proprio-state")
    if with_objects:
        obs["object-state"] = task.read(snapshot, "object-state")
    return obs


def _draw(
    task: Task, state: bytes, view: View, is_corrupted: bool, edits: dict[str, np.ndarray]
) -> np.ndarray:
    picture = task.remote.draw(state, view.camera, view.size, view.kind, is_corrupted, edits)
    return np.atleast_3d(picture)


@functools.lru_cache(maxsize=None)
def _register_with_jax() -> None:
    """JAX would take a subclass of dict for a leaf."""
    sys.modules["jax"].tree_util.register_pytree_node_class(LazyObservation)
