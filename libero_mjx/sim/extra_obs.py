"""The entries of `obs` that a user adds."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
from jax.typing import ArrayLike

from libero_mjx.errors import InvalidTypeError, InvalidValueError, users_code
from libero_mjx.state import State

if TYPE_CHECKING:
    from libero_mjx.sim.simulator import Simulator

ExtraObs = Callable[[Any, State], Mapping[str, ArrayLike]]  # of an `Env` or a `Suite`
# The keys of `obs`, and those that a policy on the host gets beside them.
_TAKEN = (
    "eef_pos", "eef_quat", "arm_joint_pos", "arm_joint_vel", "gripper_joint_pos",
    "gripper_joint_vel", "object_pos", "object_quat", "object_mask",
    "instruction", "task_id", "seed", "steps", "slot", "is_first", "history_slot",
)  # fmt: skip


class BoundObs(NamedTuple):
    """It makes its own env from a simulator, since an evaluation builds one from the settings."""

    function: ExtraObs
    face: Callable[["Simulator"], Any]


def given_its_env(function: ExtraObs | None, face: type) -> BoundObs | None:
    if function is not None and not callable(function):
        raise InvalidTypeError(f"extra_obs must be a function (env, state), not {function!r}.")
    return None if function is None else BoundObs(function, face)


def is_extra(key: str) -> bool:
    return key not in _TAKEN and not key.endswith("_rgb")


def with_extra_obs(simulator: "Simulator", state: State) -> State:
    """The state has no pictures yet, since an evaluation draws them only when a policy asks."""
    if (extra := simulator.settings.extra_obs) is None:
        return state
    env = extra.face(simulator)
    with users_code():
        entries = extra.function(env, state)
    if not isinstance(entries, Mapping) or not all(isinstance(key, str) for key in entries):
        raise InvalidTypeError(f"extra_obs must return a dict of arrays by name, not {entries!r}.")
    if taken := [key for key in entries if not is_extra(key)]:
        raise InvalidValueError(f"extra_obs gives {taken[0]!r}, a name that is already in use.")
    return state.replace(obs=state.obs | {key: jnp.asarray(x) for key, x in entries.items()})
