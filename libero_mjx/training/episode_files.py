"""One episode of an evaluation as a file: its first state, whole, and its actions."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libero_mjx._jax.tables import Column, pad_to
from libero_mjx._util.archives import npz_bytes
from libero_mjx.bddl.printer import format_task
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.control.settings import ControlSettings
from libero_mjx.errors import InvalidValueError
from libero_mjx.scene.layout import layout_of
from libero_mjx.state import State
from libero_mjx.training.recorded_task import named_task
from libero_mjx.variation import FIRST_OBJECT, Variation

FORMAT_VERSION = 1
# What decides the future beside the flat state and the fixtures.
_MEMORY = (
    "warm_start", "sleep", "sleep_stamp", "target_rot", "gripper_command", "just_reset", "init_id",
    "steps", "joint_torques", "variation",
)  # fmt: skip
_OPTIONAL_MEMORY = ("has_moved", "joint_memory")
_NEEDED = (
    "format_version", "task_file", "task_text", "controller", "control_freq", "absolute", "held",
    "last_state", *(f"memory/{name}" for name in _MEMORY),
)  # fmt: skip
KEYS = (*_NEEDED, *(f"memory/{name}" for name in _OPTIONAL_MEMORY))


class Sizes(NamedTuple):
    """Of a task's own model."""

    nq: int
    nv: int
    ntree: int


class End(NamedTuple):
    time: Column
    qpos: Column
    qvel: Column
    success: Column

    @classmethod
    def of(cls, state: State) -> "End":
        return cls(state.time, state.qpos, state.qvel, state.success)


class Part(NamedTuple):
    """An episode, or the stretch of one between two changes that a study has made."""

    first: State
    held: Column  # a flag for each object that is put back after every step
    actions: Column
    end: End


def episode_bytes(
    spec: TaskSpec, sizes: Sizes, part: Part, control: ControlSettings, absolute: bool
) -> bytes:
    first, held, actions, last = part

    def flat(state: State | End) -> np.ndarray:
        return np.hstack([state.time, state.qpos[: sizes.nq], state.qvel[: sizes.nv]])

    instances = FIRST_OBJECT + len(layout_of(spec).entities)
    memory = {name: vars(first)[name] for name in (*_MEMORY, *_OPTIONAL_MEMORY)} | {
        "warm_start": first.warm_start[: sizes.nv],
        "sleep": first.sleep[: sizes.ntree],
        "variation": first.variation.values[: len(Variation.neutral(instances).values)],
    }
    poses = first.fixture_poses[: len(layout_of(spec).fixture_names)]
    return npz_bytes(
        {
            "format_version": FORMAT_VERSION,
            "task_file": f"{spec.suite_name or 'custom'}/{spec.name}.bddl",
            "task_text": np.frombuffer(format_task(spec).encode(errors="replace"), np.uint8),
            "init_state": flat(first),
            "fixture_names": np.array(layout_of(spec).fixture_names, str),
            "fixture_pos": poses[:, :3],
            "fixture_quat": poses[:, 3:],
            "actions": actions,
            "absolute": absolute,
            "success": (np.arange(len(actions)) == len(actions) - 1) & last.success,
            "last_state": flat(last),
            "held": held[: len(spec.object_names)],
            **vars(control),
            **{f"memory/{name}": x for name, x in memory.items() if x is not None},
        }
    )


def is_of_a_run(arrays: Mapping[str, np.ndarray]) -> bool:
    return "task_text" in arrays


def check(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    if missing := [key for key in _NEEDED if key not in arrays]:
        raise InvalidValueError(f"{path} lacks the key {missing[0]!r}.")
    if (version := arrays["format_version"].tolist()) != FORMAT_VERSION:
        raise InvalidValueError(f"{path} has format {version!r}, and this release reads only 1.")


def task_in(path: Path, arrays: Mapping[str, np.ndarray]) -> TaskSpec:
    check(path, arrays)
    text = arrays["task_text"].tobytes().decode(errors="replace")
    return _task_of(path.parent, str(arrays["task_file"]), text)


# The episodes of a task share a folder, and parsing takes longer than reading.
_task_of = functools.lru_cache(maxsize=1)(named_task)


def memory_in(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {key.removeprefix("memory/"): x for key, x in arrays.items() if "memory/" in key}


def with_memory(state: State, memory: Mapping[str, np.ndarray]) -> State:
    """`state` is from `reset_from`, and may be padded for a suite."""
    fields: dict[str, Any] = {}
    for name, values in memory.items():
        if vars(state)[name] is None:  # another task of the run needed it
            continue
        like = np.array(state.variation.values if name == "variation" else vars(state)[name])
        if values.dtype != like.dtype or values.ndim != like.ndim or values.size > like.size:
            raise InvalidValueError(f"Its 'memory/{name}' does not fit its task.")
        if name == "variation":
            like[: len(values)] = values
            fields[name] = Variation(like)  # type: ignore[arg-type]
        else:
            fields[name] = pad_to(values, like.shape)
    return state.replace(**fields)
