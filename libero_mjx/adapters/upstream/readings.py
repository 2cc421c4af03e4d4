"""What the client can read of a state without asking again, as one row of numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from libero_mjx.adapters.robosuite_obs import OBJECT_PARTS, robot_observation
from libero_mjx.sim.object_state import object_state
from libero_mjx.state import State


def readings(states: State) -> np.ndarray:
    """Of a batch."""
    return np.concatenate(list(_parts(states).values()), axis=1, dtype=np.float64)


def layout(states: State, object_names: Sequence[str]) -> dict[str, Any]:
    """The `columns` of each name, and which names are keys of robosuite's observation."""
    widths = {name: part.shape[1] for name, part in _parts(states).items()}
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
    return {"columns": columns | spans, "robot_keys": robot, "object_columns": objects}


def _parts(states: State) -> dict[str, np.ndarray]:
    obs = states.obs
    of_state = ("time", "qpos", "qvel", "fixture_poses", "target_rot", "gripper_command")
    parts = {
        **{
            name: vars(states)[name] for name in (*of_state, "success", "fault_cause", "just_reset")
        },
        **robot_observation(obs),
        "object-state": object_state(obs),
    }
    return {name: part.reshape(len(states.qpos), -1) for name, part in parts.items()}


def _in_turn(widths: dict[str, int], start: int) -> dict[str, slice]:
    ends = (start + np.cumsum([0, *widths.values()])).tolist()
    return dict(zip(widths, map(slice, ends, ends[1:]), strict=True))
