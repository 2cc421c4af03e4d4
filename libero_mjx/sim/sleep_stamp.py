"""Tells whether the caller has edited a state since the engine found what sleeps in it."""

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.scene import panda
from libero_mjx.state import State


def sleep_stamp(state: State) -> jax.Array:
    """A checksum of how everything but the robot lies and moves. Padding does not change it."""
    others = slice(panda.ROBOT.stop, None)
    fields = state.qpos[:, others], state.qvel[:, others], state.fixture_poses
    total = jnp.zeros(len(state.qpos), jnp.uint32)
    for index, field in enumerate(fields):
        values = jax.vmap(jnp.ravel)(field).astype(jnp.float32)
        places = index + len(fields) * np.arange(values.shape[1], dtype=np.uint32)
        bits = jax.lax.bitcast_convert_type(values, jnp.uint32)
        total += _scrambled(_scrambled(bits) * (2 * places + 1)).sum(1, jnp.uint32)
    return total


def _scrambled(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser, which keeps 0. In a plain sum, two changes of sign would cancel."""
    bits = (bits ^ bits >> 16) * np.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * np.uint32(0xC2B2AE35)
    return bits ^ bits >> 16
