"""The controller's settings, and what it is told at each step. Its equations are in the kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.tables import stack
from libero_mjx.scene import panda

ACTION_SIZE = 7
METRES_PER_UNIT = 0.05
RADIANS_PER_UNIT = 0.5

# The columns of a packed `Command`, after the action. The last two are kept between substeps.
IS_ABSOLUTE, JUST_RESET, HOME, GRIPPER, TARGET_ROT = range(ACTION_SIZE, ACTION_SIZE + 5)
TARGET_POS = TARGET_ROT + 9
HAS_TARGET = TARGET_POS + 3
COMMAND_SIZE = HAS_TARGET + 1


class Gains(NamedTuple):
    """The defaults are upstream's."""

    stiffness: float = 150.0
    posture_stiffness: float = 10.0
    metres_per_unit: float = METRES_PER_UNIT
    radians_per_unit: float = RADIANS_PER_UNIT
    gripper_step: float = 0.01  # of its command, at each substep


class Command(NamedTuple):
    """An action for each env of a batch, and what the controller remembers of the last one."""

    action: jax.Array
    is_absolute: jax.Array
    just_reset: jax.Array
    home: jax.Array  # an index into `Controller.homes`
    gripper: jax.Array  # from -1, open, to 1, closed
    target_rot: jax.Array

    def pack(self) -> jax.Array:
        """One row for each env, which is how the engines take it."""
        count = len(self.action)
        unaimed = jnp.zeros((count, COMMAND_SIZE - TARGET_POS))
        columns = [*self[:-1], self.target_rot.reshape(count, 9), unaimed]
        return jnp.column_stack(columns).astype(jnp.float32)

    def after(self, packed: jax.Array) -> "Command":
        """With the memory of the rows that an engine gave back."""
        return self._replace(
            just_reset=jnp.zeros_like(self.just_reset),
            gripper=packed[:, GRIPPER],
            target_rot=packed[:, TARGET_ROT:TARGET_POS].reshape(self.target_rot.shape),
        )


class ArmTerms(NamedTuple):
    qpos: np.ndarray
    grip_pos: np.ndarray  # from the robot's base
    grip_rot: np.ndarray
    jacobian: np.ndarray  # of the grip site: 6 x 7, with translation first
    mass: np.ndarray


class Controller:
    """robosuite's OSC_POSE. It pulls the arm towards a home pose, which tasks can differ in.

    Like robosuite, the first substep after a reset uses the Jacobian and mass matrix of that pose.
    """

    def __init__(
        self, model: mujoco.MjModel, gains: Gains, homes: Sequence[Sequence[float] | None] = (None,)
    ) -> None:
        """A home of None is the stock one."""
        self.gains = gains
        self.homes = stack(arm_terms(model, home or panda.HOME.tolist()) for home in homes)
        self.home_rots = self.homes.grip_rot.astype(np.float32)


def arm_terms(model: mujoco.MjModel, joints: Sequence[float]) -> ArmTerms:
    data = mujoco.MjData(model)
    data.qpos[panda.ARM] = joints
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    mujoco.mj_makeM(model, data)
    grip = data.site(panda.GRIP_SITE)
    jacobian, mass = np.zeros((6, model.nv)), np.zeros((model.nv, model.nv))
    mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], grip.id)
    mujoco.mj_fullM(model, data, mass)
    return ArmTerms(
        np.array(joints),
        grip.xpos - data.body(panda.BASE_BODY).xpos,
        grip.xmat.reshape(3, 3).copy(),
        jacobian[:, panda.ARM],
        mass[panda.ARM, panda.ARM],
    )
