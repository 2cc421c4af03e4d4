"""A script's own class of objects, as a category. The client has read its attributes."""

import dataclasses
import math
import warnings
from collections.abc import Mapping
from pathlib import Path

from scipy.spatial.transform import Rotation

from libero_mjx.errors import InvalidValueError
from libero_mjx.scene.categories import CATEGORIES, Category, Interval
from libero_mjx.scene.object_files import read_category
from libero_mjx.scene.objects import registered, restore


def register_class(
    name: str,
    file: str,
    turns: Mapping[str, Interval],
    states: Mapping[str, Interval],
    starts: Mapping[str, Interval],
) -> None:
    """`turns` has a range of angles for each axis, in the order that they are applied."""
    category = read_category(Path(file).absolute(), *_start_turn(name, turns), {})
    _register(name, dataclasses.replace(category, joint_states=states, joint_starts=starts))


def register_alias(name: str, stock: str) -> None:
    _register(name, CATEGORIES[stock])


def _register(name: str, category: Category) -> None:
    if name in CATEGORIES:
        raise InvalidValueError(
            f"Another class for the stock category {name} is not covered. Give yours a new name."
        )
    restore(registered() | {name: category})


def _start_turn(name: str, turns: Mapping[str, Interval]) -> tuple[tuple[float, ...], Interval]:
    """Upstream builds xyzw and stores it as wxyz, so that a turn about x becomes a yaw."""
    if list(turns) == ["x"]:
        return (1.0, 0.0, 0.0, 0.0), (math.pi - max(turns["x"]), math.pi - min(turns["x"]))
    if any(low != high for low, high in turns.values()):
        warnings.warn(f"{name} starts at the middle of its range of `rotation`.", stacklevel=1)
    turn = Rotation.identity()
    for axis, ends in turns.items():
        turn = Rotation.from_euler(axis, sum(ends) / 2) * turn
    return tuple(turn.as_quat().tolist()), (0.0, 0.0)
