"""Tasks differ in size. Padded to one shape, they are rows of a table that one program indexes."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

Tree = TypeVar("Tree")
Array: TypeAlias = jax.Array | np.ndarray
# A field of a table. Its rows are made of any numbers, and `| Any` lets a type checker accept
# those while it still checks each use as that of a JAX array.
Column: TypeAlias = jax.Array | Any
# Nested arrays in a structure of the user's or a study's, which types cannot spell.
PyTree: TypeAlias = Any


def pad_to(array: Any, shape: Sequence[int]) -> Any:
    """Pads with zeros at the end of each axis."""
    widths = [(0, size - present) for size, present in zip(shape, np.shape(array), strict=True)]
    if not any(after for _, after in widths):
        return array
    return (jnp if isinstance(array, jax.Array) else np).pad(array, widths)


def stack(trees: Iterable[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def concatenate(trees: Iterable[Tree], axis: int = 0) -> Tree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *trees)


def take(tree: Tree, index: object) -> Tree:
    """`leaf[index]` of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def stack_padded(trees: Sequence[Tree]) -> Tree:
    """Stacks pytrees of NumPy arrays, padding each leaf with zeros, in 32-bit types."""

    def column(*leaves: ArrayLike) -> np.ndarray:
        shape = np.max([np.shape(leaf) for leaf in leaves], axis=0).tolist()
        stacked = np.stack([pad_to(leaf, shape) for leaf in leaves])
        return stacked.astype(
            {"f": np.float32, "i": np.int32, "u": np.uint32, "b": bool}[stacked.dtype.kind]
        )

    return jax.tree.map(column, *trees)


def row(table: Tree, index: ArrayLike | tuple[ArrayLike, ...]) -> Tree:
    """`take` for a traced index. One that is out of range takes the nearest row."""
    return jax.tree.map(lambda column: _entry(column, index), table)


def random_index(key: jax.Array, count: ArrayLike, shape: tuple[int, ...] = ()) -> jax.Array:
    """From 0 to `count` - 1. In 32 bits, so that `jax_enable_x64` changes no draw."""
    return jax.random.randint(key, shape, 0, count, jnp.int32)


@jax.jit  # so that columns of one shape are traced once
def _entry(column: jax.Array, index: ArrayLike | tuple[ArrayLike, ...]) -> jax.Array:
    return column.at[index].get(mode="clip", wrap_negative_indices=False)
