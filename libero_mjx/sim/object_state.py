"""robosuite's `object-state`, for one env or a batch. Pure NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_PART = np.array([[3, 2, 1, 0], [2, 3, 0, 1], [1, 0, 3, 2], [0, 1, 2, 3]])
_LEFT_SIGNS = np.array([[1, -1, 1, 1], [1, 1, -1, 1], [-1, 1, 1, 1], [-1, -1, -1, 1]])
_RIGHT_SIGNS = np.array([[1, -1, 1, -1], [1, 1, -1, -1], [-1, 1, 1, -1], [1, 1, 1, 1]])


def object_state(obs: Mapping[str, Any]) -> np.ndarray:
    """14 values for each object: its position and xyzw in the world, and then in the hand."""
    eef_pos, eef_quat, pos, quat = (
        np.array(obs[key], np.float64)
        for key in ("eef_pos", "eef_quat", "object_pos", "object_quat")
    )
    # The products of an xyzw row with the hand's inverse on the left, and the hand on the right.
    # SciPy's rotations would take a twentieth of a whole step.
    parts = eef_quat[..., _PART]
    left, right = parts * _LEFT_SIGNS, parts * _RIGHT_SIGNS
    turned = quat @ left
    turned = np.where(turned[..., 3:] < 0, -turned, turned).astype(np.float32)
    offsets = (pos - eef_pos[..., None, :]) @ (left @ right)[..., :3, :3]
    return np.concatenate([pos, quat, offsets, turned], axis=-1)
