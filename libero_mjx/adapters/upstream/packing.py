"""A state and its `readings` as one row of 32-bit words, which is cheap to send and to step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.adapters.upstream.readings import readings
from libero_mjx.state import State


class Packing:
    def __init__(self, like: State) -> None:
        self.like = like
        self._leaves, self._tree = jax.tree.flatten(like)
        first = jax.eval_shape(readings, like).size
        ends = (first + np.cumsum([leaf.size for leaf in self._leaves])).tolist()
        self._columns = list(map(slice, [first, *ends], ends))

    def packed(self, state: State) -> jax.Array:
        """The readings come first."""
        parts = (
            jnp.asarray(leaf, np.uint32 if like.dtype == bool else like.dtype).ravel()
            for leaf, like in zip(jax.tree.leaves(state), self._leaves, strict=True)
        )
        return jnp.concatenate([part.view(np.uint32) for part in (readings(state), *parts)])

    def unpacked(self, words: Any) -> State:
        """From NumPy's array or JAX's."""

        def leaf(like: Any, columns: slice) -> Any:
            own = words[columns]
            return (own != 0 if like.dtype == bool else own.view(like.dtype)).reshape(like.shape)

        return jax.tree.unflatten(self._tree, list(map(leaf, self._leaves, self._columns)))
