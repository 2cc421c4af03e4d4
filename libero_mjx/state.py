"""The state of one environment."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization, struct

from libero_mjx.faults import Fault


@struct.dataclass
class State:
    """Everything that decides an episode's future, and what a policy sees of it.

    It is a pytree of plain arrays: copy it, save it, or mix two with `jnp.where`.
    """

    # What the caller reads. These follow from the fields below.
    obs: dict[str, jax.Array]
    goal: jax.Array  # one flag for each predicate of the goal, in the file's order
    success: jax.Array  # the goal holds now
    reward: jax.Array
    terminated: jax.Array  # by success
    truncated: jax.Array  # by the step limit

    fault: jax.Array  # the env stands still until it is reset
    fault_cause: jax.Array  # a `Fault`
    steps: jax.Array  # since settling
    init_id: jax.Array  # -1 after `reset_from`
    task_id: jax.Array  # the position in a suite's tasks

    time: jax.Array
    qpos: jax.Array  # in upstream's joint order
    qvel: jax.Array
    fixture_poses: jax.Array  # (fixtures, 7): position, wxyz

    # The solver's and the controller's memory.
    warm_start: jax.Array
    sleep: jax.Array
    sleep_stamp: jax.Array  # of the poses that `sleep` was found for
    target_rot: jax.Array
    gripper_command: jax.Array
    just_reset: jax.Array

    def __setstate__(self, fields: Mapping[str, Any]) -> None:
        vars(self).update(upgraded(fields))


@struct.dataclass
class VariedState(State):
    """A state whose physics `vary` has changed. The factors stay with it through `step`."""

    mass_scale: jax.Array  # one for each object
    friction_scale: jax.Array


def with_fault(state: State, happened: Any, cause: Any) -> State:
    """Sets `fault` where it `happened`. An env that had faulted before keeps its first cause."""
    earlier = jnp.where(state.fault_cause == Fault.NONE, Fault.UNKNOWN.value, state.fault_cause)
    causes = jnp.where(state.fault, earlier, jnp.where(happened, cause, Fault.NONE.value))
    return dataclasses.replace(
        state, fault=causes != Fault.NONE, fault_cause=causes.astype(jnp.int32)
    )


def upgraded(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a stored state, with those that its release did not have."""
    if "fault" not in fields or "fault_cause" in fields:
        return dict(fields)
    cause = np.where(fields["fault"], Fault.UNKNOWN, Fault.NONE).astype(np.int32)
    return {**fields, "fault_cause": cause}


def _to_stored(state: State) -> dict[str, Any]:
    return serialization.to_state_dict(vars(state))


def _from_stored(like: State, stored: dict[str, Any]) -> State:
    stored = upgraded(stored)
    if surplus := stored.keys() - vars(like).keys():  # Flax would drop them from a dict
        raise ValueError(f"A {type(like).__name__} has no field {min(surplus)!r}.")
    return type(like)(**serialization.from_state_dict(vars(like), stored))


for _kind in (State, VariedState):
    serialization.register_serialization_state(_kind, _to_stored, _from_stored, override=True)
