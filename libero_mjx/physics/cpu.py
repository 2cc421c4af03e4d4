"""The `cpu` engine, which is the reference: MuJoCo's C engine, called at every substep."""

import copy
import math
import threading
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from libero_mjx._jax.tables import pad_to
from libero_mjx.control.controller import Command, Controller
from libero_mjx.faults import Fault
from libero_mjx.physics.engine import SKIPPED, SUBSTEPS, Advanced, Physics, robot_state
from libero_mjx.physics.scaled_model import ScaledModel

_AT_ONCE = 64  # simulations of a scene
_WARNING = mujoco.mjtWarning
_FULL = [int(_WARNING.mjWARN_CONTACTFULL), int(_WARNING.mjWARN_CNSTRFULL)]
_BAD = [int(getattr(_WARNING, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC", "CTRL")]


class CpuEngine:
    def __init__(
        self, models: Sequence[mujoco.MjModel], controller: Controller, threads: int
    ) -> None:
        self._scenes = [_Scene(model, threads) for model in models]
        self._controller = controller

    def advance(
        self, scene: jax.Array, physics: Physics, command: Command, absolute: bool
    ) -> Advanced:
        control = self._controller.substep_for(absolute)
        # What float32 leaves out of each value goes along, so that substeps lose nothing.
        rates = (pad_to(rate, physics.qpos.shape) for rate in (physics.qvel, physics.warm_start))
        motion = jnp.stack([physics.qpos, *rates])
        motion = jnp.stack([motion, jnp.zeros_like(motion)])

        def substep(
            _: jax.Array, carry: tuple[jax.Array, jax.Array, jax.Array]
        ) -> tuple[jax.Array, jax.Array, jax.Array]:
            motion, memory, fault = carry
            memory, ctrl = control(memory, robot_state(motion[0, 0], motion[0, 1]))
            running = jnp.where(fault == Fault.NONE, scene, SKIPPED)
            inputs = running, ctrl.T, motion, physics.scales, physics.fixture_poses
            motion, new_fault = jax.pure_callback(self._substep, (motion, fault), *inputs)
            return motion, memory, fault + new_fault

        carry = motion, command.pack(), jnp.zeros(len(scene), jnp.int32)
        motion, memory, fault = jax.lax.fori_loop(0, SUBSTEPS, substep, carry)
        qvel, warm_start = motion[0, 1:, :, : physics.qvel.shape[1]]
        moved = physics._replace(
            qpos=motion[0, 0], qvel=qvel, warm_start=warm_start, sleep=jnp.zeros_like(physics.sleep)
        )
        return Advanced(moved, Command.unpack(memory), fault)

    @np.errstate(over="ignore", invalid="ignore")  # a simulation that blew up is a fault
    def _substep(self, *inputs: jax.Array) -> tuple[np.ndarray, np.ndarray]:
        scenes, ctrl, parts, scales, fixture_poses = map(np.asarray, inputs)
        motion, fault = parts.sum(axis=0, dtype=np.float64), np.zeros(len(scenes), np.int32)
        for scene in np.unique(scenes[scenes != SKIPPED]):
            envs = np.flatnonzero(scenes == scene)
            for rows in np.array_split(envs, math.ceil(len(envs) / _AT_ONCE)):
                motion[:, rows], fault[rows] = self._scenes[scene].step(
                    motion[:, rows], ctrl[rows], scales[rows], fixture_poses[rows]
                )
        rounded = motion.astype(np.float32)
        return np.stack([rounded, motion - rounded], dtype=np.float32), fault


class _Scene:
    def __init__(self, model: mujoco.MjModel, threads: int) -> None:
        self._model = copy.copy(model)
        # A simulation that blows up must show as a fault, not come back as a fresh one.
        self._model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)
        self._scaled = ScaledModel(model)
        self._threads = min(threads, _AT_ONCE)
        self._batches: dict[bool, Batch] = {}  # by whether their physics is varied
        self._lock = threading.Lock()  # programs may run side by side

    def step(
        self, motion: np.ndarray, ctrl: np.ndarray, scales: np.ndarray, fixture_poses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One substep. `motion` is qpos, qvel and the warm start. Returns it, and the faults."""
        count, model, is_varied = len(ctrl), self._model, bool((scales != 1).any())
        with self._lock:
            if is_varied not in self._batches:
                self._batches[is_varied] = Batch(model, _AT_ONCE, self._threads)
            batch = self._batches[is_varied]
            if is_varied:
                for name, values in self._scaled.fields(scales.astype(np.float64)).items():
                    if values.size:
                        batch.expand(name)[:count] = values
            fields = batch.qpos[:count], batch.qvel[:count], batch.qacc_warmstart[:count]
            for field, values in zip(fields, motion, strict=True):
                field[:] = values[:, : field.shape[1]]
            batch.ctrl[:count] = ctrl
            if model.nmocap:
                batch.mocap_pos[:count] = fixture_poses[:, : model.nmocap, :3]
                batch.mocap_quat[:count] = fixture_poses[:, : model.nmocap, 3:]

            before, fault = batch.warning[:count, :, 1].copy(), np.zeros(count, np.int32)
            try:
                batch.step(np.arange(count))
            except SimulationError as error:  # its arena is full
                fault[error.ids] = Fault.NO_ROOM_FOR_CONTACTS
            warned = batch.warning[:count, :, 1] > before
            fault[warned[:, _FULL].any(axis=1)] = Fault.NO_ROOM_FOR_CONTACTS
            fault[warned[:, _BAD].any(axis=1)] = Fault.NOT_FINITE
            for field, values in zip(fields, motion, strict=True):
                values[:, : field.shape[1]] = field
        return motion, fault
