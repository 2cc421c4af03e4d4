"""The entries of `obs` that a user adds."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from jax.typing import ArrayLike

from libero_mjx.errors import InvalidTypeError, InvalidValueError, users_code
from libero_mjx.state import State

if TYPE_CHECKING:
    from libero_mjx.sim.simulator import Simulator

ExtraObs = Callable[[Any, State], Mapping[str, ArrayLike]]  # of an `Env` or a `Suite`


def given_its_env(function: ExtraObs | None, face: type) -> ExtraObs | None:
    """As a function of a simulator, since an evaluation builds its own from the same settings."""
    if function is not None and not callable(function):
        raise InvalidTypeError(f"extra_obs must be a function (env, state), not {function!r}.")
    return function and functools.partial(_call, function, face)


def _call(function: ExtraObs, face: type, simulator: "Simulator", state: State) -> Any:
    env = face(simulator)
    with users_code():
        return function(env, state)


def with_extra_obs(simulator: "Simulator", state: State) -> State:
    if simulator.settings.extra_obs is None:
        return state
    entries = simulator.settings.extra_obs(simulator, state)
    if not isinstance(entries, Mapping) or not all(isinstance(key, str) for key in entries):
        raise InvalidTypeError(f"extra_obs must return a dict of arrays by name, not {entries!r}.")
    if taken := entries.keys() & state.obs.keys():
        raise InvalidValueError(f"extra_obs gives {min(taken)!r}, which obs has already.")
    return state.replace(obs=state.obs | {key: jnp.asarray(x) for key, x in entries.items()})
