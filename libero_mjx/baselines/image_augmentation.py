"""Colour jitter, as torchvision defines it, and a random shift. A window gets one draw of each."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from libero_mjx._jax.batching import for_each_env

_JITTERED_SHARE, _STRENGTH, _MARGIN = 0.9, 0.3, 4
_LUMA = np.array([0.2989, 0.587, 0.114], np.float32)


def augment(pictures: jax.Array, key: jax.Array) -> jax.Array:
    """Takes (window, ..., row, column, 3), from 0 to 1."""
    return for_each_env(_augment_window)(pictures, jax.random.split(key, len(pictures)))


def _augment_window(pictures: jax.Array, key: jax.Array) -> jax.Array:
    use_key, order_key, amount_key, shift_key = jax.random.split(key, 4)
    amounts = jax.random.uniform(amount_key, (4,), pictures.dtype, -_STRENGTH, _STRENGTH)
    jittered = jitter(pictures, jax.random.permutation(order_key, 4), amounts)
    pictures = jnp.where(jax.random.bernoulli(use_key, _JITTERED_SHARE), jittered, pictures)
    # Upstream's crop never takes the last offset, so a shift is from -4 to 3.
    return shift(pictures, jax.random.randint(shift_key, (2,), -_MARGIN, _MARGIN, jnp.int32))


def jitter(pictures: jax.Array, order: jax.Array, amounts: jax.Array) -> jax.Array:
    """Changes the brightness, contrast, saturation and hue, which are 0 to 3 in `order`."""
    changes: list[Callable[..., jax.Array]] = [
        functools.partial(_away_from, lambda x: 0.0),
        functools.partial(_away_from, lambda x: _grey(x).mean((-3, -2), keepdims=True)),
        functools.partial(_away_from, _grey),
        _turn_hue,
    ]
    return jax.lax.fori_loop(
        0, 4, lambda i, x: jax.lax.switch(order[i], changes, x, amounts[order[i]]), pictures
    )


def shift(pictures: jax.Array, offsets: jax.Array) -> jax.Array:
    """The pixels of the edge fill the gap."""
    for axis, offset in zip((-3, -2), offsets, strict=True):
        pictures = pictures.take(jnp.arange(pictures.shape[axis]) + offset, axis, mode="clip")
    return pictures


def _grey(pictures: jax.Array) -> jax.Array:
    red, green, blue = jnp.split(pictures, 3, axis=-1)
    return _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue


def _away_from(
    base_of: Callable[[jax.Array], ArrayLike], pictures: jax.Array, amount: jax.Array
) -> jax.Array:
    return jnp.clip(pictures + amount * (pictures - base_of(pictures)), 0, 1)


def _turn_hue(pictures: jax.Array, turns: jax.Array) -> jax.Array:
    red, green, blue = jnp.split(pictures, 3, axis=-1)
    value = jnp.maximum(red, jnp.maximum(green, blue))
    chroma = value - jnp.minimum(red, jnp.minimum(green, blue))
    # In sixths of a turn, from the nearest of red, green and blue.
    is_red, is_green = value == red, value == green
    lean = jnp.where(is_red, green - blue, jnp.where(is_green, blue - red, red - green))
    hue = jnp.where(is_red, 0, jnp.where(is_green, 2, 4)) + lean / jnp.where(chroma, chroma, 1)
    phase = hue + 6 * turns + np.array([5, 3, 1], np.float32)
    phase -= 6 * jnp.floor(phase / 6)
    return value - chroma * jnp.clip(jnp.minimum(phase, 4 - phase), 0, 1)
