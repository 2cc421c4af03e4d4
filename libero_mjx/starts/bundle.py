"""The state-bundle format: `task.json` and `states.npz`. See docs/starts.md."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct

from libero_mjx._util.archives import npz_bytes, read_npz
from libero_mjx._util.files import read_versioned_json, validated, write_atomically, write_json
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
    """Holds the starts of one task, with a named array for each object and joint."""

    task_name: str
    init_ids: tuple[int, ...]
    entities: tuple[Entity, ...]
    arrays: dict[str, np.ndarray]  # row i belongs to init_ids[i]


_Name = Annotated[str, Meta(pattern=r"\A\w+\Z")]
_InitId = Annotated[int, Meta(ge=0, lt=2**31)]


class _StoredEntity(Struct):
    semantic_name: _Name
    root_link_name: str | None = None
    joint_names: tuple[_Name, ...] = ()

    def __post_init__(self) -> None:
        _require_distinct("joint_names", self.joint_names)
        if self.semantic_name != "robot" and not self.root_link_name:
            raise ValueError("`root_link_name` must be a name")


class _Description(Struct):
    task_name: Annotated[str, Meta(min_length=1)]
    init_ids: Annotated[tuple[_InitId, ...], Meta(min_length=1, max_length=MAX_STARTS)]
    entities: Annotated[list[_StoredEntity], Meta(max_length=MAX_ENTITIES)]

    def __post_init__(self) -> None:
        _require_distinct("init_ids", self.init_ids)
        _require_distinct("semantic_name", [entity.semantic_name for entity in self.entities])


def _require_distinct(key: str, values: Sequence[object]) -> None:
    if len(set(values)) < len(values):
        raise ValueError(f"a value of `{key}` is there twice")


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
    read = validated(read_versioned_json(path, FORMAT_VERSION), _Description, f"{path} is damaged")
    entities = tuple(Entity(**msgspec.structs.asdict(entity)) for entity in read.entities)
    return read.task_name, read.init_ids, entities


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
