"""A state as one row of 32-bit words, which is cheap to send and to hand to JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.state import State


class Packing:
    """Its methods work on NumPy's arrays and on JAX's. `unpacked` takes a batch too."""

    def __init__(self, like: State) -> None:
        self._leaves, self._tree = jax.tree.flatten(like)
        ends = np.cumsum([leaf.size for leaf in self._leaves]).tolist()
        self._columns = list(map(slice, [0, *ends], ends))

    def blank_batch(self) -> State:
        """One state of ones, for its shapes."""
        ones = [np.ones((1, *like.shape), like.dtype) for like in self._leaves]
        return jax.tree.unflatten(self._tree, ones)

    def packed(self, state: State) -> Any:
        leaves = jax.tree.leaves(state)
        module: Any = jnp if any(isinstance(leaf, jax.Array) for leaf in leaves) else np
        parts = (
            module.asarray(leaf, np.uint32 if like.dtype == bool else like.dtype).ravel()
            for leaf, like in zip(leaves, self._leaves, strict=True)
        )
        return module.concatenate([part.view(np.uint32) for part in parts])

    def unpacked(self, words: Any) -> State:
        batch = words.shape[:-1]

        def leaf(like: Any, columns: slice) -> Any:
            own = words[..., columns]
            return (own != 0 if like.dtype == bool else own.view(like.dtype)).reshape(
                batch + like.shape
            )

        return jax.tree.unflatten(self._tree, list(map(leaf, self._leaves, self._columns)))
