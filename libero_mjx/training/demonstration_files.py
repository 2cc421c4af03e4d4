"""Demonstrations in LIBERO's HDF5 layout. See docs/training.md."""

import dataclasses
import json
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from libero_mjx import catalog
from libero_mjx._util.files import replacing
from libero_mjx.bddl.printer import format_task
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, LiberoError, MissingFileError, require_extra
from libero_mjx.scene import panda
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.layout import layout_of
from libero_mjx.training.demonstrations import (
    Demonstration,
    check_demonstrations,
    control_of,
    mismatch_in,
)
from libero_mjx.training.recorded_task import named_task, with_recorded_entities

FORMAT_VERSION = 1
MAX_STEPS = 100_000  # of one episode
MAX_DEMONSTRATIONS = 100_000
MAX_BYTES = 32 << 30  # of the arrays that are read from one file
_DAMAGE = (OSError, LookupError, TypeError, ValueError, AttributeError, RuntimeError, ET.ParseError)


def save_demonstrations(path: str | Path, demonstrations: Iterable[Demonstration]) -> None:
    """Writes the demonstrations of one task as a new file, whole or not at all."""
    h5py, path = require_extra("h5py", "train"), Path(path).expanduser()
    demonstrations = list(demonstrations)
    if len({demo.task for demo in demonstrations}) != 1:
        raise InvalidValueError("A file holds the demonstrations of one task, and at least one.")
    check_demonstrations(demonstrations)
    if len({(control_of(demo), demo.absolute) for demo in demonstrations}) > 1:
        raise InvalidValueError("A file holds actions of one kind.")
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
                obs_after_action=demo.obs_after_action,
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
            name, text = (_text(data.attrs.get(f"bddl_file_{x}", "")) for x in ("name", "content"))
            spec = spec or named_task(path, name, text)
            if len(data) > MAX_DEMONSTRATIONS:
                raise ValueError(f"it holds more than the limit of {MAX_DEMONSTRATIONS}")
            names = names_in_order(data)
            # Compressed or unwritten, an array can be far larger than its file.
            stored = [_datasets(data[name], pictures) for name in names]
            if sum(one.nbytes for datasets in stored for one in datasets.values()) > MAX_BYTES:
                raise ValueError(f"its arrays are larger than the limit of {MAX_BYTES >> 30} GB")
            pairs = zip(names, stored, strict=True)
            demos = [_read_demo(path, spec, data[name], datasets) for name, datasets in pairs]
            prompt = json.loads(data.attrs.get("problem_info", "{}")).get("language_instruction")
            if isinstance(prompt, str) and prompt != spec.instruction:
                demos = [dataclasses.replace(demo, instruction=prompt) for demo in demos]
            return demos
    except LiberoError:
        raise
    except _DAMAGE as error:
        raise InvalidValueError(f"{path} is not a file of LIBERO demonstrations: {error}") from None


def names_in_order(data: Any) -> list[str]:
    """Those of the demonstrations in a file's group `data`."""
    return sorted(data, key=lambda name: int(re.sub(r"\D", "", name) or 0))


def has_upright_pictures(data: Any) -> bool:
    return _text(data.attrs.get("macros_image_convention", "")) == "opencv"


def _flipped(name: str, values: np.ndarray) -> np.ndarray:
    """Files hold robosuite's frames, with the bottom row first."""
    return values[:, ::-1] if name.endswith(("_rgb", "_depth")) else values


def _description(demonstrations: Sequence[Demonstration]) -> dict[str, Any]:
    spec, control = demonstrations[0].task, control_of(demonstrations[0])
    instruction = demonstrations[0].instruction or spec.instruction
    bddl_file = f"{spec.suite_name or 'custom'}/{spec.name}.bddl"
    problem = {"problem_name": spec.problem_name.lower(), "domain_name": "robosuite"}
    env_args = {"type": 1, "env_name": spec.problem_name, "bddl_file": bddl_file} | problem
    env_kwargs = {
        "robots": ["Panda"],
        "bddl_file_name": bddl_file,
        "control_freq": control.control_freq,
    }
    env_kwargs["controller_configs"] = {
        "type": control.controller.upper(),
        "control_delta": not demonstrations[0].absolute,
    }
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


def _datasets(group: Any, pictures: bool) -> dict[str, Any]:
    """Those of one demonstration that are wanted, not yet read."""
    kept = [name for name in group.get("obs", ()) if pictures or group["obs"][name].ndim < 3]
    names = ["actions", "states", *(f"obs/{name}" for name in kept)]
    names += [name for name in ("robot_states", "labels") if name in group]
    datasets = {name: group[name] for name in names}
    if any(len(dataset) > MAX_STEPS for dataset in datasets.values() if dataset.ndim):
        raise ValueError(f"{group.name} is longer than the limit of {MAX_STEPS} steps")
    return datasets


def _read_demo(path: Path, spec: TaskSpec, group: Any, datasets: dict[str, Any]) -> Demonstration:
    arrays = {name: dataset[()] for name, dataset in datasets.items()}
    actions, states = arrays.pop("actions"), arrays.pop("states")
    labels = arrays.pop("labels", None)
    is_upright = has_upright_pictures(group.parent)
    obs = {
        name.removeprefix("obs/"): values if is_upright else _flipped(name, values)
        for name, values in arrays.items()
    }
    model = ET.fromstring(_text(group.attrs.get("model_file", "<mujoco/>")))
    spec = with_recorded_entities(spec, model, path)
    poses = _fixture_poses(spec, model, group.name)
    demo = Demonstration(spec, actions, states, poses, obs, labels, **_acting(group.parent))
    if problem := mismatch_in(demo):
        raise ValueError(f"in {group.name}, {problem}")
    if not all(np.isfinite(x).all() for x in (actions, states, labels) if x is not None):
        raise ValueError(f"{group.name} holds NaN or infinity")
    return dataclasses.replace(demo, obs_after_action=_obs_after_action(demo, group))


def _acting(data: Any) -> dict[str, Any]:
    keywords = json.loads(data.attrs.get("env_args", "{}")).get("env_kwargs", {})
    config = keywords.get("controller_configs") or {}
    return {
        "controller": config.get("type", "osc_pose").lower(),
        "control_freq": keywords.get("control_freq", 20),
        "absolute": not config.get("control_delta", True),
    }


def _obs_after_action(demo: Demonstration, group: Any) -> bool:
    """LIBERO's script records after each action. OpenVLA's, in the same layout, records before."""
    if "obs_after_action" in group.attrs:
        return bool(group.attrs["obs_after_action"])
    arm = demo.states[:, 1:][:, panda.ARM]
    if np.shape(joints := demo.obs.get("joint_states", ())) == arm.shape:
        error_before, error_after = (abs(joints[:-1] - rows).sum() for rows in (arm[:-1], arm[1:]))
        if 2 * min(error_before, error_after) < max(error_before, error_after):
            return bool(error_after < error_before)
    return "format_version" not in group.parent.attrs  # so it is not one of ours


def _fixture_poses(
    spec: TaskSpec, model: ET.Element, demo_name: str
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    bodies, poses = {body.get("name"): body for body in model.iter("body")}, {}
    for name in layout_of(spec).fixture_names:
        if (body := bodies.get(root_body(name))) is None:
            raise ValueError(f"the model_file of {demo_name} lacks {root_body(name)!r}")
        pos = np.array(body.get("pos", "0 0 0").split(), float)
        quat = np.array(body.get("quat", "1 0 0 0").split(), float)
        if (len(pos), len(quat)) != (3, 4) or not np.isfinite([*pos, *quat]).all():
            raise ValueError(f"the model_file of {demo_name} has no valid pose of {name!r}")
        poses[name] = pos, quat
    return poses
