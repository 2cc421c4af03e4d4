"""Where the joints were some substeps ago, which is when upstream reads its sensors."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.batching import for_each_env, over_envs
from libero_mjx._jax.tables import Column, row, stack_padded
from libero_mjx.control.settings import TIMESTEP
from libero_mjx.scene.rotations import length, multiply
from libero_mjx.scene.scenes import Scenes
from libero_mjx.state import State

# After `set_init_state`, robosuite samples one substep before a step's end. MuJoCo has then not
# yet updated the bodies' poses, so those and the pictures are another substep older.
JOINTS_DELAY, POSES_DELAY = 1, 2


class _Joints(NamedTuple):
    dof: Column  # for each entry of `qpos`
    is_linear: Column  # whether that entry changes at the speed of its dof
    quat_addresses: Column  # of each free joint; 0 is padding, since it is the robot's
    spin_addresses: Column


class Rewinding:
    """Undoes Euler's method, which moves by the new velocity in each substep."""

    def __init__(
        self, scenes: Scenes, pinned: Callable[[State, jax.Array], jax.Array] | None
    ) -> None:
        """`pinned` puts back what a task holds in place, whatever its velocity."""
        self._pinned = pinned
        joints = stack_padded(list(map(_joints_of, scenes.models)))
        self._scene_of_task = scenes.of_task
        self._rewound = jax.jit(over_envs(for_each_env(functools.partial(_rewound, joints))))

    def qpos(self, state: State, substeps: int) -> jax.Array:
        """Of one env. One that has taken no step has no past, and upstream reads it as it is."""
        # The solver's warm start is the last acceleration, but is stale for what has been stopped.
        last_change = jnp.where(state.qvel == 0, 0, TIMESTEP * state.warm_start)
        velocities = sum(state.qvel - earlier * last_change for earlier in range(substeps))
        travel = jnp.where(state.just_reset, 0, -TIMESTEP * velocities)
        qpos = self._rewound(row(self._scene_of_task, state.task_id), state.qpos, travel)
        return self._pinned(state, qpos) if self._pinned else qpos


def _joints_of(model: mujoco.MjModel) -> _Joints:
    is_free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
    dof, is_linear = np.zeros(model.nq, int), np.zeros(model.nq, bool)
    counts = np.where(is_free, 3, 1)
    for address, first, count in zip(model.jnt_qposadr, model.jnt_dofadr, counts, strict=True):
        dof[address : address + count] = range(first, first + count)
        is_linear[address : address + count] = True
    return _Joints(dof, is_linear, model.jnt_qposadr[is_free] + 3, model.jnt_dofadr[is_free] + 3)


def _rewound(table: _Joints, scene: jax.Array, qpos: jax.Array, travel: jax.Array) -> jax.Array:
    joints = row(table, scene)
    quat_entries = joints.quat_addresses[:, None] + np.arange(4)
    half_turns = travel[joints.spin_addresses[:, None] + np.arange(3)] / 2
    turns = jnp.column_stack([jnp.ones(len(half_turns), qpos.dtype), half_turns])
    quats = multiply(qpos[quat_entries], turns / length(turns)[:, None])
    quat_entries = jnp.where(joints.quat_addresses[:, None] > 0, quat_entries, len(qpos))
    moved = qpos + jnp.where(joints.is_linear, travel[joints.dof], 0)
    return moved.at[quat_entries].set(quats, mode="drop")
