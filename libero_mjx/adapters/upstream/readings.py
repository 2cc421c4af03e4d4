"""What the client can read of a state without asking again, as one row of numbers."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.adapters.robosuite_obs import OBJECT_PARTS, robot_observation
from libero_mjx.sim.object_state import object_state
from libero_mjx.state import State

_OF_STATE = (
    "time", "qpos", "qvel", "fixture_poses", "target_rot", "gripper_command", "joint_torques",
    "success", "fault_cause", "just_reset",
)  # fmt: skip


def readings(state: State) -> jax.Array:
    return jnp.concatenate(list(_parts(state).values()), dtype=jnp.float32)


def columns_of(like: State, object_names: Sequence[str]) -> dict[str, Any]:
    """The `columns` of each name, and which names are keys of robosuite's observation."""
    widths = {name: part.size for name, part in jax.eval_shape(_parts, like).items()}
    columns = _in_turn(widths, 0)
    robot = [name for name in columns if name.startswith("robot0_")]
    objects = _in_turn(
        {f"{name}_{key}": width for name in object_names for key, width in OBJECT_PARTS.items()},
        columns["object-state"].start,
    )
    spans = {
        "flat_state": slice(columns["time"].start, columns["qvel"].stop),
        "robot0_proprio-state": slice(columns[robot[0]].start, columns[robot[-1]].stop),
    }
    # An object's key could be spelt like one of the others, so it has a table of its own.
    return {
        "columns": columns | spans,
        "robot_keys": robot,
        "object_columns": objects,
        "width": sum(widths.values()),
    }


def _parts(state: State) -> OrderedDict[str, jax.Array]:
    """JAX would sort the keys of a plain dict."""
    parts = {name: vars(state)[name] for name in _OF_STATE} | robot_observation(state.obs)
    parts["object-state"] = object_state(state.obs)
    if state.joint_memory is not None:
        parts["joint_memory"] = state.joint_memory
    return OrderedDict((name, part.ravel()) for name, part in parts.items())


def _in_turn(widths: dict[str, int], start: int) -> dict[str, slice]:
    ends = (start + np.cumsum([0, *widths.values()])).tolist()
    return dict(zip(widths, map(slice, ends, ends[1:]), strict=True))
