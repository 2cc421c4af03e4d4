"""PackNet's record of which task owns each weight of the convolutions and the linear layers.

It maps the path of a kernel to an array of its shape. 0 is for a free weight, and k + 1 for task k.
"""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict

from libero_mjx._jax.tables import Array, Column, PyTree

Owners = Mapping[str, Array]
FREE = 0


def by_path(tree: PyTree) -> dict[str, Column]:
    return flatten_dict(tree, sep=".")


def from_paths(leaves: Mapping[str, Array]) -> PyTree:
    return unflatten_dict(leaves, sep=".")


def all_free(weights: PyTree) -> Owners:
    kernels = {path: x for path, x in by_path(weights).items() if path.endswith(".kernel")}
    return {path: jnp.full(x.shape, FREE, jnp.int16) for path, x in kernels.items()}


def only_where(tree: PyTree, owners: Owners, keeps: Callable[[Column], jax.Array]) -> PyTree:
    """Zeroes the entries of the kernels whose owner fails the test."""
    leaves = by_path(tree)
    kept = {path: jnp.where(keeps(owner), leaves[path], 0) for path, owner in owners.items()}
    return from_paths(leaves | kept)


def weights_of_task(weights: PyTree, owners: Owners, task: int) -> PyTree:
    """Without the free weights and those of later tasks, the network is as that task left it."""
    return only_where(weights, owners, lambda owner: (owner != FREE) & (owner <= task + 1))
