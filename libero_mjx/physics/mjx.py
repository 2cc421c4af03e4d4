"""The `mjx` engine: MJX-Warp. The full `mjx.Data` exists only within one control step."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx
from mujoco.mjx.third_party.mujoco_warp import DeterminismType, OverflowType
from mujoco.mjx.warp.types import GraphMode

from libero_mjx._jax.batching import select
from libero_mjx._jax.groups import by_scene
from libero_mjx._jax.tables import pad_to
from libero_mjx._warp.quiet import quieten_warp
from libero_mjx.control.controller import Command, Controller, Substep
from libero_mjx.faults import Fault
from libero_mjx.physics.buffers import Buffers, buffers_for
from libero_mjx.physics.engine import SUBSTEPS, Advanced, Physics, is_sound, robot_state
from libero_mjx.physics.scaled_model import ScaledModel
from libero_mjx.scene import panda

# A solver that stops at its iteration limit is no fault, on the C engine either.
_FULL = int(
    OverflowType.NEFC
    | OverflowType.NJMAX_NNZ
    | OverflowType.BROADPHASE
    | OverflowType.NARROWPHASE
    | OverflowType.CCD
)


def put_model(
    model: mujoco.MjModel, deterministic: bool = False, graph_mode: str = "warp"
) -> mjx.Model:
    quieten_warp()
    mode = GraphMode[graph_mode.upper()]
    if jax.devices()[0].platform == "cpu":
        mode = GraphMode.JAX  # the only one that Warp accepts there
    return mjx.put_model(model, impl="warp", graph_mode=mode).tree_replace(
        {
            # Overflows show as `fault`. Printing them would stall the GPU.
            "opt._impl.warn_overflow": 0,
            "opt._impl.deterministic": int(
                DeterminismType.ALL if deterministic else DeterminismType.NONE
            ),
        }
    )


class WarpScene:
    def __init__(
        self, model: mujoco.MjModel, max_contacts: int | None, deterministic: bool, graph_mode: str
    ) -> None:
        self._mj_model = model
        self._max_contacts = max_contacts
        # As NumPy arrays, which unlike MJX's own are not tied to the first device.
        self._model = jax.device_get(put_model(model, deterministic, graph_mode))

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

    def advance(
        self, active: jax.Array, physics: Physics, memory: jax.Array, control: Substep
    ) -> tuple[Physics, jax.Array, jax.Array]:
        nq, nv, count = self._mj_model.nq, self._mj_model.nv, len(active)
        fixtures = select(
            active, physics.fixture_poses[:, : self._mj_model.nmocap], self._parked_fixtures[None]
        )
        blank = self._blank_data(buffers_for(self._mj_model, count, self._max_contacts))
        data = jax.vmap(
            lambda qpos, qvel, warm_start, fixtures: blank.replace(
                qpos=qpos[:nq],
                qvel=qvel[:nv],
                qacc_warmstart=warm_start[:nv],
                mocap_pos=fixtures[:, :3],
                mocap_quat=fixtures[:, 3:],
            )
        )(physics.qpos, physics.qvel, physics.warm_start, fixtures)
        varied = self._varied_fields(physics.scales)

        def step(fields: dict[str, jax.Array], data: mjx.Data) -> mjx.Data:
            return mjx.step(self._model.tree_replace(fields), data)

        def substep(_: jax.Array, carry: Any) -> Any:
            data, memory, fault = carry
            memory, ctrl = control(memory, robot_state(data.qpos, data.qvel))
            # A world of NaNs could pass every collision filter, and fill the pool that all share.
            live = {
                "qpos": data.qpos,
                "qvel": data.qvel,
                "qacc_warmstart": data.qacc_warmstart,
                "ctrl": ctrl.T,
            }
            parked = dict.fromkeys(live, 0.0) | {"qpos": self._parked_qpos[None]}
            data = data.replace(**select(active & (fault == Fault.NONE), live, parked))
            data = jax.vmap(step)(varied, data)
            overflow = data._impl.overflow
            # Where forces overflow, the solver gives up and returns its first guess.
            blew_up = (overflow & int(OverflowType.BADQACC) != 0) | ~is_sound(
                data.qvel, data.qacc_smooth
            )
            # Lost contacts can blow a simulation up, so lack of room comes first.
            causes = [fault, Fault.NO_ROOM_FOR_CONTACTS.value, Fault.NOT_FINITE.value]
            fault = jnp.select([fault != Fault.NONE, overflow & _FULL != 0, blew_up], causes)
            return data, memory, fault

        carry = data, memory.T, jnp.zeros(count, jnp.int32)
        data, memory, fault = jax.lax.fori_loop(0, SUBSTEPS, substep, carry)
        moved = physics._replace(
            qpos=pad_to(data.qpos, physics.qpos.shape),
            qvel=pad_to(data.qvel, physics.qvel.shape),
            warm_start=pad_to(data.qacc_warmstart, physics.qvel.shape),
            sleep=jnp.zeros_like(physics.sleep),
        )
        return moved, memory.T, fault

    def _varied_fields(self, scales: jax.Array) -> dict[str, jax.Array]:
        fields = ScaledModel(self._mj_model).fields(scales)
        del fields["dof_M0"]  # only the C engine has this shortcut
        return {name: values for name, values in fields.items() if values.size}

    def _blank_data(self, buffers: Buffers) -> mjx.Data:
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


class MjxEngine:
    def __init__(
        self, scenes: Sequence[WarpScene], controller: Controller, scene_of_task: np.ndarray
    ) -> None:
        self._scenes = scenes
        self._controller = controller
        self._scene_of_task = scene_of_task

    def advance(
        self, scene: jax.Array, physics: Physics, command: Command, absolute: bool
    ) -> Advanced:
        control = self._controller.substep_for(absolute)

        def advance_in(warp_scene: WarpScene) -> Any:
            return lambda active, inputs: warp_scene.advance(active, inputs[0], inputs[1], control)

        functions, inputs = list(map(advance_in, self._scenes)), (physics, command.pack().T)
        unchanged = *inputs, jnp.zeros(len(scene), jnp.int32)
        moved, memory, fault = by_scene(functions, self._scene_of_task, scene, inputs, unchanged)
        return Advanced(moved, Command.unpack(memory.T), fault)
