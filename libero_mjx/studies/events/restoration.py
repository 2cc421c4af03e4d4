"""A simple image restoration, as an example for the option `restore_image`."""

import jax
import jax.numpy as jnp
import numpy as np

_NOISY_ABOVE = 5.0  # the estimated deviation, of 255
_LEAST_BLOCK = 5  # pixels a side


def denoise_and_inpaint(picture: jax.Array) -> jax.Array:
    """Smooths sensor noise, and fills black blocks from around them.

    It goes by the picture alone, and returns one without such noise as it is.
    """
    values = jnp.asarray(picture, jnp.float32)
    is_black = (values == 0).all(-1, keepdims=True).astype(jnp.float32)
    in_block = _spread(1 - _spread(1 - is_black, _LEAST_BLOCK), _LEAST_BLOCK)
    known = 1 - in_block
    restored = (values * known).sum((0, 1)) / known.sum().clip(1)
    # From wide to narrow, so that each pixel takes the nearest colours that are known.
    for passes in (256, 32, 4, 1):
        weight = _blurred(known, passes)
        restored = jnp.where(weight > 0.01, _blurred(values * known, passes) / weight, restored)
    is_noisy = _noise(values, known[..., 0] > 0) > _NOISY_ABOVE
    return jnp.where(is_noisy, jnp.round(restored).clip(0, 255), values).astype(jnp.uint8)


def _noise(values: jax.Array, known: jax.Array) -> jax.Array:
    """From red minus green, where a texture hardly shows but noise does."""
    hue = values[..., 0] - values[..., 1]
    roughness = abs(hue[1:, 1:] - hue[1:, :-1] - hue[:-1, 1:] + hue[:-1, :-1])
    median = jnp.nanmedian(jnp.where(known[1:, 1:], roughness, jnp.nan))
    return median / (0.6745 * np.sqrt(8))


def _spread(mask: jax.Array, side: int) -> jax.Array:
    return jax.lax.reduce_window(
        mask, np.float32(0), jax.lax.max, (side, side, 1), (1, 1, 1), "SAME"
    )


def _blurred(values: jax.Array, passes: int) -> jax.Array:
    """As that many passes of (1, 2, 1) / 4 along each axis."""
    down, across = (
        np.exp(-(np.subtract.outer(*[np.arange(side)] * 2) ** 2) / passes) / np.sqrt(np.pi * passes)
        for side in values.shape[:2]
    )
    return jnp.einsum(
        "ij,jkc,lk->ilc", np.float32(down), values, np.float32(across), precision="highest"
    )
