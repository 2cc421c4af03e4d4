"""The state-bundle format: `task.json` and `states.npz`. See docs/starts.md."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from libero_mjx._util.archives import npz_bytes, read_npz
from libero_mjx._util.files import read_versioned_json, write_atomically, write_json
from libero_mjx.errors import InvalidTypeError, InvalidValueError, MissingFileError

FORMAT_VERSION = 1
MAX_STARTS = 1_000_000
MAX_ENTITIES = 1000
ROOT_FIELDS = {
    "root_pos_world": 3,
    "root_quat_wxyz_world": 4,
    "root_lin_vel_world": 3,
    "root_ang_vel_body": 3,
}


class Entity(NamedTuple):
    semantic_name: str
    root_link_name: str | None
    joint_names: tuple[str, ...]

    def array_widths(self) -> Iterator[tuple[str, int]]:
        """Each array that describes this entity, with its width."""
        for field, width in ROOT_FIELDS.items():
            yield f"entity/{self.semantic_name}/{field}", width
        for joint in self.joint_names:
            for field in ("qpos", "qvel"):
                yield f"entity/{self.semantic_name}/joint/{joint}/{field}", 1


@dataclasses.dataclass(frozen=True)
class StateBundle:
    task_name: str
    init_ids: tuple[int, ...]
    entities: tuple[Entity, ...]
    arrays: dict[str, np.ndarray]  # row i belongs to init_ids[i]


def load_state_bundle(path: str | Path, expected_task_name: str | None = None) -> StateBundle:
    """Reads and checks a bundle, given its folder or its `task.json`."""
    path = Path(path)
    folder = path.parent if path.suffix == ".json" else path
    for name in ("task.json", "states.npz"):
        if not (folder / name).is_file():
            raise MissingFileError(f"The bundle file {folder / name} does not exist.")
    task_name, init_ids, entities = _read_description(folder / "task.json")
    if expected_task_name not in (None, task_name):
        raise InvalidValueError(
            f"{folder / 'task.json'}: 'task_name' is {task_name!r}, not {expected_task_name!r}."
        )
    shapes = {
        key: (len(init_ids), width) for entity in entities for key, width in entity.array_widths()
    }
    return StateBundle(task_name, init_ids, entities, _read_arrays(folder / "states.npz", shapes))


def save_state_bundle(bundle: StateBundle, folder: Path) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "task_name": bundle.task_name,
        "init_ids": bundle.init_ids,
        "entities": [entity._asdict() for entity in bundle.entities],
    }
    write_atomically(folder / "states.npz", npz_bytes(bundle.arrays))
    write_json(folder / "task.json", description)


def _read_description(path: Path) -> tuple[str, tuple[int, ...], tuple[Entity, ...]]:
    def require(holds: object, key: str, rule: str) -> None:
        if not holds:
            raise InvalidValueError(f"{path}: {key!r} must be {rule}.")

    content = read_versioned_json(path, FORMAT_VERSION)
    task_name, init_ids, listed = map(content.get, ("task_name", "init_ids", "entities"))
    require(isinstance(task_name, str) and task_name, "task_name", "a name")
    require(
        isinstance(init_ids, list)
        and all(type(init_id) is int and 0 <= init_id < 2**31 for init_id in init_ids)
        and 0 < len(init_ids) == len(set(init_ids)),
        "init_ids",
        "a list of distinct integers from 0 up",
    )
    require(
        isinstance(listed, list) and all(isinstance(item, dict) for item in listed),
        "entities",
        "a list of objects",
    )
    assert task_name and init_ids and listed is not None
    require(len(init_ids) <= MAX_STARTS, "init_ids", f"at most {MAX_STARTS} starts")
    require(len(listed) <= MAX_ENTITIES, "entities", f"at most {MAX_ENTITIES} objects")
    entities: list[Entity] = []
    for index, item in enumerate(listed):
        key = f"entities[{index}]"
        name, root = item.get("semantic_name"), item.get("root_link_name")
        joints = item.get("joint_names", [])
        names_so_far = [entity.semantic_name for entity in entities]
        require(_are_names([*names_so_far, name]), f"{key}.semantic_name", _NAME_RULE)
        require(_are_names(joints), f"{key}.joint_names", _NAME_RULE)
        require(
            name == "robot" or (isinstance(root, str) and root), f"{key}.root_link_name", "a name"
        )
        entities.append(Entity(name, root, tuple(joints)))
    return task_name, tuple(init_ids), tuple(entities)


_NAME_RULE = "distinct, and made of letters, digits and underscores"


def _are_names(names: object) -> bool:
    return (
        isinstance(names, list)
        and all(isinstance(name, str) and re.fullmatch(r"\w+", name) for name in names)
        and len(set(names)) == len(names)
    )


def _read_arrays(path: Path, shapes: dict[str, tuple[int, int]]) -> dict[str, np.ndarray]:
    arrays = read_npz(path)
    if missing := shapes.keys() - arrays.keys():
        raise InvalidValueError(f"{path} lacks the key {min(missing)!r}.")
    if surplus := arrays.keys() - shapes.keys():
        raise InvalidValueError(
            f"{path} has the key {min(surplus)!r}, which task.json does not list."
        )
    for key, array in arrays.items():
        if array.dtype != np.float64:
            raise InvalidTypeError(f"{path}: {key!r} is {array.dtype}, not float64.")
        if array.shape != shapes[key]:
            raise InvalidValueError(f"{path}: {key!r} has shape {array.shape}, not {shapes[key]}.")
        if not np.isfinite(array).all():
            raise InvalidValueError(f"{path}: {key!r} holds NaN or infinity.")
        if key.endswith("_wxyz_world") and abs(np.linalg.norm(array, axis=1) - 1).max() > 1e-6:
            raise InvalidValueError(f"{path}: {key!r} holds a quaternion whose norm is not 1.")
    return arrays
