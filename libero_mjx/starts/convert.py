"""Between bundles, which go by name, and arrays in a compiled scene's joint order."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError
from libero_mjx.scene import panda
from libero_mjx.scene.arenas import arena_of
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.frames import scalar_joints
from libero_mjx.scene.layout import fixture_pose, layout_of
from libero_mjx.starts.bundle import ROOT_FIELDS, Entity, StateBundle


@dataclasses.dataclass(frozen=True)
class Starts:
    """Unsettled start states, one a row."""

    init_ids: np.ndarray
    qpos: np.ndarray
    qvel: np.ndarray
    fixture_poses: np.ndarray  # (starts, fixtures, 7): position, wxyz

    def first(self, count: int | None) -> "Starts":
        return Starts(*(values[:count] for values in vars(self).values()))

    def flat_states(self) -> np.ndarray:
        return np.hstack([np.zeros((len(self.qpos), 1)), self.qpos, self.qvel])


class _Column(NamedTuple):
    key: str
    values: np.ndarray  # a view into `Starts`, or a constant
    is_constant: bool


def from_flat_states(spec: TaskSpec, model: mujoco.MjModel, flat: np.ndarray) -> Starts:
    """Upstream's states hold no fixture poses, so start i draws them with seed i."""
    width = 1 + model.nq + model.nv
    if flat.ndim != 2 or flat.shape[1] != width or not len(flat):
        raise InvalidValueError(
            f"The states have shape {flat.shape}, but {spec.name} needs rows of {width} values."
        )
    fixtures = layout_of(spec).fixture_names
    poses = [
        [fixture_pose(spec, fixture, rng) for fixture in fixtures]
        for rng in map(np.random.default_rng, range(len(flat)))
    ]
    qpos, qvel = np.split(flat[:, 1:].copy(), [model.nq], axis=1)
    return Starts(
        np.arange(len(flat)), qpos, qvel, np.reshape(poses, (len(flat), len(fixtures), 7))
    )


def to_bundle(spec: TaskSpec, model: mujoco.MjModel, starts: Starts) -> StateBundle:
    entities = tuple(entity for entity, _ in _entities(spec, model))
    arrays = {column.key: np.array(column.values) for column in _columns(spec, model, starts)}
    return StateBundle(spec.name, tuple(starts.init_ids.tolist()), entities, arrays)


def from_bundle(spec: TaskSpec, model: mujoco.MjModel, bundle: StateBundle, source: str) -> Starts:
    _check_entities([entity for entity, _ in _entities(spec, model)], bundle, source)
    count = len(bundle.init_ids)
    starts = Starts(
        np.array(bundle.init_ids),
        np.zeros((count, model.nq)),
        np.zeros((count, model.nv)),
        np.zeros((count, model.nmocap, 7)),
    )
    for key, values, is_constant in _columns(spec, model, starts):
        stored = bundle.arrays[key]
        if not is_constant:
            values[:] = stored
            continue
        signs = (1, -1) if key.endswith("_wxyz_world") else (1,)
        if np.min([abs(sign * stored - values).max(axis=1) for sign in signs], axis=0).max() > 1e-5:
            raise InvalidValueError(
                f"{source}: {key!r} cannot change: it must be {values[0].tolist()} in every row."
            )
    second_finger = panda.FINGERS.stop - 1
    if starts.qpos[:, second_finger].mean() > 0.002:
        # Past the joint's limit, so the writer counts both fingers positive when open.
        starts.qpos[:, second_finger] *= -1
        starts.qvel[:, second_finger] *= -1
    return starts


def _check_entities(expected: list[Entity], bundle: StateBundle, source: str) -> None:
    stored = {entity.semantic_name: entity.joint_names for entity in bundle.entities}
    for name, _, joints in expected:
        if name not in stored:
            raise InvalidValueError(f"{source}: 'entities' lacks {name!r}.")
        in_order = tuple if name == "robot" else sorted
        if in_order(stored.pop(name)) != in_order(joints):
            raise InvalidValueError(f"{source}: 'joint_names' of {name!r} must be {list(joints)}.")
    if stored:
        raise InvalidValueError(f"{source}: 'entities' has {min(stored)!r}, which the task lacks.")


def _entities(spec: TaskSpec, model: mujoco.MjModel) -> Iterator[tuple[Entity, list[int]]]:
    """Each entity, with the ids of its one-DOF joints."""
    arena = arena_of(spec)
    roots = {"robot": panda.BASE_BODY}
    for name, category in spec.entity_categories.items():
        roots[name] = (
            arena.workspace_body if category == arena.workspace_category else root_body(name)
        )
    for name, root in roots.items():
        joints = scalar_joints(model, model.body(root).id, whole_tree=True).tolist()
        full_names = (model.joint(joint).name for joint in joints)
        short_names = tuple(
            full.partition("_")[2] if name == "robot" else full.removeprefix(f"{name}_")
            for full in full_names
        )
        yield Entity(name, root, short_names), joints


def _columns(spec: TaskSpec, model: mujoco.MjModel, starts: Starts) -> Iterator[_Column]:
    count = len(starts.init_ids)
    for entity, joints in _entities(spec, model):
        body = model.body(entity.root_link_name)
        is_free, is_mocap = body.dofnum[0] == 6, body.mocapid[0] >= 0
        pose, velocity = np.tile([*body.pos, *body.quat], (count, 1)), np.zeros((count, 6))
        if is_free:
            pose = starts.qpos[:, model.jnt_qposadr[body.jntadr[0]] :][:, :7]
            velocity = starts.qvel[:, body.dofadr[0] :][:, :6]
        elif is_mocap:
            pose = starts.fixture_poses[:, body.mocapid[0]]
        values = [*np.hsplit(pose, [3]), *np.hsplit(velocity, [3])]
        constant = [not (is_free or is_mocap)] * 2 + [not is_free] * 2
        for joint in joints:
            values.append(starts.qpos[:, model.jnt_qposadr[joint], None])
            values.append(starts.qvel[:, model.jnt_dofadr[joint], None])
        constant += [False] * (len(values) - len(ROOT_FIELDS))
        keys = (key for key, _ in entity.array_widths())
        yield from map(_Column, keys, values, constant)
