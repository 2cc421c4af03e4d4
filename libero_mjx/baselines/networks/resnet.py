"""The first half of ResNet-18, conditioned on the instruction by FiLM, and its keypoints."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.baselines.networks.layers import BatchNorm, Mode, convolution, linear

_convolution = functools.partial(
    convolution, start=nn.initializers.variance_scaling(2, "fan_out", "normal")
)
# Upstream's constructor sends a black picture through the encoder, which moves the variance once.
_BatchNorm = functools.partial(BatchNorm, first_variance=0.9)


class ResNetEncoder(nn.Module):
    channels: int
    size: int

    @nn.compact
    def __call__(self, pictures: jax.Array, embedding: jax.Array, mode: Mode) -> jax.Array:
        x = _convolution(pictures, self.channels, 7, "stem", stride=2, padding=3)
        x = _max_pool(nn.relu(_BatchNorm(name="stem_norm")(x, mode)))
        for number, factor in enumerate((1, 1, 2, 2), start=1):
            x = _Block(factor * self.channels, name=f"block_{number}")(x, mode)
            film = linear(embedding, 2 * x.shape[-1], f"film_{number}")
            shift, gain = jnp.split(film[:, None, None, None], 2, axis=-1)
            x = (1 + gain) * x + shift
        maps = convolution(x, self.size // 2, 1, "keypoints", use_bias=True)
        return linear(_spatial_softmax(maps), self.size, "output")


class _Block(nn.Module):
    channels: int

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        stride = self.channels // x.shape[-1]
        y = _convolution(x, self.channels, 3, "conv_1", stride=stride, padding=1)
        y = nn.relu(_BatchNorm(name="norm_1")(y, mode))
        y = _BatchNorm(name="norm_2")(_convolution(y, self.channels, 3, "conv_2", padding=1), mode)
        if stride > 1:
            x = _convolution(x, self.channels, 1, "shortcut", stride=stride)
            x = _BatchNorm(name="shortcut_norm")(x, mode)
        return nn.relu(x + y)


def _max_pool(x: jax.Array) -> jax.Array:
    """Of x >= 0, over 3 x 3 cells with stride 2. On a CPU, XLA's own has a slow gradient."""
    for axis in (x.ndim - 3, x.ndim - 2):
        size = x.shape[axis]
        x = jnp.pad(x, [(1, 1) if each == axis else (0, 0) for each in range(x.ndim)])
        shifted = (jax.lax.slice_in_dim(x, first, first + size, 2, axis) for first in range(3))
        x = functools.reduce(jnp.maximum, shifted)
    return x


def _spatial_softmax(maps: jax.Array) -> jax.Array:
    """The expected row of each map, and then the expected column of each, from -1 to 1."""
    weights = nn.softmax(maps, axis=(-3, -2))
    places = np.linspace(-1, 1, maps.shape[-2], dtype=np.float32)[:, None]
    rows, columns = ((weights.sum(other) * places).sum(-2) for other in (-2, -3))
    return jnp.concatenate([rows, columns], axis=-1)
