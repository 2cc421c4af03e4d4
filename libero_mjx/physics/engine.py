"""What an engine takes and gives."""

import functools
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp

from libero_mjx.control.controller import Command
from libero_mjx.scene import panda

SUBSTEPS = 25
SKIPPED = -1  # in place of an env's scene


class Physics(NamedTuple):
    """A batch of simulations, envs first, padded with zeros to the largest scene."""

    qpos: jax.Array
    qvel: jax.Array
    warm_start: jax.Array
    # For each kinematic tree: 0 if awake, else 1 + the next tree of the island that it sleeps in.
    sleep: jax.Array
    scales: jax.Array  # on friction, then on each object's mass
    fixture_poses: jax.Array


class Advanced(NamedTuple):
    physics: Physics
    command: Command
    fault: jax.Array  # a `Fault` for each env


class Engine(Protocol):
    """It is built from some scenes and a `Controller`."""

    def advance(
        self, scene: jax.Array, physics: Physics, command: Command, absolute: bool
    ) -> Advanced:
        """Runs `SUBSTEPS` substeps. The results of a skipped or a faulted env mean nothing."""
        ...


def robot_state(qpos: jax.Array, qvel: jax.Array) -> jax.Array:
    """What the JAX controller reads, with one column for each env."""
    return jnp.hstack([qpos[:, panda.ROBOT], qvel[:, panda.ARM]]).T


def is_sound(*arrays: jax.Array) -> jax.Array:
    """For each env, whether its values are numbers that MuJoCo's own check would accept."""
    flags = [jnp.all(abs(array) < 1e10, axis=range(1, array.ndim)) for array in arrays]
    return functools.reduce(jnp.logical_and, flags)
