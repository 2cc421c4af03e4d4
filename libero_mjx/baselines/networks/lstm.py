"""BC-RESNET-RNN's two LSTM layers, from a state of zeros."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from libero_mjx.baselines.networks.layers import Mode, uniform_for


class Lstm(nn.Module):
    size: int

    @nn.compact
    def __call__(self, x: jax.Array, mode: Mode) -> jax.Array:
        for number in range(2):
            x = _Layer(self.size, name=f"layer_{number}")(x)
        return x


class _Layer(nn.Module):
    """It has two biases, as PyTorch's has, since an optimiser moves their sum twice as fast."""

    size: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def parameter(name: str, *rows: int) -> jax.Array:
            return self.param(name, uniform_for(self.size), (*rows, 4 * self.size))

        inputs = x @ parameter("input_weights", x.shape[-1]) + parameter("input_bias")
        inputs += parameter("hidden_bias")
        hidden_weights = parameter("hidden_weights", self.size)

        outputs: list[jax.Array] = []
        cell = jnp.zeros((), x.dtype)
        for gates in jnp.unstack(inputs, axis=1):
            if outputs:
                gates += outputs[-1] @ hidden_weights
            admit, forget, candidate, emit = jnp.split(gates, 4, axis=-1)
            cell = nn.sigmoid(forget) * cell + nn.sigmoid(admit) * nn.tanh(candidate)
            outputs.append(nn.sigmoid(emit) * nn.tanh(cell))
        return jnp.stack(outputs, axis=1)
