"""What a policy sees of the state, cameras aside."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.tables import Column, pad_to, row
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.scene import panda
from libero_mjx.scene.frames import Frame, Frames, locate
from libero_mjx.scene.rotations import dot


class Observed(NamedTuple):
    """Where one scene keeps what is observed."""

    hand: Frame  # the grip site's position with the hand body's orientation, as upstream reports
    object_addresses: Column
    object_present: Column


def observed_in(spec: TaskSpec, model: mujoco.MjModel, nobject: int) -> Observed:
    frames = Frames(model)
    hand = frames.body(panda.HAND_BODY)._replace(rest_pos=frames.site(panda.GRIP_SITE).rest_pos)
    addresses = [model.joint(f"{name}_joint0").qposadr[0] for name in spec.object_names]
    present = np.arange(nobject) < len(addresses)
    return Observed(hand, pad_to(np.array(addresses, int), (nobject,)), present)


def observe(
    table: Observed, problem: jax.Array, qpos: jax.Array, qvel: jax.Array
) -> dict[str, jax.Array]:
    where = row(table, problem)
    eef_pos, eef_quat = locate(where.hand, qpos, jnp.zeros((0, 7), qpos.dtype))
    present = where.object_present[:, None]
    poses = qpos[where.object_addresses[:, None] + np.arange(7)]
    quats = poses[:, 3:] / jnp.sqrt(dot(poses[:, 3:], poses[:, 3:]))[:, None]
    return {
        "eef_pos": eef_pos,
        "eef_quat": jnp.roll(eef_quat, -1),
        "arm_joint_pos": qpos[panda.ARM],
        "arm_joint_vel": qvel[panda.ARM],
        "gripper_joint_pos": qpos[panda.FINGERS],
        "gripper_joint_vel": qvel[panda.FINGERS],
        "object_pos": jnp.where(present, poses[:, :3], 0),
        "object_quat": jnp.where(present, jnp.roll(quats, -1, axis=1), 0),
        "object_mask": where.object_present,
    }
