"""A stack of pre-norm transformer blocks, and one that runs over the steps of a window."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.baselines.architecture import TransformerSize
from libero_mjx.baselines.networks.layers import Mode, dropout, layer_norm, linear


class Transformer(nn.Module):
    size: TransformerSize

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode, mask: np.ndarray | None = None) -> jax.Array:
        for number in range(self.size.blocks):
            x = _Block(self.size, name=f"block_{number}")(x, mode, mask)
        return x


class _Block(nn.Module):
    size: TransformerSize

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode, mask: np.ndarray | None) -> jax.Array:
        heads, head_size, width = self.size.heads, self.size.head_size, x.shape[-1]
        y = linear(layer_norm(x, "attention_norm"), 3 * heads * head_size, "qkv", use_bias=False)
        query, key, value = jnp.unstack(y.reshape(*x.shape[:-1], 3, heads, head_size), axis=-3)
        y = nn.dot_product_attention(query, key, value, mask=mask)
        x += dropout(linear(y.reshape(*x.shape[:-1], -1), width, "attention_output"), mode)

        y = linear(layer_norm(x, "mlp_norm"), self.size.mlp_size, "mlp_1")
        y = dropout(linear(dropout(nn.gelu(y, approximate=False), mode), width, "mlp_2"), mode)
        # Upstream's stochastic depth reaches this branch only.
        return x + dropout(y, mode, shared_axes=(-2, -1))


def time_frequencies(width: int) -> np.ndarray:
    return 10 ** -(np.arange(0, width, 2) / width)


class TemporalTransformer(nn.Module):
    """A token sees those of its own step and of earlier ones. A step gives its first token."""

    size: TransformerSize

    @nn.compact
    def __call__(self, tokens: jax.Array, mode: Mode) -> jax.Array:
        windows, steps, count, width = tokens.shape
        angles = np.outer(np.arange(steps), time_frequencies(width))
        tokens += np.hstack([np.sin(angles), np.cos(angles)]).astype(tokens.dtype)[:, None]
        step = np.arange(steps).repeat(count)
        x = Transformer(self.size, name="transformer")(
            tokens.reshape(windows, -1, width), mode, step[:, None] >= step
        )
        return x[:, ::count]
