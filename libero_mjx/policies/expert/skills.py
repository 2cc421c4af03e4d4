"""One thing that the expert can do: carry an object, lift it, or move a joint."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from libero_mjx._jax.tables import Column
from libero_mjx.bddl.spec import owner_of
from libero_mjx.policies.expert.grasps import NO_GRASPS, object_grasps
from libero_mjx.policies.expert.hand import WIDEST, Z
from libero_mjx.policies.expert.handles import Motion, handle_grasps
from libero_mjx.policies.expert.places import Target
from libero_mjx.policies.expert.shapes import Shapes, boxes_round
from libero_mjx.scene.categories import of_joint
from libero_mjx.scene.frames import WORLD, Frame, scalar_joints

OPPOSITES = {"open": "close", "close": "open", "turnon": "turnoff", "turnoff": "turnon"}


class NoPlanError(Exception):
    """Its text says why, as a clause."""


class Skill(NamedTuple):
    present: Column = False
    atom: Column = 0  # the goal's flag that it changes,
    wanted: Column = True  # and to what
    subject: Frame = WORLD
    subject_body: Column = 0
    grasps: Any = NO_GRASPS  # `Grasps`, or in a `Script` the number of a set of them
    # For a joint.
    is_joint: Column = False
    address: Column = 0
    joint_goal: Column = 0.0
    lead: Column = 0.0  # how far ahead of the joint the hand aims
    is_preparation: Column = False  # its atom needs more, so it is done once the joint is between
    joint_ends: Column = np.zeros(2)
    # For an object.
    is_lift: Column = False
    box_centres: Column = np.zeros((1, 3))
    box_sizes: Column = np.zeros((1, 3))
    target: Target = Target()


def is_prepared(skill: Skill, qpos: jax.Array) -> jax.Array:
    joint, (low, high) = qpos[skill.address], jnp.unstack(skill.joint_ends, axis=-1)
    return skill.is_preparation & (low < joint) & (joint < high)


def carry_skill(shapes: Shapes, name: str, target: Target) -> Skill:
    if name not in shapes.spec.object_names:
        raise NoPlanError(f"{name} is no object that can be moved")
    category, shape = shapes.categories[name], shapes.volume(shapes.geoms(name))
    up = Rotation.from_quat(category.upright, scalar_first=True).inv().apply(Z)
    body = shapes.root(name)
    mass = float(shapes.model.body_subtreemass[body])
    grasps = object_grasps(shape, mass, tuple(up.round(6)), category.grasp_points)
    if not len(grasps.cost):
        raise NoPlanError(f"no part of {name} fits between fingers {100 * WIDEST:.0f} cm apart")
    centres, sizes = boxes_round(shape)
    return Skill(
        present=True,
        subject=shapes.frames.on_body(body),
        subject_body=body,
        grasps=grasps,
        box_centres=centres,
        box_sizes=sizes,
        target=target,
    )


@dataclasses.dataclass(frozen=True)
class JointMove:
    owner: str
    joint: int
    start: float  # where it is expected to come from
    goal: float
    ends: tuple[float, float]  # between which it is far enough


def joint_moves(shapes: Shapes, relation: str, name: str, holds: bool = True) -> list[JointMove]:
    """For each joint of an entity or a region that the predicate applies to, from the top down."""
    model, owner = shapes.model, owner_of(shapes.spec, name)
    if owner not in shapes.categories:
        return []
    body = shapes.root(owner) if name == owner else model.site(name).bodyid[0]
    moves, states = [], shapes.categories[owner].joint_states
    for joint in map(model.joint, scalar_joints(model, body, whole_tree=name == owner)):
        if not (ends := of_joint(states, relation, owner, joint.name)):
            continue
        is_slide = joint.type[0] == mujoco.mjtJoint.mjJNT_SLIDE
        beyond = 0.02 if is_slide else 0.15
        limits = joint.range if joint.limited[0] else np.array([-np.inf, np.inf])
        inside = _within(ends, beyond)
        other = of_joint(states, OPPOSITES[relation], owner, joint.name)
        is_from_below = np.isfinite(ends[0]) and ends[0] > limits[0]
        outside = (
            _within(other, beyond)
            if other
            else ends[0] - 2 * beyond
            if is_from_below
            else ends[1] + 2 * beyond
        )
        start, goal = (outside, inside) if holds else (inside, outside)
        enough = ends if holds else (-np.inf, ends[0]) if is_from_below else (ends[1], np.inf)
        moves.append(JointMove(owner, joint.id, float(np.clip(start, *limits)), goal, enough))
    return sorted(moves, key=lambda move: -_height_of(shapes, move))


def _height_of(shapes: Shapes, move: JointMove) -> float:
    geoms = shapes.geoms(move.owner)
    moves = shapes.is_moved_by(move.joint)[shapes.model.geom_bodyid[geoms]]
    return shapes.volume(geoms[moves]).high[2]


def _within(ends: tuple[float, float], beyond: float) -> float:
    low, high = ends
    if np.isfinite(low) and np.isfinite(high):
        return (low + high) / 2
    return low + beyond if np.isfinite(low) else high - beyond if np.isfinite(high) else 0.0


def joint_skill(shapes: Shapes, move: JointMove) -> Skill:
    model, joint, data = shapes.model, move.joint, shapes.posed({move.joint: move.start})
    body, geoms = int(model.jnt_bodyid[joint]), shapes.geoms(move.owner)
    is_slide = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
    moves = shapes.is_moved_by(joint)[model.geom_bodyid[geoms]]
    part, rest = shapes.volume(geoms[moves], data), shapes.volume(geoms[~moves], data)
    axis = np.sign(move.goal - move.start) * data.xaxis[joint]
    is_outward = bool(abs(move.goal) > abs(move.start))
    motion = Motion(
        bool(is_slide), tuple(axis.round(6)), tuple(data.xanchor[joint].round(6)), is_outward
    )

    # The grasps are found with the joint at its start, and kept as they are with it at zero.
    turns = (Rotation.from_matrix(x.xmat[body].reshape(3, 3).copy()) for x in (shapes.data, data))
    back = next(turns) * next(turns).inv()
    hints = np.reshape(shapes.categories[move.owner].grasp_points, (-1, 3))
    hints = back.inv().apply(hints - shapes.data.xpos[body]) + data.xpos[body]
    hints = hints[(abs(hints - part.centre) < part.high - part.centre + 0.02).all(axis=1)]
    found = handle_grasps(part, rest, motion, tuple(map(tuple, hints)))
    if not len(found.cost):
        raise NoPlanError(f"the hand finds no hold on {model.body(body).name}")
    grasps = found._replace(
        pos=back.apply(found.pos - data.xpos[body]) + shapes.data.xpos[body],
        quat=(back * Rotation.from_quat(found.quat, scalar_first=True)).as_quat(scalar_first=True),
    )
    return Skill(
        present=True,
        subject=shapes.frame_at(body, np.zeros(3)),
        subject_body=body,
        grasps=grasps,
        is_joint=True,
        address=model.jnt_qposadr[joint],
        joint_goal=move.goal,
        joint_ends=np.array(move.ends),
        lead=0.025 if is_slide else 0.2,
    )
