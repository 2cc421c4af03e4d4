"""What `jax.grad` does at a function that has no derivative."""

import functools
from collections.abc import Callable

import jax
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values

from libero_mjx._jax.tables import PyTree, Tree
from libero_mjx.errors import InvalidValueError


def without_gradient(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """`function`, with an error for a loss whose gradient would pass through it.

    A gradient of zero would be wrong, and nothing would show it. The error comes in the backward
    pass, so that `stop_gradient` does as well on the result as on the arguments.
    """

    @functools.wraps(function)
    def guarded(*args: PyTree) -> Tree:
        return _depending_on(args, function(*jax.lax.stop_gradient(args)))

    return guarded


@jax.custom_vjp
def _depending_on(args: PyTree, result: PyTree) -> PyTree:
    return result


def _forward(args: PyTree, result: PyTree) -> tuple[PyTree, None]:
    return custom_vjp_primal_tree_values(result), None


def _backward(_: None, cotangents: PyTree) -> tuple[None, None]:
    if not all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(cotangents)):
        raise InvalidValueError(
            "The physics has no gradient, and this loss asks for one through `step` or `settle`. "
            "For a policy gradient, write env.step(state, jax.lax.stop_gradient(action)). "
            "See docs/training.md."
        )
    return None, None


_depending_on.defvjp(_forward, _backward, symbolic_zeros=True)
