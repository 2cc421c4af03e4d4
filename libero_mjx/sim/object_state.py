"""robosuite's `object-state`, for one env or a batch, in NumPy or JAX."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_PART = np.array([[3, 2, 1, 0], [2, 3, 0, 1], [1, 0, 3, 2], [0, 1, 2, 3]])
_LEFT_SIGNS = np.array([[1, -1, 1, 1], [1, 1, -1, 1], [-1, 1, 1, 1], [-1, -1, -1, 1]])
_RIGHT_SIGNS = np.array([[1, -1, 1, -1], [1, 1, -1, -1], [-1, 1, 1, -1], [1, 1, 1, 1]])


def object_state(obs: Mapping[str, Any]) -> np.ndarray:
    """14 values for each object: its position and xyzw in the world, and then in the hand."""
    eef_pos, eef_quat, pos, quat = (
        obs[key] for key in ("eef_pos", "eef_quat", "object_pos", "object_quat")
    )
    xp = pos.__array_namespace__()
    # The products of an xyzw row with the hand's inverse on the left, and the hand on the right.
    parts = eef_quat[..., _PART]
    left, right = parts * _LEFT_SIGNS, parts * _RIGHT_SIGNS
    turned = quat @ left
    turned = xp.where(turned[..., 3:] < 0, -turned, turned).astype(np.float32)
    offsets = (pos - eef_pos[..., None, :]) @ (left @ right)[..., :3, :3]
    return xp.concatenate([pos, quat, offsets, turned], axis=-1)
