"""Demonstrations, in memory and in LIBERO's HDF5 layout. See docs/training.md."""

import dataclasses
import json
import re
import xml.etree.ElementTree as ET
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from libero_mjx import catalog
from libero_mjx.bddl.parser import parse_task
from libero_mjx.bddl.printer import format_task
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.errors import (
    InvalidValueError,
    LiberoError,
    MissingFileError,
    require_extra,
    whole_number,
)
from libero_mjx.files import replacing
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.layout import layout_of
from libero_mjx.state import State
from libero_mjx.steppable import Steppable, tasks_of

FORMAT_VERSION = 1
MAX_STEPS = 100_000  # of one episode
MAX_DEMONSTRATIONS = 100_000
MAX_BYTES = 32 << 30  # of the arrays that are read from one file
_DAMAGE = (OSError, LookupError, TypeError, ValueError, AttributeError, RuntimeError, ET.ParseError)


@dataclasses.dataclass(frozen=True, eq=False)
class Demonstration:
    """
    Attributes:
        actions: (T, 7), as they were run.
        states: Upstream's flat state before each action.
        fixture_poses: `{fixture: (position, wxyz)}`.
        obs: Arrays of T rows, under LIBERO's names. Pictures are upright here.
        labels: What the expert would have done, where noise was added to `actions`.
        instruction: The prompt, where it is not the task's own: in a variant, the original's.
    """

    task: TaskSpec
    actions: np.ndarray
    states: np.ndarray
    fixture_poses: dict[str, tuple[np.ndarray, np.ndarray]]
    obs: dict[str, np.ndarray]
    labels: np.ndarray | None = None
    instruction: str | None = None


def stack_demonstrations(
    env: Steppable, demonstrations: Sequence[Demonstration], chunk: int = 1
) -> tuple[State, np.ndarray]:
    """Every step as one batch of states, and the `chunk` actions that follow each: (N, chunk, 7).

    Labels are taken where there are any. A chunk that runs past the end repeats the last action.
    """
    tasks, states, chunks = tasks_of(env), [], []
    names = [spec.name for spec in tasks.scenes.specs]
    ahead = np.arange(whole_number("chunk", chunk))
    restore = jax.jit(jax.vmap(tasks.reset_from, (0, None, None)), static_argnums=2)
    if not demonstrations:
        raise InvalidValueError("There are no demonstrations to stack.")
    for demo in demonstrations:
        if demo.task.name not in names:
            raise InvalidValueError(f"The env lacks the task of a demonstration, {demo.task.name}.")
        count = len(demo.actions)
        # Lengths are rounded up, since each one is compiled.
        padded = np.resize(demo.states, (-(-count // 128) * 128, demo.states.shape[1]))
        state = jax.device_get(restore(padded, demo.fixture_poses, names.index(demo.task.name)))
        state = jax.tree.map(lambda x, count=count: x[:count], state)
        pictures = {name: value for name, value in demo.obs.items() if name.endswith("_rgb")}
        steps: Any = np.arange(count, dtype=np.int32)
        states.append(dataclasses.replace(state, obs=state.obs | pictures, steps=steps))
        labels = demo.actions if demo.labels is None else demo.labels
        chunks.append(labels[np.minimum(steps[:, None] + ahead, count - 1)].astype(np.float32))
    return jax.tree.map(lambda *x: np.concatenate(x), *states), np.concatenate(chunks)


def save_demonstrations(path: str | Path, demonstrations: Sequence[Demonstration]) -> None:
    """Writes those of one task as a new file, whole or not at all."""
    h5py, path = require_extra("h5py", "train"), Path(path).expanduser()
    if len({demo.task for demo in demonstrations}) != 1:
        raise InvalidValueError("A file holds the demonstrations of one task, and at least one.")
    if path.exists():
        raise InvalidValueError(f"{path} already exists.")
    with replacing(path) as partial, h5py.File(partial, "w") as file:
        data = file.create_group("data")
        data.attrs.update(_description(demonstrations))
        for index, demo in enumerate(demonstrations):
            group, obs = data.create_group(f"demo_{index}"), dict(demo.obs)
            ends = (np.arange(len(demo.actions)) == len(demo.actions) - 1).astype(np.uint8)
            arrays = {"actions": demo.actions, "states": demo.states, "labels": demo.labels}
            arrays |= {
                "robot_states": obs.pop("robot_states", None),
                "rewards": ends,
                "dones": ends,
            }
            arrays |= {f"obs/{name}": _flipped(name, values) for name, values in obs.items()}
            for name, values in arrays.items():
                if values is not None:
                    is_float = values.dtype.kind == "f"
                    group.create_dataset(name, data=values, dtype="f8" if is_float else None)
            group.attrs.update(
                num_samples=len(demo.actions),
                init_state=demo.states[0].astype(np.float64),
                model_file=_model_xml(demo),
            )


def load_demonstrations(
    path: str | Path, task: catalog.Task | None = None, *, pictures: bool = True
) -> list[Demonstration]:
    """Reads LIBERO's files and ours. The task is the file's own, unless one is named."""
    h5py, path = require_extra("h5py", "train"), Path(path).expanduser()
    if not path.is_file():
        raise MissingFileError(f"There is no file {path}.")
    spec = None if task is None else catalog.resolve_task(task)
    try:
        with h5py.File(path, "r") as file:
            data = file["data"]
            if (version := data.attrs.get("format_version", 1)) != FORMAT_VERSION:
                raise ValueError(f"its format_version is {version}, and this release reads 1")
            spec = spec or _task_of(path, data.attrs)
            if len(data) > MAX_DEMONSTRATIONS:
                raise ValueError(f"it holds more than the limit of {MAX_DEMONSTRATIONS}")
            names = sorted(data, key=lambda name: int(re.sub(r"\D", "", name) or 0))
            # Compressed or unwritten, an array can be far larger than its file.
            stored = [_datasets(data[name], pictures) for name in names]
            if sum(one.nbytes for datasets in stored for one in datasets.values()) > MAX_BYTES:
                raise ValueError(f"its arrays are larger than the limit of {MAX_BYTES >> 30} GB")
            pairs = zip(names, stored, strict=True)
            demos = [_read_demo(spec, data[name], datasets) for name, datasets in pairs]
            prompt = json.loads(data.attrs.get("problem_info", "{}")).get("language_instruction")
            if isinstance(prompt, str) and prompt != spec.instruction:
                demos = [dataclasses.replace(demo, instruction=prompt) for demo in demos]
            return demos
    except LiberoError:
        raise
    except _DAMAGE as error:
        raise InvalidValueError(f"{path} is not a file of LIBERO demonstrations: {error}") from None


def _flipped(name: str, values: np.ndarray) -> np.ndarray:
    """Files hold robosuite's frames, with the bottom row first."""
    return values[:, ::-1] if name.endswith(("_rgb", "_depth")) else values


def _description(demonstrations: Sequence[Demonstration]) -> dict[str, Any]:
    spec = demonstrations[0].task
    instruction = demonstrations[0].instruction or spec.instruction
    bddl_file = f"{spec.suite_name or 'custom'}/{spec.name}.bddl"
    problem = {"problem_name": spec.problem_name.lower(), "domain_name": "robosuite"}
    env_args = {"type": 1, "env_name": spec.problem_name, "bddl_file": bddl_file} | problem
    env_kwargs = {"robots": ["Panda"], "bddl_file_name": bddl_file, "control_freq": 20}
    return {
        "format_version": FORMAT_VERSION,
        "env_name": spec.problem_name,
        "env_args": json.dumps(env_args | {"env_kwargs": env_kwargs}),
        "problem_info": json.dumps(problem | {"language_instruction": instruction}),
        "macros_image_convention": "opengl",
        "bddl_file_name": bddl_file,
        "bddl_file_content": format_task(spec),
        "num_demos": len(demonstrations),
        "total": sum(len(demo.actions) for demo in demonstrations),
    }


def _model_xml(demo: Demonstration) -> str:
    """The part of a model that differs between episodes: where the fixtures stand."""
    root = ET.Element("mujoco")
    world = ET.SubElement(root, "worldbody")
    for name, pose in demo.fixture_poses.items():
        pos, quat = (" ".join(map(repr, np.asarray(part, float).tolist())) for part in pose)
        ET.SubElement(world, "body", name=root_body(name), pos=pos, quat=quat)
    return ET.tostring(root, encoding="unicode")


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _task_of(path: Path, attributes: Any) -> TaskSpec:
    file = Path(_text(attributes.get("bddl_file_name", path.stem.removesuffix("_demo"))))
    name = file.name.removesuffix(".bddl")
    if name in catalog.get_task_names() and file.parent.name != "custom":
        return catalog.get_task_spec(name)
    if "bddl_file_content" not in attributes:
        raise InvalidValueError(f"{path} does not say which task it is of. Name the task.")
    return parse_task(_text(attributes["bddl_file_content"]), name, source=str(path))


def _datasets(group: Any, pictures: bool) -> dict[str, Any]:
    """Those of one demonstration that are wanted, not yet read."""
    seen = [name for name in group.get("obs", ()) if pictures or group["obs"][name].ndim < 3]
    names = ["actions", "states", *(f"obs/{name}" for name in seen)]
    names += [name for name in ("robot_states", "labels") if name in group]
    datasets = {name: group[name] for name in names}
    if any(len(dataset) > MAX_STEPS for dataset in datasets.values() if dataset.ndim):
        raise ValueError(f"{group.name} is longer than the limit of {MAX_STEPS} steps")
    return datasets


def _read_demo(spec: TaskSpec, group: Any, datasets: dict[str, Any]) -> Demonstration:
    arrays = {name: dataset[()] for name, dataset in datasets.items()}
    actions, states, labels = (
        arrays.pop("actions"),
        arrays.pop("states"),
        arrays.pop("labels", None),
    )
    if (
        actions.shape[1:] != (ACTION_SIZE,)
        or states.ndim != 2
        or not 0 < len(states) == len(actions)
    ):
        raise ValueError(f"{group.name} has actions {actions.shape} and states {states.shape}")
    if not (np.isfinite(actions).all() and np.isfinite(states).all()):
        raise ValueError(f"{group.name} holds NaN or infinity")
    if labels is not None and labels.shape != actions.shape:
        raise ValueError(f"{group.name} has actions {actions.shape} and labels {labels.shape}")
    obs = {name.removeprefix("obs/"): _flipped(name, values) for name, values in arrays.items()}
    poses = {}
    if fixtures := layout_of(spec).fixture_names:
        model = ET.fromstring(_text(group.attrs["model_file"]))
        bodies = {body.get("name"): body for body in model.iter("body")}
        for name in fixtures:
            if (body := bodies.get(root_body(name))) is None:
                raise ValueError(f"the model_file of {group.name} lacks {root_body(name)!r}")
            pos, quat = body.get("pos", "0 0 0"), body.get("quat", "1 0 0 0")
            poses[name] = np.array(pos.split(), float), np.array(quat.split(), float)
            if (
                tuple(map(len, poses[name])) != (3, 4)
                or not np.isfinite(np.hstack(poses[name])).all()
            ):
                raise ValueError(f"the model_file of {group.name} has no valid pose of {name!r}")
    return Demonstration(spec, actions, states, poses, obs, labels)
