"""Operational-space control of the grip site's pose. Every array has envs on its last axis."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import materialise
from libero_mjx.control import lanes
from libero_mjx.control.arm import Dynamics
from libero_mjx.scene import panda

METRES_PER_UNIT = 0.05
RADIANS_PER_UNIT = 0.5

# Position and orientation are decoupled by dropping the blocks of the inertia that join them.
_COUPLING = np.array([np.kron(np.eye(2), np.ones((3, 3))), np.ones((6, 6))], np.float32)[..., None]


class Gains(NamedTuple):
    """All that an engine needs to know of the controller. The defaults are upstream's."""

    stiffness: float = 150.0
    posture_stiffness: float = 10.0
    metres_per_unit: float = METRES_PER_UNIT
    radians_per_unit: float = RADIANS_PER_UNIT
    gripper_step: float = 0.01  # of its command, at each substep
    home: tuple[float, ...] = tuple(panda.HOME.tolist())

    @property
    def home_lanes(self) -> np.ndarray:
        return np.array(self.home, np.float32)[:, None]


class Target(NamedTuple):
    pos: jax.Array  # (3, envs), from the robot's base
    rot: jax.Array  # (3, 3, envs)


def aim(gains: Gains, arm: Dynamics, last_rot: jax.Array, action: jax.Array) -> Target:
    """The target for one action. With no turn asked for, the last orientation stays the target."""
    delta = jnp.clip(action, -1, 1)
    turned = lanes.matmul(_rotation(gains.radians_per_unit * delta[3:6]), arm.grip_rot)
    return Target(
        arm.grip_pos + gains.metres_per_unit * delta[:3],
        jnp.where(jnp.any(delta[3:6] != 0, axis=0), turned, last_rot),
    )


def aim_at(action: jax.Array) -> Target:
    """The target for an action that is itself a pose."""
    return Target(action[:3], _rotation(action[3:6]))


def torques(
    gains: Gains, arm: Dynamics, q: jax.Array, qvel: jax.Array, target: Target
) -> jax.Array:
    """Drives the grip site to `target`, and the null space toward the home pose."""
    error = jnp.concatenate([target.pos - arm.grip_pos, _rotation_error(target.rot, arm.grip_rot)])
    wanted = _spring(gains.stiffness, materialise(error), lanes.matvec(arm.jacobian, qvel))
    posture = materialise(_spring(gains.posture_stiffness, jnp.subtract(gains.home_lanes, q), qvel))

    # With Λ = (J M⁻¹ Jᵀ)⁻¹ and posture u, the torque is Jᵀ (Λ_decoupled wanted - Λ J u) + M u.
    jacobian_t = lanes.transpose(arm.jacobian)
    mobility = lanes.matmul(arm.jacobian, lanes.solve(arm.mass, jacobian_t))
    accelerations = jnp.stack([wanted, lanes.matvec(arm.jacobian, posture)])
    task, leak = lanes.solve(_COUPLING * mobility, accelerations[:, :, None])[:, :, 0]
    return lanes.matvec(jacobian_t, task - leak) + lanes.matvec(arm.mass, posture) + arm.bias


def _spring(stiffness: float, error: jax.Array, velocity: jax.Array) -> jax.Array:
    """The acceleration of a critically damped spring."""
    return stiffness * error - 2 * stiffness**0.5 * velocity


def _rotation_error(target: jax.Array, current: jax.Array) -> jax.Array:
    between = lanes.matmul(target, lanes.transpose(current))
    return 0.5 * jnp.stack([between[i, j] - between[j, i] for i, j in ((2, 1), (0, 2), (1, 0))])


def _rotation(vector: jax.Array) -> jax.Array:
    """Rodrigues' formula."""
    angle = jnp.sqrt(lanes.contract(vector, vector, 0))
    x, y, z = axis = vector / jnp.maximum(angle, 1e-20)
    cross = jnp.array([[0 * x, -z, y], [z, 0 * x, -x], [-y, x, 0 * x]])
    identity = np.eye(3, dtype=np.float32)[..., None]
    sin, cos = materialise((jnp.sin(angle), jnp.cos(angle)))
    return materialise(cos * identity + sin * cross + (1 - cos) * axis[:, None] * axis[None])
