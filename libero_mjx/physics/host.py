"""The host's side of the `cpu` engine: one control step of one scene, on NumPy arrays."""

import copy
from typing import Any

import mujoco
import numpy as np

from libero_mjx.physics.engine import Physics
from libero_mjx.physics.mjbatch import Batch
from libero_mjx.physics.variation import Variation
from libero_mjx.scene import panda

# In m/s. MuJoCo's default is ten times this, and would stop objects that upstream lets creep.
SLEEP_TOLERANCE = 1e-4
_AWAKE = -(1 + mujoco.mjMINAWAKE)
_SLEEP = int(mujoco.mjtEnableBit.mjENBL_SLEEP)
_NO_CONSTRAINTS = int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
_FAULTS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_{name}"))
    for name in ("CONTACTFULL", "CNSTRFULL", "BADQPOS", "BADQVEL", "BADQACC", "BADCTRL")
]


class HostScene:
    """A scene as the C engine runs it."""

    def __init__(self, model: mujoco.MjModel, sleep: bool) -> None:
        self.sleep = sleep
        self.model = model = copy.copy(model)
        # Nothing sleeps on a mocap body, so fixtures become fixed ones, placed through the model.
        self.fixture_bodies = np.flatnonzero(model.body_mocapid >= 0)
        model.body_mocapid[:] = -1
        model.body_weldid[np.isin(model.body_weldid, self.fixture_bodies)] = 0
        # A simulation that blows up must show as a fault, not come back as a fresh one.
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)
        model.opt.sleep_tolerance = SLEEP_TOLERANCE
        self.variation = Variation(model)


class Run:
    """Simulations that are loaded, stepped and read back. Nothing of one load reaches the next."""

    def __init__(self, scene: HostScene, size: int, threads: int) -> None:
        self._scene = scene
        self._batch = batch = Batch(scene.model, size, threads)
        self.size = size
        self._body_pos = batch.expand("body_pos", np.float64).reshape(size, -1, 3)
        self._body_quat = batch.expand("body_quat", np.float64).reshape(size, -1, 4)
        self._enabled = batch.expand("opt.enableflags", np.intc)
        self._disabled = batch.expand("opt.disableflags", np.intc)
        self._is_varied = False

    def load(self, physics: Physics, rows: Any) -> None:
        """Takes the given rows of `physics`; later calls read and write the same rows."""
        batch, model, fixtures = self._batch, self._scene.model, self._scene.fixture_bodies
        self._rows = rows
        self._count = count = len(physics.qpos[rows])
        self._failed = np.zeros(count, bool)

        self._enabled[:] = 0
        batch.reset(count)
        batch.qpos[:count] = physics.qpos[rows, : model.nq]
        batch.qvel[:count] = physics.qvel[rows, : model.nv]
        batch.warm_start[:count] = physics.warm_start[rows, : model.nv]
        poses = np.asarray(physics.fixture_poses[rows, : len(fixtures)], np.float64)
        self._body_pos[:count, fixtures] = poses[..., :3]
        self._body_quat[:count, fixtures] = poses[..., 3:] / np.linalg.norm(
            poses[..., 3:], axis=-1, keepdims=True
        )
        self._vary(np.asarray(physics.scales[rows], np.float64))
        if not self._scene.sleep:
            return

        # The engine never updates what sleeps or stands still, so work that out once, awake.
        self._disabled |= _NO_CONSTRAINTS
        batch.forward(count, mujoco.mjtStage.mjSTAGE_POS)
        self._disabled &= ~_NO_CONSTRAINTS
        self._enabled[:] = _SLEEP
        sleep = np.asarray(physics.sleep[rows, : model.ntree])
        for target, trees in zip(
            batch.tree_asleep, np.where(sleep > 0, sleep - 1, _AWAKE), strict=False
        ):
            target[:] = trees
        batch.update_sleep(count)

    def _vary(self, scales: np.ndarray) -> None:
        self._is_varied |= bool(scales.size)
        if self._is_varied:  # once it is, a plain state must put the file's values back
            scales = scales if scales.size else np.ones((len(scales), self._scene.model.nbody))
            for name, values in self._scene.variation.fields(scales).items():
                if values.size:
                    field = self._batch.expand(name, np.float64)
                    field[: len(values)] = values.reshape(len(values), -1)

    def step(self, ctrl: np.ndarray, robot: np.ndarray) -> None:
        """One substep. Both arrays have envs last; `robot` gets 9 positions and 7 velocities."""
        batch, count, rows = self._batch, self._count, self._rows
        batch.ctrl[:count] = ctrl[:, rows].T
        if batch.step(count):
            self._failed |= batch.status[:count] != 0
        robot[panda.ROBOT, rows] = batch.qpos[:count, panda.ROBOT].T
        robot[panda.ROBOT.stop :, rows] = batch.qvel[:count, panda.ARM].T

    def store(self, physics: Any, fault: np.ndarray) -> None:
        batch, model, count, rows = self._batch, self._scene.model, self._count, self._rows
        physics.qpos[rows, : model.nq] = batch.qpos[:count]
        physics.qvel[rows, : model.nv] = batch.qvel[:count]
        physics.warm_start[rows, : model.nv] = batch.warm_start[:count]
        physics.sleep[rows, : model.ntree] = np.maximum(np.array(batch.tree_asleep[:count]) + 1, 0)
        fault[rows] = self._failed | batch.warning_counts[:count, _FAULTS].any(axis=1)
