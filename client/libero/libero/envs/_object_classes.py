"""Tells the simulator of the classes in `OBJECTS_DICT`. It cannot run them, so they are read."""

from __future__ import annotations

import math
from typing import Any, Callable, Iterable

import numpy as np

from libero.libero._errors import InvalidValueError
from libero.libero._host import backend
from libero.libero.envs.base_object import OBJECTS_DICT, StockObject

# Each predicate's method, and its key in `object_properties["articulation"]`.
_PREDICATES = {
    "open": ("is_open", "default_open_ranges"),
    "close": ("is_close", "default_close_ranges"),
    "turnon": ("turn_on", "default_turnon_ranges"),
    "turnoff": ("turn_off", "default_turnoff_ranges"),
}
_JOINT_VALUES = np.linspace(-7, 7, 14001)


def own_categories() -> set[str]:
    """Those that the script has added or replaced."""
    return {name for name, kind in OBJECTS_DICT.items() if _stock_name(kind) != name}


def send_classes(categories: Iterable[str]) -> None:
    for name in own_categories() & {category.lower() for category in categories}:
        if stock := _stock_name(OBJECTS_DICT[name]):
            backend().register_alias(name, stock)
        else:
            _send_object(name, OBJECTS_DICT[name](name=name))


def _stock_name(kind: Any) -> str | None:
    return kind.category_name if getattr(kind, "__base__", None) is StockObject else None


def _send_object(name: str, made: Any) -> None:
    if not hasattr(made, "file"):
        raise InvalidValueError(f"The class of {name} must be a MujocoXMLObject, with a file.")
    listed = getattr(made, "object_properties", {}).get("articulation", {})
    states, starts = {}, {}
    for predicate, (method, key) in _PREDICATES.items():
        if ends := hasattr(made, method) and _where_true(getattr(made, method)):
            states[predicate] = ends
        if len(listed.get(key, ())):
            starts[predicate] = float(min(listed[key])), float(max(listed[key]))
    backend().register_class(name, str(made.file), _turns(made), states, starts)


def _turns(made: Any) -> dict[str, tuple[float, float]]:
    rotation = (0, 2 * math.pi) if made.rotation is None else made.rotation
    by_axis = rotation if isinstance(rotation, dict) else {made.rotation_axis: rotation}
    return {axis: (float(np.min(x)), float(np.max(x))) for axis, x in by_axis.items()}


def _where_true(holds: Callable[[float], Any]) -> tuple[float, float] | None:
    """The interval of a joint's values, found by trying."""
    try:
        inside = np.flatnonzero([bool(holds(value)) for value in _JOINT_VALUES])
    except NotImplementedError:
        return None
    if not len(inside):
        return None
    if inside[-1] - inside[0] >= len(inside):
        raise InvalidValueError(f"{holds.__qualname__} must hold in one interval of the joint.")

    def edge(index: int, outward: int) -> float:
        if not 0 <= index + outward < len(_JOINT_VALUES):
            return outward * math.inf
        within, beyond = _JOINT_VALUES[[index, index + outward]]
        for _ in range(40):
            middle = (within + beyond) / 2
            within, beyond = (middle, beyond) if holds(middle) else (within, middle)
        return round(float(beyond), 12)

    return edge(inside[0], -1), edge(inside[-1], 1)
