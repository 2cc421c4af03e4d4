"""What an engine takes and gives."""

import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp

from libero_mjx.scene import panda

SUBSTEPS = 25


class Physics(NamedTuple):
    """A batch of simulations, envs first, padded with zeros to the largest scene."""

    qpos: jax.Array
    qvel: jax.Array
    warm_start: jax.Array
    # For each kinematic tree: 0 if awake, else 1 + the next tree of the island that it sleeps in.
    sleep: jax.Array
    scales: jax.Array  # on friction, then on each object's mass; no columns if nothing is varied
    fixture_poses: jax.Array


# From (memory, `robot_state`) to (memory, 9 actuator inputs). Each is a matrix, one column an env.
Control = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]]


class Engine(Protocol):
    def advance(
        self, scene: jax.Array, physics: Physics, memory: jax.Array, control: Control
    ) -> tuple[Physics, jax.Array, jax.Array]:
        """Runs `SUBSTEPS` substeps. Returns the physics, the memory and which envs faulted.

        `memory` has one row an env here. An env whose scene is -1 is skipped. Its results mean
        nothing, and nor do those of an env that faulted.
        """
        ...


def robot_state(qpos: jax.Array, qvel: jax.Array) -> jax.Array:
    return jnp.hstack([qpos[:, panda.ROBOT], qvel[:, panda.ARM]]).T


def is_sound(*arrays: jax.Array) -> jax.Array:
    """For each env, whether its values are numbers that MuJoCo's own check would accept."""
    flags = [jnp.all(abs(array) < 1e10, axis=range(1, array.ndim)) for array in arrays]
    return functools.reduce(jnp.logical_and, flags)
