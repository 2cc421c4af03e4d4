"""Runs several action sequences from one state."""

import functools
import weakref
from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp

from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.errors import InvalidTypeError, InvalidValueError
from libero_mjx.state import State
from libero_mjx.steppable import Steppable, tasks_of
from libero_mjx.tasks import Tasks

# One jitted function for each env, which goes when the env does.
_programs: weakref.WeakKeyDictionary[Steppable, Callable[..., State]] = weakref.WeakKeyDictionary()


def branch(env: Steppable, state: State, actions: chex.Array) -> State:
    """The state after every step of every branch, with leading axes (branches, steps).

    It is pure, so `jax.vmap` runs it from many states. Success does not stop a branch.

    Args:
        env: An `Env` or a `Suite`.
        state: Of one env.
        actions: (branches, steps, 7).
    """
    if not isinstance(env, Steppable) or not isinstance(state, State):
        raise InvalidTypeError("branch takes an Env or a Suite, then a State, and then actions.")
    actions = jnp.asarray(actions, jnp.float32)
    if actions.shape[2:] != (ACTION_SIZE,) or not actions.size:
        raise InvalidValueError(
            f"actions must have shape (branches, steps, {ACTION_SIZE}), not {actions.shape}."
        )
    if env not in _programs:
        _programs[env] = jax.jit(functools.partial(futures, tasks_of(env)))
    return _programs[env](state, actions)


def futures(
    tasks: Tasks, state: State, actions: jax.Array, is_due: jax.Array | None = None
) -> State:
    """`branch`. A step that is not due, by branch and step, leaves the state as it is."""

    def step(state: State, inputs: tuple[jax.Array, jax.Array | None]) -> tuple[State, State]:
        after = tasks.step(state, inputs[0], is_due=inputs[1])
        return after, after

    return jax.vmap(lambda inputs: jax.lax.scan(step, state, inputs)[1])((actions, is_due))
