"""Small-matrix algebra on arrays whose last axis runs over envs.

With envs last, every operation is one SIMD loop on a CPU and one coalesced kernel on a GPU.
Products are multiplies and sums, which beat `dot` at these sizes and never drop to TF32.
"""

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import materialise


def contract(a: jax.Array, b: jax.Array, axis: int) -> jax.Array:
    """The sum of `a * b` over `axis`. Spelled out, since XLA's reductions are slow at this size."""
    terms = [
        x * y for x, y in zip(jnp.unstack(a, axis=axis), jnp.unstack(b, axis=axis), strict=True)
    ]
    return materialise(sum(terms[1:], terms[0]))


@jax.jit
def matmul(a: jax.Array, b: jax.Array) -> jax.Array:
    return contract(a[..., :, :, None, :], b[..., None, :, :, :], -3)


@jax.jit
def matvec(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    return contract(matrix, vector[..., None, :, :], -2)


def transpose(matrix: jax.Array) -> jax.Array:
    return jnp.swapaxes(matrix, -2, -3)


def cumsum(values: jax.Array, reverse: bool = False) -> jax.Array:
    """Along the first axis."""
    mask = np.tri(len(values), dtype=np.float32)
    mask = np.expand_dims(mask.T if reverse else mask, tuple(range(2, values.ndim + 1)))
    return contract(jnp.asarray(mask), values[None], 1)


def solve(matrix: jax.Array, right: jax.Array) -> jax.Array:
    """`matrix⁻¹ right` for a positive definite matrix, by Gauss-Jordan elimination."""
    size = matrix.shape[-2]
    rows = materialise(jnp.concatenate([matrix, right], axis=-2))
    for index, unit in enumerate(np.eye(size, dtype=np.float32)[:, :, None, None]):
        column, row = rows[..., :, :1, :], rows[..., index : index + 1, 1:, :]
        # At a singular pose a pivot is rounding error, of either sign. Any less could overflow.
        noise = 1e-6 * matrix[..., index : index + 1, index : index + 1, :] + 1e-7
        pivot = jnp.maximum(abs(column[..., index : index + 1, :, :]), noise)
        rows = materialise(rows[..., :, 1:, :] - (column - unit) * row / pivot)
    return rows
