"""The camera poses and the home poses of LIBERO-Plus."""

import functools
import math

import numpy as np
from scipy.spatial.transform import Rotation

from libero_mjx.bddl.perturbation import Vector
from libero_mjx.perturbations.plus_names import ROBOT_STARTS
from libero_mjx.scene import panda
from libero_mjx.scene.arenas import CameraPose

_PIVOT = np.array([0, 0, 0.8])  # in every arena, even where the objects are on the floor


@functools.lru_cache(maxsize=4096)
def orbited(stock: CameraPose, around: int, up: int, percent: int, pan: int, tilt: int) -> Vector:
    """Position and wxyz. Angles are in degrees, about the world's axes."""
    pos, quat = map(np.array, stock)

    def turn(axis: str, degrees: int, with_position: bool) -> None:
        rotation = Rotation.from_euler(axis, degrees, degrees=True)
        turned = rotation * Rotation.from_quat(quat, scalar_first=True)
        quat[:] = _rounded(turned.as_quat(scalar_first=True))
        if with_position:
            pos[:] = _rounded(_PIVOT + rotation.apply(pos - _PIVOT))

    if up:
        turn("y", -up, with_position=True)
    turn("z", around, with_position=True)
    pos[:] = _rounded(_PIVOT + (pos - _PIVOT) * (percent / 100))
    if pan:
        turn("z", pan, with_position=False)
    if tilt:
        turn("y", -tilt, with_position=False)
    return tuple(np.hstack([pos, quat / np.linalg.norm(quat)]).tolist())


def _rounded(values: np.ndarray) -> list[float]:
    """As Plus does after each move. Scaling makes ties, which NumPy's `round` breaks otherwise."""
    return [round(value, 4) for value in values.tolist()]


def home_pose(robot_start: int) -> Vector:
    """Each hundred of them lies 0.1 rad further from the stock pose."""
    direction = _directions()[robot_start - 1]
    radius = 0.1 * math.ceil(robot_start / 100)
    return tuple((panda.HOME + radius * direction / np.linalg.norm(direction)).tolist())


@functools.cache
def _directions() -> np.ndarray:
    return np.random.RandomState(42).randn(ROBOT_STARTS, len(panda.HOME))
