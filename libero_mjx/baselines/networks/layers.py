"""Layers that start and behave as PyTorch's do, which differs from Flax's defaults."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

_EPSILON, _MOMENTUM = 1e-5, 0.1


class Mode(NamedTuple):
    """The default is for acting."""

    dropout: float = 0.0
    # For each window, whether batch norm counts it. With None, it uses its stored statistics.
    counted: jax.Array | None = None


def uniform_for(fan_in: int) -> nn.initializers.Initializer:
    bound = 1 / math.sqrt(fan_in)
    return lambda key, shape, dtype=jnp.float32: jax.random.uniform(
        key, shape, dtype, -bound, bound
    )


def linear(x: jax.Array, size: int, name: str, use_bias: bool = True) -> jax.Array:
    start = uniform_for(x.shape[-1])
    return nn.Dense(size, use_bias, kernel_init=start, bias_init=start, name=name)(x)


def convolution(
    x: jax.Array,
    channels: int,
    side: int,
    name: str,
    *,
    stride: int = 1,
    padding: int = 0,
    use_bias: bool = False,
    start: nn.initializers.Initializer | None = None,
) -> jax.Array:
    start = start or uniform_for(side * side * x.shape[-1])
    return nn.Conv(
        channels,
        (side, side),
        stride,
        padding,
        use_bias=use_bias,
        kernel_init=start,
        bias_init=start,
        name=name,
    )(x)


def layer_norm(x: jax.Array, name: str) -> jax.Array:
    return nn.LayerNorm(_EPSILON, use_fast_variance=False, name=name)(x)


def dropout(x: jax.Array, mode: Mode, shared_axes: tuple[int, ...] = ()) -> jax.Array:
    return nn.Dropout(mode.dropout, shared_axes, deterministic=False)(x)


class BatchNorm(nn.Module):
    """It stores the unbiased variance, and leaves out the windows that only fill up a batch."""

    first_variance: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        channels = x.shape[-1]
        scale = self.param("scale", nn.initializers.ones, (channels,), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (channels,), jnp.float32)
        stored_mean = self.variable("statistics", "mean", jnp.zeros, channels, jnp.float32)
        stored_variance = self.variable(
            "statistics", "variance", jnp.full, channels, self.first_variance, jnp.float32
        )
        mean, variance = stored_mean.value, stored_variance.value
        if mode.counted is not None:
            cells = x.reshape(len(x), -1, channels)
            shares = mode.counted[:, None] / mode.counted.sum().astype(x.dtype)
            mean = (shares * cells.mean(1)).sum(0)
            variance = (shares * jnp.square(cells - mean).mean(1)).sum(0)
            count = cells.shape[1] * mode.counted.sum().astype(x.dtype)
            stored_mean.value += _MOMENTUM * (mean - stored_mean.value)
            unbiased = variance * count / jnp.maximum(count - 1, 1)
            stored_variance.value += _MOMENTUM * (unbiased - stored_variance.value)
        return (x - mean) * (scale * jax.lax.rsqrt(variance + _EPSILON)) + bias
