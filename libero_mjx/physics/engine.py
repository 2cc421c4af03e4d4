"""What an engine takes and gives."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax

SUBSTEPS = 25


class Physics(NamedTuple):
    """A batch of simulations, envs first, padded with zeros to the largest scene."""

    qpos: jax.Array
    qvel: jax.Array
    warm_start: jax.Array
    # For each kinematic tree: 0 if awake, else 1 + the next tree of the island that it sleeps in.
    sleep: jax.Array
    fixture_poses: jax.Array


# (memory, the robot's 9 positions, the arm's 7 velocities) to (memory, 9 actuator inputs).
# All of these have envs on the last axis.
Control = Callable[[Any, jax.Array, jax.Array], tuple[Any, jax.Array]]


class Engine(Protocol):
    def advance(
        self, scene: jax.Array, physics: Physics, memory: Any, control: Control
    ) -> tuple[Physics, Any, jax.Array]:
        """Runs `SUBSTEPS` substeps. Returns the physics, the memory and which envs faulted.

        `memory` has envs first here. An env whose scene is -1 is skipped. Its results mean nothing,
        and nor do those of an env that faulted.
        """
        ...


def envs_last(tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.numpy.moveaxis(x, 0, -1), tree)


def envs_first(tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.numpy.moveaxis(x, -1, 0), tree)
