"""Values that several of the kernel's tables hold."""

from typing import Any, NamedTuple

import mujoco
import numpy as np


class Spans(NamedTuple):
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def of(cls, owners: np.ndarray, count: int) -> "Spans":
        """For each of `count` owners, its rows in a table that is sorted by owner."""
        return cls(*(np.searchsorted(owners, np.arange(count), side) for side in ("left", "right")))


class Poses(NamedTuple):
    pos: np.ndarray  # (..., 3)
    rot: np.ndarray  # (..., 3, 3)

    def at(self, index: Any) -> "Poses":
        return Poses(self.pos[index], self.rot[index])

    def seen_from(self, frames: "Poses") -> "Poses":
        back = np.swapaxes(frames.rot, -1, -2)
        return Poses((back @ (self.pos - frames.pos)[..., None])[..., 0], back @ self.rot)


def softness(solref: np.ndarray, solimp: np.ndarray, timestep: float) -> dict[str, np.ndarray]:
    """The fields of `Softness`, as MuJoCo's modelling chapter derives them."""
    least, most, midpoint = np.clip(solimp[:, [0, 1, 3]].T, mujoco.mjMINIMP, mujoco.mjMAXIMP)
    is_direct = solref[:, 0] <= 0
    time_constant = np.maximum(solref[:, 0], 2 * timestep)
    period = np.maximum(time_constant * solref[:, 1], mujoco.mjMINVAL)
    is_flat = solimp[:, 2] <= mujoco.mjMINVAL
    return {
        "stiffness": np.where(is_direct, -solref[:, 0], period**-2) / most**2,
        "damping": np.where(is_direct, -solref[:, 1], 2 / time_constant) / most,
        "least_impedance": np.where(is_flat, (least + most) / 2, least),
        "most_impedance": np.where(is_flat, (least + most) / 2, most),
        "width": np.where(is_flat, 1, solimp[:, 2]),
        "midpoint": midpoint,
        "power": np.maximum(solimp[:, 4], 1),
    }
