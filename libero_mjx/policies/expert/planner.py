"""Chooses a grasp and a place together: the pair that turns the hand least and hits nothing."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import materialise
from libero_mjx._jax.tables import Array, take
from libero_mjx.policies.expert.shapes import Obstacles
from libero_mjx.policies.expert.skills import Skill
from libero_mjx.scene.frames import Frame, locate
from libero_mjx.scene.rotations import UP, Pose, about_z, dot, inverse, length, multiply, rotate
from libero_mjx.state import State

# The hand pointing down, turned 25 degrees towards the middle of the last joint's range.
_AT_EASE = np.array([0, np.cos(0.22), np.sin(0.22), 0], np.float32)
APPROACH = 0.07

# Points on the outside of the fingers, the palm and the wrist, from the grip site.
_FINGER_POINTS = np.array([[0, y, z] for y in (-1, 1) for z in (0.004, -0.02)], np.float32)
_HAND_POINTS = np.array(
    [
        *itertools.product(
            (-0.022, 0.022), (-0.102, -0.075, -0.045, 0.045, 0.075, 0.102), [-0.034]
        ),
        *itertools.product((-0.028, 0.028), (-0.098, 0, 0.098), [-0.08]),
        *([x, y, -0.16] for x, y in ((-0.045, 0), (0.045, 0), (0, -0.045), (0, 0.045))),
    ],
    np.float32,
)
_SHIFTS = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)], np.float32)
_DROPS = np.array([0.002, 0.025, 0.055], np.float32)
_WAY = np.linspace(0, 1, 5, dtype=np.float32)  # where a straight approach is tested
_GRASPS_TRIED, _OBSTACLES_TRIED = 12, 20
_COST_PER_METRE_HIT = 300.0


class Plan(NamedTuple):
    grasp: Pose  # the hand, from the subject
    grasp_quat: jax.Array  # in the world
    opening: jax.Array
    seen_at: jax.Array  # where the subject was
    place: Pose  # the hand's orientation, and the anchor's offset from the spot
    fetch_height: jax.Array
    carry_height: jax.Array


class _Boxes(NamedTuple):
    centre: jax.Array
    axes: jax.Array  # (boxes, 3 axes, 3)
    half_size: jax.Array
    counts: jax.Array


def pose_of(frame: Frame, state: State, qpos: jax.Array | None = None) -> Pose:
    return Pose(*locate(frame, state.qpos if qpos is None else qpos, state.fixture_poses))


def toward_home(quat: jax.Array) -> jax.Array:
    """With this sign, a turn from one pose to another never passes behind the wrist's limit."""
    return jnp.where(dot(quat, _AT_EASE)[..., None] < 0, -quat, quat)


def make_plan(
    skill: Skill, obstacles: Obstacles, state: State, key: jax.Array, doubt: Array
) -> Plan:
    """`doubt` is the size of a random cost, so that a second try differs from the first."""
    subject, target = pose_of(skill.subject, state), pose_of(skill.target, state)
    placed = pose_of(obstacles.frames, state)
    axes = rotate(placed.quat[:, None], jnp.eye(3))
    counts = (obstacles.body != 0) & (obstacles.body != skill.subject_body)
    boxes = _Boxes(placed.pos, axes, obstacles.half_size, counts)
    outline = subject.apply(skill.outline)
    floor = jnp.where(skill.is_joint, subject.pos[2] - 0.005, outline[:, 2].min())

    grasps = Pose(skill.grasps.pos, skill.grasps.quat)
    hands = subject.compose(grasps)
    points = _hand_points(hands, skill.grasps.opening)
    way_down = _WAY[:, None, None, None] * 0.18 * UP * ~skill.is_joint
    hit = _depth(points + way_down, _nearest(boxes, hands.pos[0])).max(0) + _below(points, floor)
    cost = skill.grasps.cost + _strain(hands.quat) + _COST_PER_METRE_HIT * hit
    cost += doubt * jax.random.uniform(key, cost.shape)
    cost = jnp.where(np.arange(len(cost)) < skill.grasp_count, cost, 1e6)
    tried = jnp.argsort(cost)[:_GRASPS_TRIED]
    grasps, opening = Pose(grasps.pos[tried], grasps.quat[tried]), skill.grasps.opening[tried]

    ends, end_cost = _ends(skill, subject, target, state)
    there = _nearest(
        boxes._replace(counts=counts & (obstacles.body != skill.target_body)), ends.pos[0]
    )
    each = Pose(ends.pos[:, None], ends.quat[:, None])
    entry = rotate(target.quat, skill.entry)
    way_in = _WAY[:, None, None, None] * 0.18 * entry / length(entry).clip(1e-6)
    object_hit = _depth(each.apply(skill.outline) + way_in, there).sum(0) * ~skill.is_joint
    end_hands = each.compose(grasps)
    points = _hand_points(end_hands, opening / 2)
    hand_hit = _depth(points, there) + _below(points, jnp.where(skill.is_joint, 0, target.pos[2]))
    turn = dot(toward_home(end_hands.quat), toward_home(hands.quat[tried]))
    total = cost[tried] + _strain(end_hands.quat) + 2 * (1 - turn) + _COST_PER_METRE_HIT * hand_hit
    total += (end_cost + _COST_PER_METRE_HIT * object_hit)[:, None]
    end, best = jnp.unravel_index(total.argmin(), total.shape)

    start, finish = hands.pos[tried[best]], end_hands.pos[end, best]
    finish += entry
    hang = start[2] - floor
    reach = length((outline - start)[:, :2]).max()
    above = start - APPROACH * rotate(hands.quat[tried[best]], UP)
    everything = boxes._replace(counts=obstacles.body != 0)
    anchor = Pose(ends.pos[end], ends.quat[end]).apply(skill.anchor)
    return Plan(
        Pose(grasps.pos[best], grasps.quat[best]),
        hands.quat[tried[best]],
        opening[best],
        subject.pos,
        Pose(anchor - target.pos, end_hands.quat[end, best]),
        0.025
        + jnp.maximum(
            _highest_along(everything, state.obs["eef_pos"], above, 0.05),
            _highest_along(everything, state.obs["eef_pos"], above, 0.12) - 0.03,
        ),
        0.025
        + jnp.maximum(
            jnp.maximum(_highest_along(boxes, start, finish, reach + 0.03), floor + 0.01) + hang,
            _highest_along(boxes, start, finish, 0.12) - 0.03,
        ),
    )


def _ends(skill: Skill, subject: Pose, target: Pose, state: State) -> tuple[Pose, jax.Array]:
    """Poses that the subject could be left in, and what each costs."""

    def heading(quat: jax.Array) -> jax.Array:
        axes = rotate(quat, jnp.eye(3))
        level = axes[abs(axes[:, 2]).argmin()]
        return jnp.arctan2(level[1], level[0])

    squared = heading(target.quat) - heading(subject.quat) + np.arange(8) * np.pi / 4
    tilt = multiply(multiply(target.quat, skill.tilt), inverse(target.quat))
    quats = multiply(tilt, multiply(about_z(jnp.append(0, squared)), subject.quat))
    yaw, shift, drop = np.array(list(itertools.product(range(9), range(5), range(3)))).T
    lowest = rotate(quats[:, None], skill.outline)[..., 2].min(1)
    spot = target.apply(jnp.pad(_SHIFTS * skill.leeway, ((0, 0), (0, 1))))[shift]
    pos = spot - rotate(quats, skill.anchor)[yaw] * (1 - UP)
    pos += (_DROPS[drop] - lowest[yaw])[:, None] * UP
    moved = pose_of(skill.subject, state, state.qpos.at[skill.address].set(skill.joint_goal))
    ends = Pose(
        jnp.where(skill.is_joint, moved.pos, pos), jnp.where(skill.is_joint, moved.quat, quats[yaw])
    )
    return ends, 0.2 * (shift > 0) + 20 * _DROPS[drop] + 0.05 * (yaw > 0)


def _strain(quat: jax.Array) -> jax.Array:
    """Small up to a quarter turn from pointing down, and steep where the wrist runs out."""
    angle = 2 * jnp.arccos(jnp.minimum(abs(dot(quat, _AT_EASE)), 1))
    approach = rotate(quat, UP)
    return (
        0.2 * angle**2
        + 15 * jnp.maximum(angle - 2.2, 0)
        + 30 * jnp.maximum(approach[..., 2] + 0.4, 0)
        + jnp.maximum(-approach[..., 0], 0)
    )


def _hand_points(hands: Pose, opening: jax.Array) -> jax.Array:
    spread = 1 + (opening[:, None, None] / 2 + 0.012 - 1) * np.array([0, 1, 0], np.float32)
    local = jnp.hstack([_FINGER_POINTS * spread, jnp.tile(_HAND_POINTS, (len(opening), 1, 1))])
    return materialise(Pose(hands.pos[..., None, :], hands.quat[..., None, :]).apply(local))


def _nearest(boxes: _Boxes, point: jax.Array) -> _Boxes:
    gaps = jnp.maximum(abs(dot(boxes.axes, (point - boxes.centre)[:, None])) - boxes.half_size, 0)
    chosen = jnp.argsort(jnp.where(boxes.counts, length(gaps), jnp.inf))[:_OBSTACLES_TRIED]
    return materialise(take(boxes, chosen))


def _depth(points: jax.Array, boxes: _Boxes) -> jax.Array:
    """How far a set of points reaches into the boxes, which are taken a little larger."""
    x, y, z = jnp.unstack(points.reshape(-1, 3), axis=1)

    def deeper(depth: jax.Array, box: _Boxes) -> tuple[jax.Array, None]:
        inside = [
            half - abs(x * axis[0] + y * axis[1] + z * axis[2] - dot(axis, box.centre))
            for half, axis in zip(box.half_size, box.axes, strict=True)
        ]
        least = jnp.minimum(jnp.minimum(inside[0], inside[1]), inside[2]) + 0.004
        return jnp.maximum(depth, least * box.counts), None

    depth, _ = jax.lax.scan(deeper, jnp.zeros_like(x), boxes)
    depth = depth.reshape(points.shape[:-1])
    return depth.max(-1) + 0.2 * depth.sum(-1)


def _below(points: jax.Array, floor: jax.Array) -> jax.Array:
    return jnp.maximum(floor - points[..., 2].min(-1), 0)


def _highest_along(
    boxes: _Boxes, start: jax.Array, end: jax.Array, radius: Array | float
) -> jax.Array:
    half = (abs(boxes.axes) * boxes.half_size[..., None]).sum(1)
    way = start + np.linspace(0, 1, 8, dtype=np.float32)[:, None, None] * (end - start)
    gaps = length(jnp.maximum(abs(way - boxes.centre) - half, 0)[..., :2]).min(0)
    return jnp.where(boxes.counts & (gaps < radius), boxes.centre[:, 2] + half[:, 2], -1).max()
