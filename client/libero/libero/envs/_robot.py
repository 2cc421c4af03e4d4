"""`env.robots[0]`, with its controller and its gripper."""

from __future__ import annotations

from typing import Any

import numpy as np

from libero.libero._errors import Sealed
from libero.libero.envs._sim import Sim
from libero.libero.envs._simulation import Simulation

_ARM, _FINGERS = list(range(7)), [7, 8]
_METRES_PER_UNIT, _RADIANS_PER_UNIT = 0.05, 0.5


class Controller(Sealed):
    _known_as = "env.robots[0].controller"
    _settable = ("use_delta",)
    name = "OSC_POSE"
    control_dim = 6
    eef_name = "gripper0_grip_site"

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._last: Any = None  # the snapshot before the last action, its move, and `use_delta`
        self.use_delta = True

    @property
    def ee_pos(self) -> np.ndarray:
        return self._simulation.read("robot0_eef_pos")

    @property
    def ee_ori_mat(self) -> np.ndarray:
        own = self._simulation
        return own.task.remote.grip_matrix(own.snapshot.state)

    @property
    def goal_pos(self) -> np.ndarray:
        """The state does not hold it, since each action sets it anew."""
        task = self._simulation.task
        if self._last is None:
            return self.ee_pos
        before, move, was_delta = self._last
        if not was_delta:
            return np.array(move, float)
        # The first step after a reset starts from the pose that robosuite noted at home.
        just_reset = task.read(before, "just_reset")[0]
        start = task.facts.home_position if just_reset else task.read(before, "robot0_eef_pos")
        return start + _METRES_PER_UNIT * np.clip(move, -1, 1)

    @property
    def goal_ori(self) -> np.ndarray:
        return self._simulation.read("target_rot").reshape(3, 3)

    @property
    def output_max(self) -> np.ndarray:
        return _fixed(np.repeat([_METRES_PER_UNIT, _RADIANS_PER_UNIT], 3))

    @property
    def output_min(self) -> np.ndarray:
        return _fixed(-self.output_max)

    def update(self, force: bool = False) -> None:
        """Every read is up to date already."""

    def _note(self, before: Any, action: np.ndarray) -> None:
        self._last = before, action[:3], self.use_delta

    def _forget(self) -> None:
        self._last = None


class Gripper(Sealed):
    _known_as = "env.robots[0].gripper"
    name = "PandaGripper0"
    dof = 1
    naming_prefix = "gripper0_"
    root_body = "gripper0_right_gripper"

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        pads = {"left": "gripper0_finger1_pad_collision", "right": "gripper0_finger2_pad_collision"}
        fingers = {side: [pad.replace("_pad", ""), pad] for side, pad in pads.items()}
        vars(self).update(
            joints=["gripper0_finger_joint1", "gripper0_finger_joint2"],
            contact_geoms=["gripper0_hand_collision", *fingers["left"], *fingers["right"]],
            important_geoms={
                **{f"{side}_finger": geoms for side, geoms in fingers.items()},
                **{f"{side}_fingerpad": [pad] for side, pad in pads.items()},
            },
            important_sites={"grip_site": "gripper0_grip_site"},
        )

    @property
    def current_action(self) -> np.ndarray:
        """What the two fingers were last told, from -1 to 1."""
        return _fixed(self._simulation.read("gripper_command") * np.array([-1, 1]))


class Robot(Sealed):
    _known_as = "env.robots[0]"
    action_dim = 7
    dof = 8

    def __init__(self, simulation: Simulation, sim: Sim) -> None:
        self._simulation = simulation
        vars(self).update(
            sim=sim,
            controller=Controller(simulation),
            gripper=Gripper(simulation),
            robot_joints=[f"robot0_joint{index + 1}" for index in _ARM],
            _ref_joint_pos_indexes=list(_ARM),
            _ref_joint_vel_indexes=list(_ARM),
            _ref_gripper_joint_pos_indexes=list(_FINGERS),
            _ref_gripper_joint_vel_indexes=list(_FINGERS),
        )

    @property
    def eef_site_id(self) -> int:
        return self.sim.model.site_name2id(self.controller.eef_name)

    @property
    def _joint_positions(self) -> np.ndarray:
        return self._simulation.read("qpos")[_ARM]

    @property
    def _joint_velocities(self) -> np.ndarray:
        return self._simulation.read("qvel")[_ARM]

    def set_robot_joint_positions(self, jpos: Any) -> None:
        self.sim.data.qpos[_ARM] = jpos


def _fixed(values: np.ndarray) -> np.ndarray:
    """A write to it would be lost."""
    values.flags.writeable = False
    return values
