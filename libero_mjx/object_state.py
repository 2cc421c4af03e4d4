"""robosuite's `object-state`, for one env or a batch. Pure NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation


def object_state(obs: Mapping[str, Any]) -> np.ndarray:
    """14 values for each object: its position and xyzw in the world, and then in the hand."""
    eef_pos, eef_quat, pos, quat = (
        np.array(obs[key], np.float64)
        for key in ("eef_pos", "eef_quat", "object_pos", "object_quat")
    )
    x, y, z, w = np.moveaxis(eef_quat, -1, 0)
    # Multiplies an xyzw row by the hand's inverse, on the left.
    into_hand = np.array([[w, -z, y, x], [z, w, -x, y], [-y, x, w, z], [-x, -y, -z, w]])
    turned = quat @ np.moveaxis(into_hand, (0, 1), (-2, -1))
    turned = np.where(turned[..., 3:] < 0, -turned, turned).astype(np.float32)
    hand = Rotation.from_quat(eef_quat.reshape(-1, 4)).as_matrix().reshape(*x.shape, 3, 3)
    return np.concatenate([pos, quat, (pos - eef_pos[..., None, :]) @ hand, turned], axis=-1)
