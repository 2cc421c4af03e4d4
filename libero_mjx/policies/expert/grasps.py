"""How each category can be held. Poses are the hand's: it approaches along z and closes along y."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from libero_mjx._jax.tables import Column
from libero_mjx.policies.expert.shapes import Shapes

X, Y, Z = np.eye(3)
WIDEST = 0.08
_PALM_CLEARANCE = 0.024
_TILT = np.radians(55)


class Grasp(NamedTuple):
    pos: Column
    quat: Column
    opening: Column  # between the fingers on the way in; 0 pushes or hooks with them shut
    cost: Column


# The height at which to pinch the wall.
_RIMS = {
    "akita_black_bowl": 0.036,
    "white_bowl": 0.022,
    "glazed_rim_porcelain_ramekin": 0.028,
    "plate": 0.008,
    "porcelain_mug": 0.088,
    "red_coffee_mug": 0.110,
    "white_yellow_mug": 0.084,
}
# Where a handle or neck is, and the axis across it.
_HANDLES = {
    "moka_pot": ((0.0, 0.062, 0.056), X),
    "chefmate_8_frypan": ((0.165, 0.0, 0.040), Y),
}


def _both_ways(
    pos: ArrayLike, approach: np.ndarray, closing: np.ndarray, opening: float, cost: float = 0.0
) -> list[Grasp]:
    def quat(y: np.ndarray) -> np.ndarray:
        axes = np.column_stack([np.cross(y, approach), y, approach])
        return Rotation.from_matrix(axes).as_quat(scalar_first=True)

    return [Grasp(np.array(pos), quat(sign * closing), opening, cost) for sign in (1, -1)]


def _around(count: int) -> list[np.ndarray]:
    return [np.array([np.cos(a), np.sin(a), 0]) for a in np.arange(count) * 2 * np.pi / count]


def _leaning(towards: np.ndarray, tilt: float = _TILT) -> np.ndarray:
    return np.sin(tilt) * towards - np.cos(tilt) * Z


def object_grasps(shapes: Shapes, name: str) -> list[Grasp]:
    """In the object's frame."""
    category = shapes.kind(name)
    if category in _RIMS:
        return _rim_grasps(shapes, name, _RIMS[category]) + _mug_handle(category)
    if category in _HANDLES:
        pos, across = _HANDLES[category]
        return _both_ways(pos, -Z, across, 0.05)
    if category == "wine_bottle":
        by_neck = (_both_ways(0.137 * Z, -Z, across, 0.04) for across in _around(8)[:4])
        by_body = (
            _both_ways(0.06 * Z, _leaning(side), np.cross(Z, side), WIDEST, 0.5)
            for side in _around(8)
        )
        return list(itertools.chain(*by_neck, *by_body))
    up = Rotation.from_quat(shapes.categories[name].upright, scalar_first=True).inv().apply(Z)
    return _box_grasps(*shapes.bounds(name), up)


def _rim_grasps(shapes: Shapes, name: str, height: float) -> list[Grasp]:
    ways = np.array(_around(12))

    def walls(centre: np.ndarray) -> np.ndarray:
        distances = np.array([shapes.ray(name, centre, way) for way in ways])
        return np.where(distances < 0.1, distances, np.median(distances))  # a ray can find a gap

    centre = height * Z + 2 * (walls(height * Z)[:, None] * ways).mean(0)
    radius = np.median(walls(centre))
    return [
        grasp
        for way in ways
        if 0.2 - shapes.ray(name, centre + 0.2 * way, -way) < radius + 0.02  # not at a handle
        for grasp in _both_ways(centre + (radius + 0.002) * way, -Z, way, 0.04)
    ]


def _mug_handle(category: str) -> list[Grasp]:
    """For reaching into a microwave."""
    if category != "white_yellow_mug":
        return []
    return _both_ways((-0.058, 0, 0.06), _leaning(X), Y, 0.05, 0.5)


def _box_grasps(low: np.ndarray, high: np.ndarray, up: np.ndarray) -> list[Grasp]:
    """Across each narrow side, from any face, so that what has fallen over can be picked up too."""
    centre, half, grasps = (low + high) / 2, (high - low) / 2, []
    for face, across, sign in itertools.product(range(3), range(3), (1, -1)):
        width, outward, closing = 2 * half[across], sign * np.eye(3)[face], np.eye(3)[across]
        if face == across or width > WIDEST - 0.01:
            continue
        pos = centre + outward * max(half[face] - _PALM_CLEARANCE, 0.001)
        opening = min(width + 0.035, WIDEST)
        grasps += _both_ways(pos, -outward, closing, opening, 10 * width)
        if outward @ up > 0.9 and width < 0.05:  # askew, where a neighbour is in the palm's way
            for angle in (-0.6, 0.6):
                askew = Rotation.from_rotvec(angle * outward).apply(closing)
                grasps += _both_ways(pos, -outward, askew, WIDEST, 1.5)
        if outward @ up > 0.9 and half[face] > 0.04:
            for side in np.cross(outward, closing) * [[1], [-1]]:
                approach = np.sin(_TILT) * side - np.cos(_TILT) * outward
                grasps += _both_ways(pos - 0.01 * outward, approach, closing, WIDEST, 1.0)
    return grasps


def handle_grasps(category: str, relation: str, height: float) -> list[Grasp]:
    """In the fixture's frame with its joints at zero. `height` is the moving part's middle."""
    if category == "flat_stove":
        return _both_ways((-0.003, 0, 0.034), -Z, Y, 0.06)
    if category == "microwave" and relation == "open":
        return _both_ways((0.066, -0.143, 0.160), -Z, X, 0.05)
    if category == "microwave":
        return [g for axis in (X, Y) for g in _both_ways((0.0, -0.135, 0.172), -Z, axis, 0.0)]
    if category in ("white_cabinet", "wooden_cabinet") and relation == "open":
        return _both_ways((-0.003, -0.097, height + 0.006), _leaning(Y, np.radians(48)), X, 0.0)
    if category in ("white_cabinet", "wooden_cabinet"):
        return [
            grasp
            for tilt in np.radians([25, 50])
            for grasp in _both_ways((0, -0.122, height + 0.002), _leaning(Y, tilt), X, 0.0)
        ]
    return []
