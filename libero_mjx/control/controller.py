"""The controller's settings, and what it is told at each step. Its equations are in the kernel."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.tables import Array, stack
from libero_mjx.control.settings import ControlSettings
from libero_mjx.scene import panda

ACTION_SIZE = ControlSettings().action_size
METRES_PER_UNIT = 0.05
RADIANS_PER_UNIT = 0.5
JOINTS = panda.ARM.stop

# The columns of a packed `Command`, after the arm's part of the action.
CLOSING, IS_ABSOLUTE, JUST_RESET, HOME, GRIPPER, TARGET_ROT = range(JOINTS, JOINTS + 6)
TARGET_POS = TARGET_ROT + 9
HAS_TARGET = TARGET_POS + 3
TORQUES = HAS_TARGET + 1
JOINT_MEMORY = TORQUES + JOINTS
# The memory of JOINT_VELOCITY begins with each joint's last errors. JOINT_POSITION's is its target.
ERRORS_KEPT = 5
ERROR_SUM = ERRORS_KEPT * JOINTS
ERROR_COUNT, IS_SATURATED = range(ERROR_SUM + JOINTS, ERROR_SUM + JOINTS + 2)

# OSC_POSITION holds the hand straight down.
_DOWNWARD = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]], np.float32)
_DOWNWARD_TURN = np.array([1, 1, 0], np.float32) * np.float32(np.pi / np.sqrt(2))


class Law(enum.IntEnum):
    OPERATIONAL_SPACE = 0
    JOINT_POSITION = enum.auto()
    JOINT_VELOCITY = enum.auto()
    JOINT_TORQUE = enum.auto()


_MEMORY_SIZES = {Law.JOINT_POSITION: JOINTS, Law.JOINT_VELOCITY: IS_SATURATED + 1}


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
    joint_memory: jax.Array | None = None

    def pack(self) -> jax.Array:
        """One row for each env, which is how the engines take it."""
        count, size = self.action.shape
        arm, closing = jnp.split(self.action, [size - 1], axis=1)
        columns = [arm, jnp.zeros((count, JOINTS + 1 - size)), closing]
        columns += [self.is_absolute, self.just_reset, self.home, self.gripper]
        columns += [
            self.target_rot.reshape(count, 9),
            jnp.zeros((count, JOINT_MEMORY - TARGET_POS)),
        ]
        columns += [] if self.joint_memory is None else [self.joint_memory]
        return jnp.column_stack(columns).astype(jnp.float32)

    def after(self, packed: jax.Array) -> "Command":
        """With the memory of the rows that an engine gave back."""
        return self._replace(
            just_reset=jnp.zeros_like(self.just_reset),
            gripper=packed[:, GRIPPER],
            target_rot=packed[:, TARGET_ROT:TARGET_POS].reshape(self.target_rot.shape),
            joint_memory=None if self.joint_memory is None else packed[:, JOINT_MEMORY:],
        )


class ArmTerms(NamedTuple):
    qpos: np.ndarray
    grip_pos: np.ndarray  # from the robot's base
    grip_rot: np.ndarray
    jacobian: np.ndarray  # of the grip site: 6 x 7, with translation first
    mass: np.ndarray


class Controller:
    """One of robosuite's. The OSC ones pull the arm towards a home pose, which tasks can differ in.

    Like robosuite, the first substep after a reset uses the Jacobian and mass matrix of that pose.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        gains: Gains,
        homes: Sequence[Sequence[float] | None] = (None,),
        settings: ControlSettings = ControlSettings(),  # noqa: B008  (it is frozen)
    ) -> None:
        """A home of None is the stock one."""
        self.gains, self.settings = gains, settings
        self.law = Law.__members__.get(settings.controller.upper(), Law.OPERATIONAL_SPACE)
        self.memory_size = _MEMORY_SIZES.get(self.law, 0)
        self.homes = stack(arm_terms(model, home or panda.HOME.tolist()) for home in homes)
        self.home_rots = self.homes.grip_rot.astype(np.float32)
        self._most_torques = model.actuator_ctrlrange[panda.ARM, 1].astype(np.float32)

    def aimed(self, command: Command, absolute: bool, robot_pos: Array) -> Command:
        """As the kernel takes it: from the robot's base, and with a turn for OSC_POSITION."""
        action = command.action
        if absolute and self.law == Law.OPERATIONAL_SPACE:
            action = action.at[:, :3].subtract(robot_pos)
        if self.settings.controller != "osc_position":
            return command._replace(action=action)
        turn = jnp.tile(_DOWNWARD_TURN * absolute, (len(action), 1))
        return command._replace(
            action=jnp.hstack([action[:, :3], turn, action[:, 3:]]),
            target_rot=jnp.broadcast_to(_DOWNWARD, command.target_rot.shape),
        )

    def torques_in(self, packed: jax.Array) -> jax.Array:
        """Of the last substep."""
        return packed[:, TORQUES:JOINT_MEMORY].clip(-self._most_torques, self._most_torques)

    def holding(self, gripper: float) -> np.ndarray:
        """The action that asks nothing of the arm."""
        return np.append(np.zeros(self.settings.action_size - 1), gripper).astype(np.float32)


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
