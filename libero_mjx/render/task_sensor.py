"""What a task of LIBERO-Plus or LIBERO-PRO does to a picture after it is drawn."""

import functools
import zlib
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import only_where
from libero_mjx._jax.tables import row
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.render.corruptions import CORRUPTIONS, LEVELS, Corruption

AGENT_CAMERA = 0  # the number of `agentview`


class TaskSensors:
    """A program holds the code of only those corruptions that some task has."""

    def __init__(self, specs: Sequence[TaskSpec], is_loaded: np.ndarray) -> None:
        own = [spec.perturbation for spec in specs]
        numbers = np.array([x.corruption for x in own], np.int32) * is_loaded
        self._kinds, self._levels = np.divmod(numbers - 1, LEVELS)
        self._dimming = np.array([(x.brightness, x.noise) for x in own], np.float32)
        self._is_dimmed = (self._dimming != (1, 0)).any(axis=1) & is_loaded
        # By name, so that a task gets the same draws alone and in any suite.
        self._seeds = np.array([zlib.crc32(s.name.encode(errors="replace")) for s in specs], "u4")

    def sensed(
        self, picture: jax.Array, camera: int, task_id: jax.Array, seed: jax.Array, step: jax.Array
    ) -> jax.Array:
        """`seed` is two numbers that tell the episode from others of its task."""
        seeds = jnp.hstack([row(self._seeds, task_id), seed]).astype(jnp.uint32)
        for kind in np.unique(self._kinds[self._kinds >= 0]):
            is_due = (row(self._kinds, task_id) == kind) & (camera == AGENT_CAMERA)
            corrupt = only_where(functools.partial(_corrupted, CORRUPTIONS[kind]))
            picture = corrupt(is_due, picture, picture, row(self._levels, task_id), seeds, step)
        if self._is_dimmed.any():
            is_due, amounts = row((self._is_dimmed, self._dimming), task_id)
            picture = only_where(_dimmed)(
                is_due, picture, picture, amounts, seeds, jnp.int32(camera)
            )
        return picture


def _corrupted(
    corruption: Corruption, picture: jax.Array, level: jax.Array, seeds: jax.Array, step: jax.Array
) -> jax.Array:
    draws = corruption.draw(_key(seeds, step), level, picture.shape[:2])
    return corruption.apply(picture[::-1], level, draws)[::-1]


def _dimmed(
    picture: jax.Array, amounts: jax.Array, seeds: jax.Array, camera: jax.Array
) -> jax.Array:
    """As in LIBERO-MAX, every frame of an episode has the same noise."""
    noise = jax.random.normal(_key(seeds, camera), picture.shape, jnp.float32)
    return (amounts[0] * picture + amounts[1] * noise).clip(0, 255).astype(jnp.uint8)


def _key(seeds: jax.Array, last: jax.Array) -> jax.Array:
    return functools.reduce(jax.random.fold_in, [*seeds[1:], last], jax.random.key(seeds[0]))
