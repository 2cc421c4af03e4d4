"""The wrench at the wrist: what accelerates the gripper, less what its contacts give."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.physics.engine import Forces
from libero_mjx.scene import panda
from libero_mjx.scene.frames import Frame, locate
from libero_mjx.scene.rotations import inverse, multiply, rotate
from libero_mjx.sensing.names import Names


class Hand(NamedTuple):
    """The gripper's bodies, which are the same in every scene."""

    sensor: Frame
    centres: Frame  # of mass, along the principal axes
    masses: Column
    moments: Column
    gravity: Column


def hand_of(names: Names) -> Hand:
    model = names.model
    bodies = np.flatnonzero(names.bodies_under(model.body(panda.GRIPPER_BODY).id)).tolist()
    centres = [names.frames.on_body(b, model.body_ipos[b], model.body_iquat[b]) for b in bodies]
    sensor = names.frames.site(panda.WRIST_SITE)
    masses, moments = model.body_mass[bodies], model.body_inertia[bodies]
    hand = Hand(sensor, stack_padded(centres), masses, moments, model.opt.gravity)
    return jax.tree.map(lambda field: field[0], stack_padded([hand]))


def wrist_wrench(
    hand: Hand, qpos: jax.Array, qvel: jax.Array, forces: Forces
) -> tuple[jax.Array, jax.Array]:
    """The force and the torque that the arm puts on the gripper, in the sensor's frame."""
    qpos, qvel, qacc = qpos[panda.ROBOT], qvel[panda.ROBOT], forces.acceleration[panda.ROBOT]
    no_fixtures = jnp.zeros((0, 7), qpos.dtype)
    sensor = locate(hand.sensor, qpos, no_fixtures)

    def momentum(qpos: jax.Array, qvel: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The angular part is about the point where the sensor is now."""
        pose, rate = jax.jvp(lambda q: locate(hand.centres, q, no_fixtures), (qpos,), (qvel,))
        spin = 2 * multiply(inverse(pose.quat), rate.quat)[:, 1:]
        linear = hand.masses[:, None] * rate.pos
        angular = rotate(pose.quat, hand.moments * spin) + jnp.cross(pose.pos - sensor.pos, linear)
        return linear.sum(0), angular.sum(0)

    _, (force, torque) = jax.jvp(momentum, (qpos, qvel), (qvel, qacc))
    weights = hand.masses[:, None] * hand.gravity
    arms = locate(hand.centres, qpos, no_fixtures).pos - sensor.pos
    touch_torque, touch_force = jnp.split(forces.wrench, 2)
    force -= weights.sum(0) + touch_force
    torque -= jnp.cross(arms, weights).sum(0) + touch_torque - jnp.cross(sensor.pos, touch_force)
    return rotate(inverse(sensor.quat), force), rotate(inverse(sensor.quat), torque)
