"""From an action to the actuators' inputs, at every physics substep."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.batching import for_each_tile
from libero_mjx.control import osc
from libero_mjx.control.arm import Arm, Dynamics, as_lanes
from libero_mjx.scene import panda

ACTION_SIZE = 7
# From a packed `Command` and the robot's 9 positions and 7 velocities, to the next packed `Command`
# and the actuators' 9 inputs. Each is a matrix with one column for each env.
Substep = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]


class Command(NamedTuple):
    """What the controller carries from one substep to the next, with envs on the last axis."""

    action: jax.Array
    is_new_action: jax.Array
    target: osc.Target
    gripper: jax.Array  # from -1, open, to 1, closed
    just_reset: jax.Array

    def pack(self) -> jax.Array:
        """As one array, since each array in a loop costs XLA time at every turn."""
        envs = len(self.gripper)
        return jnp.vstack(
            [leaf.reshape(math.prod(leaf.shape[:-1]), envs) for leaf in jax.tree.leaves(self)]
        )

    @classmethod
    def unpack(cls, packed: jax.Array) -> "Command":
        action, is_new, pos, rot, gripper, just_reset = jnp.split(
            packed, np.cumsum([7, 1, 3, 9, 1])
        )
        target = osc.Target(pos, rot.reshape(3, 3, packed.shape[-1]))
        return cls(action, is_new[0] != 0, target, gripper[0], just_reset[0] != 0)


class Controller:
    """`cpu` and `mjx` call its substeps. `fused` reads `gains` and `at_home`, and has its own."""

    def __init__(self, model: mujoco.MjModel, gains: osc.Gains) -> None:
        self.gains = gains
        self.at_home = _dynamics_at(model, gains.home)
        self._arm = Arm(model)
        self._at_home = Dynamics(*map(as_lanes, self.at_home))
        self._low, self._high = np.array(model.actuator_ctrlrange.T, np.float32)[..., None]
        self.home_rot = np.asarray(self._at_home.grip_rot[..., 0])
        self._substeps = {
            absolute: for_each_tile(functools.partial(self._substep, absolute))
            for absolute in (False, True)
        }

    def substep_for(self, absolute: bool) -> Substep:
        return self._substeps[absolute]

    def _substep(
        self, absolute: bool, packed: jax.Array, robot: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        command = Command.unpack(packed)
        qpos, qvel = jnp.split(robot, [panda.ROBOT.stop])
        arm = self._arm.dynamics(qpos, qvel)
        # Upstream's controller still holds the home pose's terms in the first substep after a
        # reset, all but the bias. Without this the arm ends 1e-2 rad from upstream's.
        arm, q, qvel = jax.tree.map(
            lambda stale, live: jnp.where(command.just_reset, stale, live),
            (self._at_home._replace(bias=arm.bias), self.gains.home_lanes, 0.0),
            (arm, qpos[panda.ARM], qvel),
        )
        target = jax.tree.map(
            lambda new, old: jnp.where(command.is_new_action, new, old),
            osc.aim_at(command.action)
            if absolute
            else osc.aim(self.gains, arm, command.target.rot, command.action),
            command.target,
        )
        gripper = jnp.clip(
            command.gripper + self.gains.gripper_step * jnp.sign(command.action[6]), -1, 1
        )
        half_opening = (1 - gripper) / 2 * self._high[panda.FINGERS][0]
        ctrl = jnp.vstack(
            [osc.torques(self.gains, arm, q, qvel, target), half_opening, -half_opening]
        )
        never = jnp.zeros_like(command.just_reset)
        return (
            Command(command.action, never, target, gripper, never).pack(),
            jnp.clip(ctrl, self._low, self._high),
        )


def _dynamics_at(model: mujoco.MjModel, joints: Sequence[float]) -> Dynamics:
    """Of one env at rest, as NumPy arrays, and without the bias."""
    data = mujoco.MjData(model)
    data.qpos[panda.ARM] = joints
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_makeM(model, data)
    grip = data.site(panda.GRIP_SITE)
    jacobian, mass = np.zeros((6, model.nv)), np.zeros((model.nv, model.nv))
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], grip.id)
    mujoco.mj_fullM(model, data, mass)
    terms: tuple[Any, ...] = (
        grip.xpos - data.body(panda.BASE_BODY).xpos,
        grip.xmat.reshape(3, 3),
        jacobian[:, panda.ARM],
        mass[panda.ARM, panda.ARM],
        np.zeros(7),
    )
    return Dynamics(*terms)
