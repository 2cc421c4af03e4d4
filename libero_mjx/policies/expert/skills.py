"""Turns a goal into skills, in an order that works. Each moves one object or one joint."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.bddl.spec import Formula, Predicate, TaskSpec, owner_of
from libero_mjx.policies.expert.grasps import Grasp, Y, Z, handle_grasps, object_grasps
from libero_mjx.policies.expert.shapes import Obstacles, Shapes
from libero_mjx.scene.frames import WORLD, Frame, scalar_joints
from libero_mjx.scene.layout import layout_of, region_box, workspace_regions
from libero_mjx.scene.scenes import Scenes

_ENTERED_FROM_THE_FRONT = ("microwave", "wooden_shelf", "wooden_two_layer_shelf")
_OPEN_ENOUGH = 0.13
_IDENTITY = np.eye(4)[0]
_NO_GRASP = stack_padded([Grasp(np.zeros(3), _IDENTITY, 0.0, 0.0)])


class Skill(NamedTuple):
    present: Column = False
    atom: Column = 0  # the goal's flag that it brings about
    subject: Frame = WORLD
    subject_body: Column = 0
    grasps: Grasp = _NO_GRASP
    grasp_count: Column = 0
    # For a joint.
    is_joint: Column = False
    address: Column = 0
    joint_goal: Column = 0.0
    lead: Column = 0.0  # how far ahead of the joint the hand aims
    is_preparation: Column = False  # it opens a drawer for a later skill, whose atom it names
    # For an object.
    outline: Column = np.zeros((1, 3))
    anchor: Column = np.zeros(3)  # the point of it that goes over the spot
    target: Frame = WORLD  # at the spot, on the surface, with the axes of the spot's owner
    target_body: Column = 0  # 0 unless it is an object whose bounding box must be entered
    leeway: Column = np.zeros(2)  # how far from the spot it may be put, along x and y
    tilt: Column = _IDENTITY  # of the surface
    entry: Column = np.zeros(3)  # from the spot to where the hand comes in from


class Script(NamedTuple):
    skills: Skill
    obstacles: Obstacles


def scripts_for(scenes: Scenes) -> Script:
    """A table with a row for each problem."""
    return stack_padded([_script(*problem) for problem in scenes.problems])


def _script(spec: TaskSpec, model: mujoco.MjModel) -> Script:
    shapes = Shapes(spec, model)
    wanted = list(_wanted(spec.goal))
    placings = [fact for fact in wanted if fact.relation.lower() in ("on", "in")]
    placings = [fact for fact in placings if fact.entity_name in spec.object_names]
    filled = {owner_of(spec, fact.arguments[1]) for fact in placings}

    def depth(fact: Predicate, left: int = len(placings)) -> int:
        below = [
            other for other in placings if other.entity_name == owner_of(spec, fact.arguments[1])
        ]
        return 1 + depth(below[0], left - 1) if below and left else 0

    def atom(fact: Predicate) -> int:
        return spec.goal_state.index(fact)

    early: list[Skill] = []
    late: list[Skill] = []
    # Shutting comes first, as an open drawer is in the way of the others.
    for fact in sorted(wanted, key=lambda fact: fact.relation.lower() != "close"):
        relation, name = fact.relation.lower(), fact.entity_name or ""
        if skill := _joint_skill(shapes, relation, name, atom(fact)):
            holds_a_spot = any(
                other.relation.lower() == "in" and other.arguments[1].startswith(name)
                for other in placings
            )
            is_last = relation == "close" and owner_of(spec, name) in filled and holds_a_spot
            (late if is_last else early).append(skill)
    for fact in sorted(placings, key=depth):
        is_inside = fact.relation.lower() == "in"
        if is_inside and (opening := _joint_skill(shapes, "open", fact.arguments[1], atom(fact))):
            early.append(opening._replace(is_preparation=True))
        sharing = [other for other in placings if other.target_name == fact.target_name]
        early.append(_carry_skill(shapes, fact, atom(fact), sharing.index(fact), len(sharing)))
    return Script(stack_padded([*early, *late] or [Skill()]), shapes.obstacles())


def is_prepared(skill: Skill, qpos: jax.Array) -> jax.Array:
    return skill.is_preparation & (abs(qpos[skill.address]) > _OPEN_ENOUGH)


def _wanted(formula: Formula) -> Iterator[Predicate]:
    """The atoms to bring about: all of an And, the first of an Or, and none under a Not."""
    if isinstance(formula, Predicate):
        yield formula
    elif formula.operator != "not":
        for operand in formula.operands[: None if formula.operator == "and" else 1]:
            yield from _wanted(operand)


def _joint_skill(shapes: Shapes, relation: str, name: str, atom: int) -> Skill | None:
    model, owner = shapes.model, owner_of(shapes.spec, name)
    if owner not in shapes.categories or relation not in shapes.categories[owner].joint_states:
        return None
    joints = scalar_joints(model, shapes.root(owner), whole_tree=True)
    if name != owner:
        joints = joints[model.jnt_bodyid[joints] == model.site(name).bodyid[0]]
    if not len(joints):
        return None
    joint = model.joint(joints[0])
    body = int(joint.bodyid[0])
    height = shapes.data.site_xpos[model.site_bodyid == body, 2].sum() - 0.002
    grasps = handle_grasps(shapes.kind(owner), relation, height)
    if not grasps:
        return None
    is_slide = joint.type[0] == mujoco.mjtJoint.mjJNT_SLIDE
    low, high = shapes.categories[owner].joint_states[relation]
    beyond = 0.02 if is_slide else 0.15
    # The frame moves with the part, and is the fixture's own while the joint is at zero.
    subject = _frame_at(shapes, body, np.zeros(3))
    return Skill(
        present=True,
        atom=atom,
        subject=subject,
        subject_body=body,
        grasps=stack_padded(grasps),
        grasp_count=len(grasps),
        is_joint=True,
        address=joint.qposadr[0],
        joint_goal=low + beyond if np.isfinite(low) else high - beyond,
        lead=0.025 if is_slide else 0.2,
    )


def _carry_skill(shapes: Shapes, fact: Predicate, atom: int, rank: int, sharers: int) -> Skill:
    spec, model, (name, place) = shapes.spec, shapes.model, fact.arguments
    low, high = shapes.bounds(name)
    grasps = object_grasps(shapes, name)
    skill = Skill(
        present=bool(grasps),
        atom=atom,
        subject=shapes.frames.on_body(shapes.root(name)),
        subject_body=shapes.root(name),
        grasps=stack_padded(grasps) if grasps else _NO_GRASP,
        grasp_count=len(grasps),
        outline=shapes.outline(name),
        anchor=(low + high) / 2 if len(shapes.geoms(name)) == 1 else np.zeros(3),
        entry=0.05 * Z,
    )

    owner: str | None = owner_of(spec, place)
    if place in workspace_regions(spec):
        arena, owner, body = layout_of(spec).arena, None, 0
        centre, half = region_box(arena, spec.regions[place])
        centre = centre + model.body(arena.workspace_body).pos + 0.1 * Z
    elif place == owner:
        body = shapes.root(place)
        centre, half = np.array([0, 0, shapes.bounds(place)[1][2] + 0.01]), np.zeros(3)
        skill = skill._replace(target_body=body)
    else:
        site = shapes.data.site(place)
        body, centre = model.site(place).bodyid[0], site.xpos.copy()
        half = abs(site.xmat.reshape(3, 3)) @ model.site(place).size
        owner_category = shapes.kind(owner or "")
        if owner_category == "wine_rack":  # the bottle lies on the slope, its foot on the ledge
            tilt = model.site(place).quat
            foot = centre + Rotation.from_quat(tilt, scalar_first=True).apply([0, -0.02, 0.02])
            return skill._replace(target=_frame_at(shapes, body, foot - 0.02 * Z), tilt=tilt)
        if fact.relation.lower() == "on":
            centre += 0.05 * Z
        elif owner_category in _ENTERED_FROM_THE_FRONT:
            skill = skill._replace(entry=0.01 * Z - 0.24 * Y)
            centre -= 0.5 * half[1] * Y

    if sharers > 1:
        apart = 0.55 if fact.relation.lower() == "on" else 0.2
        centre[:2] += (2 * rank / (sharers - 1) - 1) * apart * half[:2] * (1, -1)
    fall = shapes.ray(owner, centre, -Z)
    centre[2] -= fall if np.isfinite(fall) else half[2] + 0.01
    leeway = 0.3 * half[:2] / sharers
    return skill._replace(target=_frame_at(shapes, body, centre), leeway=leeway)


def _frame_at(shapes: Shapes, body: int, point: np.ndarray) -> Frame:
    return shapes.frames.on_body(body)._replace(rest_pos=point, rest_quat=_IDENTITY)
