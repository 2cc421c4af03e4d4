"""The `cpu` engine, which is the reference: MuJoCo's C engine, in one call a control step."""

import copy
import math
import threading
from collections.abc import Sequence

import jax
import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from libero_mjx._jax.tables import take
from libero_mjx.control.controller import Controller
from libero_mjx.faults import Fault
from libero_mjx.physics.engine import SKIPPED, Advanced, Physics
from libero_mjx.physics.fused.robot import drive_on_host, robot_tables
from libero_mjx.physics.fused.tables import Tables
from libero_mjx.physics.scaled_model import ScaledModel

_AT_ONCE = 64  # simulations of a scene
_WARNING = mujoco.mjtWarning
_FULL = [int(_WARNING.mjWARN_CONTACTFULL), int(_WARNING.mjWARN_CNSTRFULL)]
_BAD = [int(getattr(_WARNING, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC", "CTRL")]


class CpuEngine:
    def __init__(
        self, models: Sequence[mujoco.MjModel], controller: Controller, threads: int
    ) -> None:
        robot, substeps = robot_tables(controller), controller.settings.substeps
        self._scenes = [_Scene(model, robot, substeps, threads) for model in models]

    def advance(self, scene: jax.Array, physics: Physics, commands: jax.Array) -> Advanced:
        like = Advanced(physics, commands, fault=scene)
        return jax.pure_callback(self._advance_on_host, like, scene, physics, commands)

    @np.errstate(over="ignore", invalid="ignore")  # a simulation that blew up is a fault
    def _advance_on_host(self, scene: jax.Array, physics: Physics, commands: jax.Array) -> Advanced:
        scenes = np.asarray(scene)
        result = jax.tree.map(np.array, Advanced(physics, commands, fault=scene))
        result.physics.sleep[:] = result.fault[:] = 0
        for index in np.unique(scenes[scenes != SKIPPED]):
            envs = np.flatnonzero(scenes == index)
            for rows in np.array_split(envs, math.ceil(len(envs) / _AT_ONCE)):
                part = take(result, rows)
                self._scenes[index].advance(*part)
                for whole, moved in zip(*map(jax.tree.leaves, (result, part)), strict=True):
                    whole[rows] = moved
        return result


class _Scene:
    def __init__(self, model: mujoco.MjModel, robot: Tables, substeps: int, threads: int) -> None:
        self._model, self._robot, self._substeps = copy.copy(model), robot, substeps
        # A simulation that blows up must show as a fault, not come back as a fresh one.
        self._model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)
        self._scaled = ScaledModel(model)
        self._threads = min(threads, _AT_ONCE)
        self._batches: dict[bool, Batch] = {}  # by whether their physics is varied
        self._lock = threading.Lock()  # programs may run side by side

    def advance(self, physics: Physics, commands: np.ndarray, fault: np.ndarray) -> None:
        """One control step, in place, on NumPy arrays."""
        count = len(commands)
        with self._lock:
            batch = self._batch_for(physics)
            fields = batch.qpos[:count], batch.qvel[:count], batch.qacc_warmstart[:count]
            motion = list(
                zip(fields, (physics.qpos, physics.qvel, physics.warm_start), strict=True)
            )
            for field, values in motion:
                field[:] = values[:, : field.shape[1]]
            for _ in range(self._substeps):
                batch.ctrl[:count] = drive_on_host(self._robot, *fields[:2], commands)
                _substep(batch, fault)
            for field, values in motion:
                values[:, : field.shape[1]] = field

    def _batch_for(self, physics: Physics) -> Batch:
        """With the envs' masses, friction and fixtures."""
        count, model = len(physics.qpos), self._model
        is_varied = bool((physics.scales != 1).any())
        if is_varied not in self._batches:
            self._batches[is_varied] = Batch(model, _AT_ONCE, self._threads)
        batch = self._batches[is_varied]
        if is_varied:
            for name, values in self._scaled.fields(physics.scales.astype(np.float64)).items():
                if values.size:
                    batch.expand(name)[:count] = values
        if model.nmocap:
            batch.mocap_pos[:count] = physics.fixture_poses[:, : model.nmocap, :3]
            batch.mocap_quat[:count] = physics.fixture_poses[:, : model.nmocap, 3:]
        return batch


def _substep(batch: Batch, fault: np.ndarray) -> None:
    """Steps the simulations that have no fault, and notes new faults."""
    count, sound = len(fault), np.flatnonzero(fault == Fault.NONE)
    if not len(sound):
        return
    before = batch.warning[:count, :, 1].copy()
    try:
        batch.step(sound)
    except SimulationError as error:  # its arena is full
        fault[error.ids] = Fault.NO_ROOM_FOR_CONTACTS
    warned = batch.warning[:count, :, 1] > before
    fault[warned[:, _FULL].any(axis=1)] = Fault.NO_ROOM_FOR_CONTACTS
    fault[warned[:, _BAD].any(axis=1)] = Fault.NOT_FINITE
