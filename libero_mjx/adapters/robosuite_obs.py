"""robosuite's layout of the state, which every tool built on upstream inherits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from libero_mjx.sim.object_state import object_state

# The grip site is turned by a quarter from the hand, whose orientation `eef_quat` is.
_GRIP_IN_HAND = Rotation.from_euler("z", -np.pi / 2)


# The columns of `object_state`.
OBJECT_PARTS = {"pos": 3, "quat": 4, "to_robot0_eef_pos": 3, "to_robot0_eef_quat": 4}


def robot_observation(obs: Mapping[str, Any]) -> dict[str, Any]:
    """The robot's keys in upstream's order, of one env or of a batch."""
    joints = obs["arm_joint_pos"]
    xp = joints.__array_namespace__()
    return {
        "robot0_joint_pos": joints,
        "robot0_joint_pos_cos": xp.cos(joints),
        "robot0_joint_pos_sin": xp.sin(joints),
        "robot0_joint_vel": obs["arm_joint_vel"],
        "robot0_eef_pos": obs["eef_pos"],
        "robot0_eef_quat": obs["eef_quat"],
        "robot0_gripper_qpos": obs["gripper_joint_pos"],
        "robot0_gripper_qvel": obs["gripper_joint_vel"],
    }


def state_observation(
    obs: Mapping[str, Any], object_names: Sequence[str]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The robot's keys and the objects' keys of one env, each in upstream's order."""
    obs = {key: np.array(value, np.float64) for key, value in obs.items()}
    objects, ends = {}, np.cumsum(list(OBJECT_PARTS.values()))[:-1]
    for name, values in zip(object_names, object_state(obs), strict=False):
        for part, own in zip(OBJECT_PARTS, np.split(values, ends), strict=True):
            objects[f"{name}_{part}"] = own.astype("f4") if part.endswith("eef_quat") else own
    return robot_observation(obs), objects


def joined(parts: Mapping[str, np.ndarray]) -> np.ndarray:
    """Such as `object-state`."""
    return np.concatenate([np.zeros(0), *parts.values()])


def grip_matrix(eef_quat: np.ndarray) -> np.ndarray:
    """The controller's `ee_ori_mat`."""
    return (Rotation.from_quat(np.array(eef_quat, np.float64)) * _GRIP_IN_HAND).as_matrix()
