"""What a variation does to a picture after it is drawn."""

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import only_where
from libero_mjx._jax.tables import random_index
from libero_mjx.variation import Variation, joined_seed


def sensed(picture: jax.Array, variation: Variation, step: jax.Array, camera: int) -> jax.Array:
    """With its gain, its block and noise that is drawn anew for each step and camera."""
    is_changed = (variation.gain != 1) | (variation.occlusion > 0)
    is_changed |= variation.noise + variation.added_noise > 0
    return only_where(_corrupted)(is_changed, picture, picture, variation, step, jnp.int32(camera))


def _corrupted(
    picture: jax.Array, variation: Variation, step: jax.Array, camera: jax.Array
) -> jax.Array:
    key = jax.random.fold_in(jax.random.key(joined_seed(variation.noise_seed)), step)
    noise_key, block_key = jax.random.split(jax.random.fold_in(key, camera))
    shape = np.array(picture.shape[:2])
    sides = jnp.round(shape * jnp.sqrt(jnp.minimum(variation.occlusion, 1))).astype(jnp.int32)
    corner = random_index(block_key, shape - sides + 1, (2,))
    offsets = np.moveaxis(np.indices(picture.shape[:2]), 0, -1) - corner
    is_covered = ((offsets >= 0) & (offsets < sides)).all(-1, keepdims=True)
    deviation = variation.noise + variation.added_noise
    noise = deviation * jax.random.normal(noise_key, picture.shape, jnp.float32)
    return jnp.where(is_covered, 0, picture * variation.gain + noise).clip(0, 255).astype(jnp.uint8)
