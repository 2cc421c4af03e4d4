"""One control step of a batch. The full `mjx.Data` exists only within it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from libero_mjx._jax.groups import by_scene
from libero_mjx._jax.tables import pad_to
from libero_mjx.control.controller import Controller
from libero_mjx.faults import Fault
from libero_mjx.physics.engine import Advanced, Physics
from libero_mjx.physics.fused.robot import robot_tables
from libero_mjx.physics.fused.tables import Tables
from libero_mjx.physics.mjx.buffers import buffers_for
from libero_mjx.physics.mjx.kernel import jax_call
from libero_mjx.physics.mjx.model import put_model, with_sleep, without_mocap
from libero_mjx.physics.scaled_model import ScaledModel
from libero_mjx.scene import panda

# Values of MuJoCo's `tree_asleep`, which counts up to -1 while a tree is calm.
_WIDE_AWAKE, _ABOUT_TO_SLEEP = -1 - mujoco.mjMINAWAKE, -1


class MjxSettings(NamedTuple):
    max_contacts: int | None
    sleep: bool
    deterministic: bool
    graph_mode: str


class MjxEngine:
    def __init__(
        self,
        models: Sequence[mujoco.MjModel],
        controller: Controller,
        settings: MjxSettings,
        shares: Sequence[float],
    ) -> None:
        """`shares` says what part of a batch each scene is expected to have."""
        robot, substeps = robot_tables(controller), controller.settings.substeps
        self.scenes = [WarpScene(model, robot, substeps, settings) for model in models]
        self._shares = shares

    def advance(self, scene: jax.Array, physics: Physics, commands: jax.Array) -> Advanced:
        start = Advanced(physics, commands, fault=jnp.zeros_like(scene))
        functions = [warp_scene.advance for warp_scene in self.scenes]
        return by_scene(functions, self._shares, scene, start, start)


class _Loop(NamedTuple):
    data: mjx.Data
    commands: jax.Array
    fault: jax.Array


class WarpScene:
    def __init__(
        self, model: mujoco.MjModel, robot: Tables, substeps: int, settings: MjxSettings
    ) -> None:
        self._mj_model, self._robot = with_sleep(model) if settings.sleep else model, robot
        self._max_contacts, self._substeps = settings.max_contacts, substeps
        self._fixture_bodies = np.flatnonzero(model.body_mocapid >= 0)
        # As NumPy arrays, which unlike MJX's own are not tied to the first device.
        placed = put_model(self._mj_model, settings.deterministic, settings.graph_mode)
        self._model = jax.device_get(without_mocap(placed))

        # Where skipped and faulted envs wait: far apart, so that they take nothing of the pool.
        self._parked_qpos = np.array(model.qpos0, np.float32)
        self._parked_qpos[panda.ARM] = panda.HOME
        for index, address in enumerate(
            model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        ):
            self._parked_qpos[address : address + 3] = 2 * index, 0, 10
        self._parked_fixtures = np.array(
            [[2 * i, 0, 20, 1, 0, 0, 0] for i in range(model.nmocap)], np.float32
        ).reshape(-1, 7)

    def advance(self, active: jax.Array, start: Advanced) -> Advanced:
        physics = start.physics
        # Or else XLA would fill some thirty constant arrays anew at each substep.
        model, fields, data = jax.lax.optimization_barrier(
            (self._model, self._fields_of(active, physics), self._data_of(physics))
        )

        def substep(_: jax.Array, loop: _Loop) -> _Loop:
            loop = self._between_substeps(loop)
            return loop._replace(data=self._substep(model, fields, loop.data))

        # An env that has a fault is parked, and so is a skipped one.
        fault = jnp.where(active, start.fault, Fault.UNKNOWN.value)
        loop = jax.lax.fori_loop(0, self._substeps, substep, _Loop(data, start.commands, fault))
        data, _, fault = self._between_substeps(loop)  # for the last substep's fault
        moved = physics._replace(
            qpos=pad_to(data.qpos, physics.qpos.shape),
            qvel=pad_to(data.qvel, physics.qvel.shape),
            warm_start=pad_to(data.qacc_warmstart, physics.qvel.shape),
            sleep=pad_to(jnp.maximum(data._impl.tree_asleep + 1, 0), physics.sleep.shape),
        )
        return Advanced(moved, loop.commands, fault)

    def _substep(self, model: mjx.Model, fields: dict[str, jax.Array], data: mjx.Data) -> mjx.Data:
        return jax.vmap(lambda own, data: mjx.step(model.tree_replace(own), data))(fields, data)

    def _between_substeps(self, loop: _Loop) -> _Loop:
        data, count = loop.data, len(loop.fault)
        fault, commands, qpos, qvel, warm_start, ctrl, _ = jax_call()(
            self._robot.words,
            self._parked_qpos,
            data._impl.overflow,
            data.qacc_smooth,
            loop.fault,
            loop.commands,
            data.qpos,
            data.qvel,
            data.qacc_warmstart,
            data.ctrl,
            launch_dims=count,
            output_dims={"scratch": (count, self._robot.scratch_bytes // 4)},
        )
        data = data.replace(qpos=qpos, qvel=qvel, qacc_warmstart=warm_start, ctrl=ctrl)
        return _Loop(data, commands, fault)

    def _data_of(self, physics: Physics) -> mjx.Data:
        """Everything is awake in the first substep, since Warp places nothing that sleeps.

        What slept before goes back to sleep after that substep, if it is still at rest.
        """
        model, blank = self._mj_model, self._blank_data(len(physics.qpos))

        def of_env(env: Physics) -> mjx.Data:
            asleep = jnp.where(env.sleep[: model.ntree] > 0, _ABOUT_TO_SLEEP, _WIDE_AWAKE)
            return blank.tree_replace(
                {
                    "qpos": env.qpos[: model.nq],
                    "qvel": env.qvel[: model.nv],
                    "qacc_warmstart": env.warm_start[: model.nv],
                    "_impl.tree_asleep": asleep.astype(jnp.int32),
                }
            )

        return jax.vmap(of_env)(physics)

    def _fields_of(self, active: jax.Array, physics: Physics) -> dict[str, jax.Array]:
        """The fields of the model that differ between envs."""
        fields = ScaledModel(self._mj_model).fields(physics.scales)
        del fields["dof_M0"]  # only the C engine has this shortcut
        bodies = self._fixture_bodies
        placed = physics.fixture_poses[:, : len(bodies)]
        poses = jnp.where(active[:, None, None], placed, self._parked_fixtures)
        for name, values in {"body_pos": poses[..., :3], "body_quat": poses[..., 3:]}.items():
            tiled = jnp.tile(getattr(self._model, name), (len(active), 1, 1))
            fields[name] = tiled.at[:, bodies].set(values)
        return {name: values for name, values in fields.items() if values.size}

    def _blank_data(self, count: int) -> mjx.Data:
        buffers = buffers_for(self._mj_model, count, self._max_contacts)
        with jax.ensure_compile_time_eval():
            data = jax.device_get(
                mjx.make_data(
                    self._mj_model,
                    impl="warp",
                    naconmax=buffers.contacts,
                    naccdmax=buffers.mesh_pairs,
                    njmax=buffers.rows_per_env,
                )
            )

        def traced(array: np.ndarray) -> Any:
            # The contact pool would otherwise be compiled in: hundreds of megabytes of constants.
            if array.size > 1 and (array == array.flat[0]).all():
                return jnp.full(array.shape, array.flat[0])
            return array

        return jax.tree.map(traced, data)
