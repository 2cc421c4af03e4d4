"""Runs the kernel of `fused` without JAX, and reads what each of its stages left in memory."""

import mujoco
import numpy as np
import numpy.typing as npt
import warp as wp

from libero_mjx._warp.packing import array_fields
from libero_mjx.control.controller import (
    ACTION_SIZE,
    CLOSING,
    JOINT_MEMORY,
    TARGET_POS,
    TARGET_ROT,
    Controller,
    Gains,
)
from libero_mjx.physics.fused.data import Data
from libero_mjx.physics.fused.kernel import TICKETS, control_step
from libero_mjx.physics.fused.model import Model
from libero_mjx.physics.fused.tables import build_tables


class Probe:
    """One env of a scene that is not softened. Nothing sleeps. `model` can be edited."""

    def __init__(self, model: mujoco.MjModel, substeps: int = 1) -> None:
        self.controller = Controller(model, Gains())
        self._tables = tables = build_tables(
            [model], self.controller, max_contacts=1000, sleep=False, substeps=substeps
        )
        self._words = wp.array(tables.words, dtype=int, device="cpu", copy=False)
        self._scratch = wp.zeros((1, tables.scratch_bytes // 4), dtype=int, device="cpu")
        directory = tables.words.reshape(-1, 2)
        self.model = _arrays(Model, tables.words, directory)
        self.data = _arrays(Data, self._scratch.numpy(), directory[len(self.model) :])

    def run(self, action: npt.ArrayLike = 0, **fields: npt.ArrayLike) -> dict[str, np.ndarray]:
        """Takes and gives fields of the kernel's `Env`."""
        columns = self._tables.env_fields
        row = np.zeros(max(where.stop for where in columns.values()), np.float32)
        command = np.zeros(JOINT_MEMORY)
        command[[*range(ACTION_SIZE - 1), CLOSING]] = action
        command[TARGET_ROT:TARGET_POS] = self.controller.home_rots.ravel()
        defaults: dict[str, npt.ArrayLike] = {"scales": 1, "command": command}
        for name, values in (defaults | fields).items():
            row[columns[name]] = np.ravel(values)
        rows = wp.array(row[None], dtype=float, device="cpu")
        self._scratch.zero_()
        tickets = wp.zeros(TICKETS, dtype=int, device="cpu")
        wp.launch(
            control_step, 1, [self._words, rows, tickets, self._scratch], device="cpu", block_dim=1
        )
        return {name: rows.numpy()[0, where] for name, where in columns.items()}

    def contacts(self) -> np.ndarray:
        """Rows of two geoms' ids, a distance, a position and a normal. It needs one substep."""
        found = self.data["contacts"][self.data["contacts"]["normal"].any(axis=1)]
        ids = self.model["geoms"]["id"]
        geoms = ids[found["large_geom"]], ids[found["small_geom"]]
        return np.column_stack([*geoms, found["distance"], found["pos"], found["normal"]])


def _arrays(struct: object, block: np.ndarray, directory: np.ndarray) -> dict[str, np.ndarray]:
    return {
        name: np.frombuffer(block, dtype, length, offset)
        for (name, dtype), (offset, length) in zip(
            array_fields(struct).items(), directory, strict=False
        )
    }
