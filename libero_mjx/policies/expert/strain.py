"""How hard it is for the arm to put the hand in a pose, from a rough model of the Panda."""

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import Array
from libero_mjx.scene import panda
from libero_mjx.scene.rotations import UP, Pose, about_z, dot, length, multiply, rotate

# The hand pointing down, turned 25 degrees towards the middle of the last joint's range.
_AT_EASE = np.array([0, np.cos(0.22), np.sin(0.22), 0], np.float32)
_SIDEWAYS = np.array([0, 1, 0], np.float32)
_SHOULDER_HEIGHT, _UPPER_ARM, _FOREARM = 0.333, 0.327, 0.393
_FOREARM_BEND = 0.21  # between the line from elbow to wrist and the axis that the forearm rolls on
_HAND_LENGTH, _WRIST_OFFSET = 0.204, 0.088


def toward_home(quat: jax.Array) -> jax.Array:
    """With this sign, a turn from one pose to another never passes behind the wrist's limit."""
    return jnp.where(dot(quat, _AT_EASE)[..., None] < 0, -quat, quat)


def strain(hands: Pose, base: Array) -> jax.Array:
    """Small up to a quarter turn from pointing down, and steep where a joint runs out."""
    wrist = hands.pos - _HAND_LENGTH * rotate(hands.quat, UP) - base - _SHOULDER_HEIGHT * UP
    bearing = jnp.arctan2(wrist[..., 1], wrist[..., 0])
    # From here on, x points away from the robot.
    quat = multiply(about_z(-bearing), hands.quat)
    approach, closing = rotate(quat, UP), rotate(quat, _SIDEWAYS)
    outward, sideways, upward = jnp.unstack(approach, axis=-1)
    angle = 2 * jnp.arccos(jnp.minimum(abs(dot(quat, _AT_EASE)), 1))

    out = length(wrist[..., :2]) + _WRIST_OFFSET * upward
    up = wrist[..., 2] - _WRIST_OFFSET * outward
    reach = jnp.hypot(out, up)
    cos = (reach**2 + _FOREARM**2 - _UPPER_ARM**2) / (2 * reach * _FOREARM)
    forearm_lean = jnp.arctan2(out, -up) - jnp.arccos(cos.clip(-1, 1)) - _FOREARM_BEND
    bent_back = jnp.arctan2(outward, -upward) - forearm_lean
    sine, cosine = jnp.sin(forearm_lean), jnp.cos(forearm_lean)
    # The fifth joint rolls the axis that the sixth bends about, and the seventh turns from that.
    roll = jnp.arctan2(sideways, -cosine * outward - sine * upward)
    bend_axis = jnp.cross(jnp.stack([sine, 0 * sine, -cosine], axis=-1), approach)
    twist = jnp.arctan2(dot(jnp.cross(closing, bend_axis), approach), -dot(closing, bend_axis))
    last_joint = jnp.mod(twist + panda.HOME[-1] + np.pi, 2 * np.pi) - np.pi
    return (
        0.2 * angle**2
        + 15 * jnp.maximum(angle - 2.3, 0)
        + 15 * jnp.maximum(abs(last_joint) - 2.4, 0)
        + 5 * jnp.maximum(abs(roll) - 2.2, 0) * length(bend_axis)
        + 30 * jnp.maximum(upward + 0.4, 0)
        + jnp.maximum(-outward, 0)
        + 6 * jnp.maximum(-outward - 0.4, 0)
        + 15 * jnp.maximum(bent_back - 0.3, 0)
        + 100 * (jnp.maximum(reach - 0.69, 0) + jnp.maximum(0.23 - reach, 0))
    )
