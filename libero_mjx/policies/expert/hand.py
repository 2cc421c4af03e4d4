"""The gripper's shape. From the grip site, it approaches along z and closes along y."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from libero_mjx._jax.tables import Column
from libero_mjx.policies.expert.volume import Volume

X, Y, Z = np.eye(3)
WIDEST = 0.08
APPROACH = 0.07  # the last stretch to a grasp, which is straight

# As boxes: the fingers when shut, the palm's front and back, and the wrist.
CENTRES = np.array(
    [[0, -0.009, -0.014], [0, 0.009, -0.014], [0, 0, -0.052], [0, 0, -0.097], [0, 0, -0.19]], "f4"
)
HALF_SIZES = np.array(
    [*[[0.009, 0.009, 0.02]] * 2, [0.019, 0.1, 0.021], [0.03, 0.102, 0.026], [0.045, 0.045, 0.07]],
    "f4",
)
SPREAD = np.array([-Y / 2, Y / 2, 0 * Y, 0 * Y, 0 * Y], "f4")  # each one's move, by the opening


class Grasps(NamedTuple):
    """Poses of the hand, in rows."""

    pos: Column
    quat: Column
    opening: Column  # between the fingers on the way in; 0 pushes or drags with them shut
    cost: Column
    drags: Column  # it presses down on the part, and holds by friction alone


def frames(approach: np.ndarray, closing: np.ndarray) -> np.ndarray:
    """Rotation matrices."""
    approach, closing = np.broadcast_arrays(approach, closing)
    return np.stack([np.cross(closing, approach), closing, approach], axis=-1)


def grasps_at(
    pos: np.ndarray, frame: np.ndarray, opening: np.ndarray, cost: np.ndarray, drags: bool = False
) -> Grasps:
    quat = Rotation.from_matrix(frame).as_quat(scalar_first=True)
    return Grasps(pos, np.tile(quat, (len(pos), 1)), opening, cost, np.full(len(pos), drags))


def has_room(
    volumes: Sequence[Volume | None], pos: np.ndarray, frame: np.ndarray, opening: np.ndarray
) -> np.ndarray:
    """For each of these places of one orientation, whether the hand can come in to it."""
    free = np.ones(len(pos), bool)
    for volume, (points, spread) in itertools.product(
        filter(None, volumes), zip(_SAMPLES, SPREAD, strict=False)
    ):
        centres = pos[free] + opening[free, None] * (frame @ spread)
        free[free] = ~volume.holds((centres[:, None] + points @ frame.T).astype("f4")).any(axis=1)
    return free


_GIVE = 0.004  # the hand stops where it meets something, and a grasp may be that much shallower


def _samples(centre: np.ndarray, half: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Of a box, and of a part of the way that it has come."""
    low, high = centre - half - 0.03 * Z, centre + half - _GIVE * Z
    axes = [
        np.linspace(first, last, int(n))
        for first, last, n in zip(low, high, (high - low) / spacing + 2, strict=True)
    ]
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    # Out of line, or a thin wall could lie between two layers of them.
    stagger = np.arange(len(points))[:, None] * [0.755, 0.570, 0.414] % 1 - 0.5
    return (points + stagger * spacing).clip(low, high)


_SPACINGS = [[0.008, 0.006, 0.008]] * 2 + [[0.015, 0.008, 0.015], [0.04, 0.03, 0.04]]
_SAMPLES = list(map(_samples, CENTRES, HALF_SIZES, np.array(_SPACINGS)))
