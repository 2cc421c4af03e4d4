"""What an engine takes and gives."""

import functools
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.state import State

SKIPPED = -1  # in place of an env's scene
LARGEST_VALUE = 1e10  # as in MuJoCo's own check
FEELING, ACTING = 1, 2  # the roles of a geom in a sum of contact forces


class Physics(NamedTuple):
    """A batch of simulations, envs first, padded with zeros to the largest scene."""

    qpos: jax.Array
    qvel: jax.Array
    warm_start: jax.Array
    # For each kinematic tree: 0 if awake, else 1 + the next tree of the island that it sleeps in.
    sleep: jax.Array
    scales: jax.Array  # on friction, then on each object's mass
    fixture_poses: jax.Array


def physics_of(state: State, sleep: jax.Array) -> Physics:
    scales = jnp.column_stack([state.friction_scale, state.mass_scale])
    return Physics(state.qpos, state.qvel, state.warm_start, sleep, scales, state.fixture_poses)


class Advanced(NamedTuple):
    physics: Physics
    commands: jax.Array  # a packed `Command`
    fault: jax.Array  # a `Fault` for each env


class Engine(Protocol):
    """It is built from some scenes and a `Controller`."""

    def advance(self, scene: jax.Array, physics: Physics, commands: jax.Array) -> Advanced:
        """Runs one control step. The results of a skipped or a faulted env mean nothing."""
        ...


def is_sound(*arrays: jax.Array) -> jax.Array:
    """For each env, whether its values are numbers of a size that a simulation can have."""
    flags = [jnp.all(abs(array) < LARGEST_VALUE, axis=range(1, array.ndim)) for array in arrays]
    return functools.reduce(jnp.logical_and, flags)


class Forces(NamedTuple):
    """Of a batch of states as they stand."""

    wrench: jax.Array  # torque about the world's origin, and force
    acceleration: jax.Array  # of each dof


class ForceFinder(Protocol):
    def __call__(
        self,
        scene: jax.Array,
        physics: Physics,
        torques: jax.Array,
        gripper: jax.Array,
        roles: np.ndarray,
    ) -> Forces:
        """`roles` has flags for each scene and geom. The wrench is that on the feeling."""
        ...
