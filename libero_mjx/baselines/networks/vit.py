"""BC-VIT-T's encoder, in which a step's patches and the instruction meet in a transformer."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.baselines.architecture import Architecture
from libero_mjx.baselines.networks.layers import BatchNorm, Mode, convolution, linear
from libero_mjx.baselines.networks.transformer import Transformer


class VitEncoder(nn.Module):
    architecture: Architecture

    @nn.compact
    def __call__(self, pictures: list[jax.Array], embedding: jax.Array, mode: Mode) -> jax.Array:
        width = self.architecture.patch_size
        patches = [
            _Patches(self.architecture.channels, width, name=f"camera_{camera}")(picture, mode)
            for camera, picture in enumerate(pictures)
        ]
        *front, count, _ = patches[0].shape

        def table(name: str, rows: int) -> jax.Array:
            return self.param(name, nn.initializers.normal(1), (rows, width), jnp.float32)

        def at_each_step(token: jax.Array) -> jax.Array:
            return jnp.broadcast_to(token, (*front, 1, width))

        seen = jnp.concatenate(patches, axis=2) + table("positions", len(patches) * count)
        told = at_each_step(linear(embedding, width, "language")[:, None, None])
        sources = np.append(np.arange(len(patches)).repeat(count), len(patches))
        tokens = jnp.concatenate([seen, told], axis=2) + table("sources", len(patches) + 1)[sources]
        tokens = jnp.concatenate([at_each_step(table("summary", 1)), tokens], axis=2)
        tokens = Transformer(self.architecture.spatial, name="transformer")(tokens, mode)
        return linear(tokens[:, :, 0], self.architecture.token_size, "output")


class _Patches(nn.Module):
    channels: int
    width: int

    @nn.compact
    def __call__(self, pictures: jax.Array, mode: Mode) -> jax.Array:
        x = convolution(pictures, self.channels, 7, "stem", stride=2, padding=3)
        x = nn.relu(BatchNorm(name="stem_norm")(x, mode))
        x = convolution(x, self.width, 8, "patches", stride=8, use_bias=True)
        return BatchNorm(name="patches_norm")(x, mode).reshape(*x.shape[:2], -1, self.width)
