"""Lets the inside of `step` see the whole batch, and gives each env the same bits in any batch.

XLA's CPU backend rounds differently as it fuses and vectorises code for each shape. So on a CPU,
arithmetic runs in kernels of one fixed shape that XLA may not merge with the code around them.
"""

import itertools
import math
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

from libero_mjx._jax.devices import on_cpu
from libero_mjx._jax.memory import check_fits
from libero_mjx._jax.tables import PyTree, Tree, row, take
from libero_mjx._util.interrupts import uninterrupted

ENVS_PER_CORE = 32  # a batch that keeps one core busy


def over_envs(batched: Callable[..., Tree]) -> Callable[..., Tree]:
    """Turns a function of a leading env axis into one of a single env.

    Any nesting of `vmap` around the result reaches `batched` as one flat batch.

    JAX keeps `batched` for as long as a jitted function that called it lives. So `batched` may
    refer only weakly to an object that holds that function, or neither would ever be freed.
    """
    flat = jax.custom_batching.custom_vmap(batched)

    @flat.def_vmap
    def merge_axes(size: int, is_batched: list[PyTree], *args: PyTree) -> tuple[Tree, PyTree]:
        full = jax.tree.map(
            lambda x, has_axis: x if has_axis else jnp.broadcast_to(x, (size, *x.shape)),
            args,
            tuple(is_batched),
        )
        inner = jax.tree.leaves(full)[0].shape[1]
        result = flat(*jax.tree.map(lambda x: x.reshape(size * inner, *x.shape[2:]), full))
        # What has no env axis is not stored once for each.
        own = itertools.compress(jax.tree.leaves(args), jax.tree.leaves(is_batched))
        check_fits(size * inner, (list(own), result))
        return (
            jax.tree.map(lambda x: x.reshape(size, inner, *x.shape[1:]), result),
            jax.tree.map(lambda _: True, result),
        )

    return lambda *args: take(flat(*take(args, None)), 0)


def in_batches(function: Callable[..., Tree], size: int, *inputs: PyTree) -> Iterator[Tree]:
    """The result for each row of `inputs`, on the host, from `function(*batch, is_real)`.

    Batches of one size compile once. `is_real` is false for the rows that fill up the last.
    """
    count = len(jax.tree.leaves(inputs)[0])
    for first in range(0, count, size):
        rows = np.arange(first, first + size)
        with uninterrupted():
            results = jax.device_get(function(*take(inputs, rows % count), rows < count))
        yield from (take(results, place) for place in np.flatnonzero(rows < count))


def for_each_env(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """`vmap`, with results that do not depend on the batch."""
    if not on_cpu():
        return jax.vmap(function)
    kernel = _sealed(function)
    return lambda *args: jax.lax.map(lambda row: kernel(*row), args)


def where_needed(test: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """`needed & vmap(test)(*args)` as a function of `needed, *args`. A CPU skips the other rows."""
    if not on_cpu():
        return lambda needed, *args: needed & jax.vmap(test)(*args)
    kernel = _sealed(test)

    def sparse(needed: jax.Array, *args: jax.Array) -> jax.Array:
        if not (count := len(needed)):
            return needed
        rows = jnp.append(jnp.where(needed, jnp.arange(count), count), count)
        next_needed = jax.lax.cummin(rows, reverse=True)

        def test_row(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            row, passed = carry
            return next_needed[row + 1], passed.at[row].set(kernel(*(arg[row] for arg in args)))

        return jax.lax.while_loop(
            lambda carry: carry[0] < count, test_row, (next_needed[0], needed)
        )[1]

    return sparse


def only_where(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """`function(*args) if is_due else otherwise`, as a function of `is_due, otherwise, *args`.

    It takes one env. Under `vmap`, `lax.cond` would run `function` for every env, and this runs it
    for those that are due: one by one on a CPU, and an eighth of the batch at a time on a GPU.
    """

    def batched(is_due: jax.Array, otherwise: Tree, *args: PyTree) -> Tree:
        if not (count := len(is_due)):
            return otherwise
        size = 1 if on_cpu() else math.ceil(count / 8)
        (due,) = jnp.nonzero(is_due, size=size * math.ceil(count / size), fill_value=count)

        def run_group(index: jax.Array, results: Tree) -> Tree:
            rows = due.reshape(-1, size)[index]
            new = jax.vmap(function)(*row(args, rows))
            return jax.tree.map(lambda x, y: x.at[rows].set(y, mode="drop"), results, new)

        if count == 1:  # XLA would hoist the work out of a loop, and so always do it
            return jax.lax.cond(is_due[0], run_group, lambda _, results: results, 0, otherwise)
        return jax.lax.fori_loop(0, (is_due.sum() + size - 1) // size, run_group, otherwise)

    return over_envs(batched)


def materialise(value: Tree) -> Tree:
    """Makes XLA store `value`, where it would work it out again for each element that reads it."""
    if on_cpu() and jax.__version_info__ < (0, 12):
        # These versions drop barriers before they fuse, which makes code several times slower.
        with set_xla_metadata(inlineable="false"):
            return _identity(value)
    return jax.lax.optimization_barrier(value)


def select(condition: jax.Array, if_true: Tree, if_false: Tree) -> Tree:
    """`where` over two pytrees, for a condition on their leading axes."""
    return jax.tree.map(
        lambda a, b: jnp.where(jnp.expand_dims(condition, range(condition.ndim, a.ndim)), a, b),
        if_true,
        if_false,
    )


@jax.jit
def _identity(value: Tree) -> Tree:
    return value


def _sealed(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """A call that XLA compiles on its own, whatever surrounds it."""

    @jax.jit
    def body(*args: PyTree) -> Tree:
        with set_xla_metadata(inlineable=None):  # it is for the call, not for what is inside
            return function(*args)

    def call(*args: PyTree) -> Tree:
        with set_xla_metadata(inlineable="false"):
            return body(*args)

    return call
