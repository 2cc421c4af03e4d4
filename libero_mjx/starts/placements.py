"""Reads `:init` as upstream's samplers do, and lays it out as arrays for `sampler.py`."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.bddl.spec import Predicate, TaskSpec, owner_of
from libero_mjx.scene import panda
from libero_mjx.scene.categories import of_joint
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.frames import WORLD, Frame, Frames, scalar_joints
from libero_mjx.scene.layout import extent_of, layout_of

_DROP = 0.01
_HALF_OPEN = 0.020833


class Placement(NamedTuple):
    """Puts one entity on a rectangle, measured from the world or from an entity placed before."""

    present: Column = False
    is_fixture: Column = False
    address: Column = 0  # into qpos, or into the fixture poses
    reference: Column = 0  # 1 + the position of that earlier placement, or 0
    offset: Column = np.zeros(3)
    on_site: Column = False
    site: Frame = WORLD
    rectangles: Column = np.zeros((1, 4))
    rectangle_count: Column = 1
    yaw: Column = np.zeros(2)
    upright: Column = np.zeros(4)
    avoids_overlap: Column = False
    radius: Column = 0.0
    bottom: Column = 0.0
    top: Column = 0.0


class StartTable(NamedTuple):
    lowest_qpos: Column
    highest_qpos: Column
    joint_draw: Column  # joints that one fact sets share one random number
    fixture_poses: Column
    placements: Placement


def placing_facts(spec: TaskSpec) -> list[Predicate]:
    """In the order that upstream places them: workspace, on regions, in regions, on objects."""
    entities = layout_of(spec).entities

    def stage(fact: Predicate) -> int | None:
        relation, region = fact.relation.lower(), spec.regions.get(fact.target_name or "")
        if fact.entity_name not in entities or len(fact.arguments) != 2:
            return None
        if relation == "on" and fact.target_name in spec.object_names:
            return 3
        if region is None or relation not in ("on", "in"):
            return None
        return 0 if region.target not in entities else 1 if relation == "on" else 2

    staged = {
        fact.entity_name: (order, fact)
        for fact in spec.initial_state
        if (order := stage(fact)) is not None
    }
    waiting = [fact for _, fact in sorted(staged.values(), key=lambda pair: pair[0])]
    ordered: list[Predicate] = []
    while waiting:  # upstream fails where a support is placed after what it holds
        known = {None, *(fact.entity_name for fact in ordered)}
        ready = next((fact for fact in waiting if _support(spec, fact) in known), None)
        if ready is None:
            fact = waiting[0]
            raise fact.locations[2].error(
                f"Cannot place {fact.entity_name!r} at {fact.target_name!r}: nothing in "
                f"(:init ...) places {_support(spec, fact)!r} first."
            )
        waiting.remove(ready)
        ordered.append(ready)
    return ordered


def start_table(spec: TaskSpec, model: mujoco.MjModel) -> StartTable:
    facts, frames = placing_facts(spec), Frames(model)
    placed = [fact.entity_name for fact in facts]
    placements = [_placement(spec, model, frames, fact, placed) for fact in facts] or [Placement()]
    unplaced = np.tile([0.0, 0, 0, 1, 0, 0, 0], (model.nmocap, 1))
    return StartTable(*_joint_ranges(spec, model), unplaced, stack_padded(placements))


def _support(spec: TaskSpec, fact: Predicate) -> str | None:
    target = fact.arguments[1]
    owner = target if target in spec.object_names else spec.regions[target].target
    return owner if owner in layout_of(spec).entities else None


def _joint_ranges(spec: TaskSpec, model: mujoco.MjModel) -> tuple[Column, Column, Column]:
    categories = layout_of(spec).entities
    rest = model.qpos0.copy()
    rest[panda.ROBOT] = *panda.HOME, _HALF_OPEN, -_HALF_OPEN
    bounds, draw = np.array([rest, rest]), np.arange(model.nq)
    for fact in spec.initial_state:
        name = fact.entity_name or ""
        owner = owner_of(spec, name)
        relation = fact.relation.lower()
        starts = categories[owner].joint_starts if owner in categories else {}
        if not any(key.rpartition(".")[2] == relation for key in starts):
            continue
        body = model.body(root_body(name)).id if name == owner else _site(model, fact, 0).bodyid[0]
        joints = map(model.joint, scalar_joints(model, body, whole_tree=name == owner))
        ranges = {j.qposadr[0]: of_joint(starts, relation, owner, j.name) for j in joints}
        addresses = [address for address, ends in ranges.items() if ends]
        for address in addresses:
            bounds[:, address], draw[address] = ranges[address], addresses[0]
    return bounds[0], bounds[1], draw


def _site(model: mujoco.MjModel, fact: Predicate, argument: int) -> Any:
    name = fact.arguments[argument]
    if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, name) < 0:
        raise fact.locations[1 + argument].error(f"This scene has no region {name!r}.")
    return model.site(name)


def _placement(
    spec: TaskSpec, model: mujoco.MjModel, frames: Frames, fact: Predicate, placed: list[str | None]
) -> Placement:
    layout, (name, target) = layout_of(spec), fact.arguments
    categories, arena = layout.entities, layout.arena
    category, support = categories[name], _support(spec, fact)
    radius, bottom, top = extent_of(category)
    is_fixture = name in spec.fixture_names
    body = model.body(root_body(name))
    inwards = radius * np.array([1, 1, -1, -1])
    placement = Placement(
        present=True,
        is_fixture=is_fixture,
        address=body.mocapid[0] if is_fixture else model.jnt_qposadr[body.jntadr[0]],
        reference=0 if support is None else 1 + placed.index(support),
        offset=np.array([0, 0, -bottom]),
        yaw=np.array(category.yaw),
        upright=np.array(category.upright),
        avoids_overlap=not is_fixture,
        radius=radius,
        bottom=bottom,
        top=top,
    )

    def raised(height: float) -> np.ndarray:
        return np.array([0, 0, height - bottom])

    if support is None:
        region = spec.regions[target]
        if not region.ranges:
            raise region.location.error(f"The region {target!r} needs (:ranges ...).")
        keeps_inside = arena.keeps_objects_inside and not is_fixture
        placement = placement._replace(
            offset=arena.workspace_origin + raised(arena.fixture_height if is_fixture else _DROP),
            rectangles=np.array(region.ranges) + keeps_inside * inwards,
            rectangle_count=len(region.ranges),
        )
        if is_fixture:
            return placement._replace(yaw=np.array(region.yaw_range), upright=np.eye(4)[0])
        return placement
    support_top = extent_of(categories[support]).top
    if support == target:
        return placement._replace(offset=raised(support_top + _DROP), avoids_overlap=False)
    half = _site(model, fact, 1).size[:2] / 2
    placement = placement._replace(on_site=True, site=frames.site(target))
    if fact.relation.lower() == "in":
        return placement
    rectangle = np.concatenate([-half, half]) + inwards
    return placement._replace(offset=raised(support_top), rectangles=rectangle[None])
