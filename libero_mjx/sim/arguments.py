"""Checks what callers pass to a simulator, as far as a traced value allows."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from libero_mjx._util.forks import refuse_forked_child
from libero_mjx.errors import InvalidTypeError, InvalidValueError, whole_number

Index = int | jax.Array


def one_key(key: jax.Array) -> jax.Array:
    refuse_forked_child()
    is_typed = jax.dtypes.issubdtype(jnp.asarray(key).dtype, jax.dtypes.prng_key)
    if jnp.ndim(key) != (0 if is_typed else 1):
        raise InvalidTypeError(
            "A reset takes one key from jax.random.key. Use jax.vmap for a batch."
        )
    return key


def one_index(name: str, value: ArrayLike) -> Index:
    """A Python int, unless the value is being traced."""
    refuse_forked_child()
    array = value if isinstance(value, jax.core.Tracer) else np.asarray(value)
    if array.shape != () or not (array.dtype.kind in "iu" or type(value) is int):
        raise InvalidTypeError(
            f"{name} must be one integer, not {array.dtype} of shape {array.shape}. "
            "Use jax.vmap for a batch."
        )
    return jnp.asarray(array) if isinstance(array, jax.core.Tracer) else int(array)


def seed_bits(name: str, seed: ArrayLike) -> ArrayLike:
    """32 bits, from an integer or from a random key."""
    if isinstance(seed, jax.Array) and jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
        return jax.random.bits(one_key(seed), dtype=jnp.uint32)
    seed = one_index(name, seed)
    return whole_number(name, seed, least=0, most=2**32 - 1) if isinstance(seed, int) else seed


def factors(name: str, value: ArrayLike, count: int | None = None) -> jax.Array:
    """One number, or `count` of them."""
    array = jnp.asarray(value, jnp.float32)
    if array.shape not in ((), (count,)):
        many = f", or {count}, one for each object" if count is not None else ""
        raise InvalidValueError(f"{name} is one factor{many}. Its shape is {array.shape}.")
    return array
