"""The Panda with its gripper, on a pedestal or not."""

import mujoco
import numpy as np

ROBOT_FILE = "robosuite/models/assets/robots/panda/robot.xml"
GRIPPER_FILE = "robosuite/models/assets/grippers/panda_gripper.xml"
PEDESTAL_FILE = "robosuite/models/assets/mounts/rethink_mount.xml"

BASE_BODY = "robot0_base"
HAND_BODY = "robot0_right_hand"
GRIPPER_BODY = "gripper0_right_gripper"
GRIP_SITE = "gripper0_grip_site"
WRIST_SITE = "gripper0_ft_frame"
PAD_GEOMS = ("gripper0_finger1_pad_collision", "gripper0_finger2_pad_collision")

# The robot's joints come first in every scene.
ARM = slice(0, 7)
FINGERS = slice(7, 9)
ROBOT = slice(0, 9)

HOME = np.array([0.0, -0.161037389, 0.0, -2.44459747, 0.0, 2.2267522, np.pi / 4])


def assemble(
    robot: mujoco.MjSpec,
    gripper: mujoco.MjSpec,
    pedestal: mujoco.MjSpec | None,
    scene: mujoco.MjSpec,
) -> mujoco.MjsBody:
    """Adds the robot to `scene` under upstream's names, and returns its base."""
    for index, joint in enumerate(robot.joints):
        # robosuite adds these to the file's values.
        joint.frictionloss = 0.1
        joint.armature = 5.0 / (index + 1)
    base = scene.worldbody.add_frame().attach_body(robot.body("base"), "robot0_", "")
    scene.body(HAND_BODY).add_frame().attach_body(gripper.body("right_gripper"), "gripper0_", "")
    if pedestal is None:
        base.add_body(name="mount0_base")
    else:
        base.add_frame().attach_body(pedestal.body("base"), "mount0_", "").pos = (0, 0, 0.01)
    return base
