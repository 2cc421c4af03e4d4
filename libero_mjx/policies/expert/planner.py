"""Chooses a grasp and a place together: the pair that turns the hand least and hits nothing."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import select
from libero_mjx._jax.tables import Array, take
from libero_mjx.policies.expert import hand
from libero_mjx.policies.expert.clearance import (
    COST_PER_METRE,
    NEVER,
    Boxes,
    axes_of,
    highest_along,
    lowest,
    nearest,
    overlap,
)
from libero_mjx.policies.expert.ends import Ends, best_of_each_turn, ends_of, is_from_above
from libero_mjx.policies.expert.hand import APPROACH, Grasps
from libero_mjx.policies.expert.shapes import Surroundings
from libero_mjx.policies.expert.skills import Skill
from libero_mjx.policies.expert.strain import strain, toward_home
from libero_mjx.scene.frames import Frame, locate
from libero_mjx.scene.rotations import UP, Pose, dot, length, multiply, rotate
from libero_mjx.state import State

_HALF_TURN = np.array([0, 0, 0, 1], np.float32)
_WAYS_OUT = np.array(
    [(0, 0, 0)]
    + [
        (r * np.cos(a), r * np.sin(a), 0)
        for r in (0.03, 0.06, 0.1, 0.16, 0.24)
        for a in np.arange(8) * np.pi / 4
    ],
    np.float32,
)
_GRASPS_TRIED = 8  # of those that are best to pick up with, and as many that suit the place too
_PALM = slice(2, None)  # with the wrist
_HEADROOM = 0.025


class Plan(NamedTuple):
    grasp: Pose  # the hand, from the subject
    grasp_quat: jax.Array  # in the world
    opening: jax.Array
    drags: jax.Array
    seen_at: jax.Array  # where the subject was
    place: Pose  # the hand's orientation, and the anchor's offset from the target
    place_bottom: jax.Array  # the subject's lowest point, above the target
    entry: jax.Array  # from the place to where it is come to from
    way_out: jax.Array  # from under what hangs over the subject
    fetch_height: jax.Array
    carry_height: jax.Array


def pose_of(frame: Frame, state: State, qpos: jax.Array | None = None) -> Pose:
    return Pose(*locate(frame, state.qpos if qpos is None else qpos, state.fixture_poses))


def make_plan(
    skill: Skill,
    grasps: Grasps,
    grasp_count: jax.Array,
    surroundings: Surroundings,
    state: State,
    key: jax.Array,
    doubt: Array,
) -> Plan:
    """`doubt` is the size of a random cost, so that a second try differs from the first."""
    obstacles, base, ground = surroundings
    subject, target = pose_of(skill.subject, state), pose_of(skill.target.frame, state)
    placed = pose_of(obstacles.frames, state)
    everything = Boxes(placed.pos, axes_of(placed.quat), obstacles.half_size, obstacles.body != 0)
    boxes = everything._replace(counts=everything.counts & (obstacles.body != skill.subject_body))
    floor = jnp.where(skill.is_joint, ground, lowest(subject, skill.box_centres, skill.box_sizes))
    grasp_key, end_key = jax.random.split(key)

    is_real = np.arange(len(grasps.cost)) < grasp_count
    grasps = _both_ways(grasps._replace(cost=jnp.where(is_real, grasps.cost, NEVER)))
    starts = subject.compose(Pose(grasps.pos, grasps.quat))
    costs = grasps.cost + doubt * jax.random.uniform(grasp_key, grasps.cost.shape)
    grasps = grasps._replace(cost=costs + _pick_costs(starts, grasps.opening, boxes, floor, base))

    moved = pose_of(skill.subject, state, state.qpos.at[skill.address].set(skill.joint_goal))
    spot = target.pos + 0.5 * rotate(target.quat, skill.target.mouth) + 0.05 * UP
    others = boxes._replace(counts=boxes.counts & (obstacles.body != skill.target.body))
    there = nearest(others, jnp.where(skill.is_joint, moved.apply(grasps.pos[0]), spot))
    ends = ends_of(skill, subject, target, ground, there)
    ends = select(skill.is_joint, jax.tree.map(_like, Ends(moved, 0 * UP, 0.0), ends), ends)
    ends = ends._replace(cost=ends.cost + doubt * jax.random.uniform(end_key, ends.cost.shape))
    end_floor = jnp.where(skill.is_joint, ground, jnp.maximum(target.pos[2], ground))

    # A joint can be taken hold of again halfway.
    end_weight = jnp.where(skill.is_joint, 0.4, 1) * ~skill.is_lift

    def best_end(among: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        grasp, own = take(grasps, index), take(ends, among)
        hands = own.pose.compose(Pose(grasp.pos, grasp.quat))
        hit = _hand_hit(hands, jnp.maximum(grasp.opening - 0.01, 0), own.way_in, there, end_floor)
        turn = 1 - dot(toward_home(hands.quat), toward_home(starts.quat[index]))
        costs = own.cost + strain(hands, base) + 2 * turn + COST_PER_METRE * hit
        return grasp.cost + end_weight * costs.min(), among[costs.argmin()]

    # Every grasp is tried with a few ends, and then a few grasps with every end.
    with_few = functools.partial(best_end, best_of_each_turn(ends, skill.target))
    guesses, _ = jax.lax.map(with_few, jnp.arange(len(grasps.cost)), batch_size=32)
    tried = jnp.concatenate([jnp.argsort(x)[:_GRASPS_TRIED] for x in (grasps.cost, guesses)])
    costs, best_ends = jax.lax.map(functools.partial(best_end, jnp.arange(len(ends.cost))), tried)
    grasp, start = take((grasps, starts), tried[costs.argmin()])
    end, way_in, _ = take(ends, best_ends[costs.argmin()])
    finish = end.compose(Pose(grasp.pos, grasp.quat))

    bottom = lowest(end, skill.box_centres, skill.box_sizes)
    entry = jnp.where(is_from_above(skill.target), _descent(skill, end, bottom, others), way_in)
    over = finish._replace(pos=finish.pos + entry)
    hang = jnp.maximum(start.pos[2] - floor, finish.pos[2] - bottom)
    return Plan(
        grasp=Pose(grasp.pos, grasp.quat),
        grasp_quat=start.quat,
        opening=grasp.opening,
        drags=grasp.drags,
        seen_at=subject.pos,
        place=Pose(end.apply(skill.target.anchor) - target.pos, finish.quat),
        place_bottom=bottom - target.pos[2],
        entry=entry,
        way_out=_way_out(skill, subject, start, nearest(boxes, start.pos + 0.05 * UP)),
        fetch_height=_fetch_height(state.obs["eef_pos"], start, everything),
        carry_height=_carry_height(skill, subject, (start, over), hang, floor, boxes),
    )


def _like(value: Array, rows: jax.Array) -> jax.Array:
    return jnp.broadcast_to(value, rows.shape)


def _descent(skill: Skill, end: Pose, bottom: jax.Array, boxes: Boxes) -> jax.Array:
    """The subject must be in line before it is as low as the walls round its place."""
    radius = (length(skill.box_centres - skill.target.anchor) + length(skill.box_sizes)).max()
    rim = highest_along(boxes, end.pos, end.pos, jnp.minimum(radius, 0.07))
    return (rim - bottom + 0.015).clip(0.05, 0.18) * UP


def _palm_dip(pose: Pose) -> jax.Array:
    return pose.pos[2] - lowest(pose, hand.CENTRES[_PALM], hand.HALF_SIZES[_PALM])


def _fetch_height(now: jax.Array, start: Pose, boxes: Boxes) -> jax.Array:
    before = start.pos - APPROACH * rotate(start.quat, UP)
    under_fingers, under_palm = (highest_along(boxes, now, before, x) for x in (0.05, 0.12))
    return _HEADROOM + jnp.maximum(under_fingers, under_palm + _palm_dip(start))


def _carry_height(
    skill: Skill,
    subject: Pose,
    hands: tuple[Pose, Pose],
    hang: jax.Array,
    floor: jax.Array,
    boxes: Boxes,
) -> jax.Array:
    way = hands[0].pos, hands[1].pos
    offsets = subject.apply(skill.box_centres) - way[0]
    reach = (length(offsets[:, :2]) + length(skill.box_sizes[:, :2])).max()
    under_subject = jnp.maximum(highest_along(boxes, *way, reach + 0.02), floor + 0.01)
    under_palm = highest_along(boxes, *way, 0.12) + jnp.maximum(*map(_palm_dip, hands))
    return _HEADROOM + jnp.maximum(under_subject + hang, under_palm)


def _way_out(skill: Skill, subject: Pose, start: Pose, boxes: Boxes) -> jax.Array:
    """The shortest move to the side after which the subject can be lifted."""

    def hit(pose: Pose, centres: Array, sizes: Array) -> jax.Array:
        moved = Pose(pose.pos + _WAYS_OUT + 0.012 * UP, jnp.tile(pose.quat, (len(_WAYS_OUT), 1)))
        aside, up = (overlap(moved, centres, sizes, x, boxes) for x in (-_WAYS_OUT, 0.15 * UP))
        return aside + up

    hits = hit(subject, skill.box_centres, skill.box_sizes - 0.006)
    hits += hit(start, hand.CENTRES[_PALM], hand.HALF_SIZES[_PALM] - 0.006)
    return jnp.asarray(_WAYS_OUT)[(hits + 0.05 * length(_WAYS_OUT)).argmin()] * ~skill.is_joint


def _both_ways(grasps: Grasps) -> Grasps:
    turned = grasps._replace(quat=multiply(grasps.quat, _HALF_TURN))
    return jax.tree.map(lambda *rows: jnp.concatenate(rows), grasps, turned)


def _pick_costs(
    hands: Pose, opening: jax.Array, boxes: Boxes, floor: jax.Array, base: jax.Array
) -> jax.Array:
    back, near = -APPROACH * rotate(hands.quat, UP), nearest(boxes, hands.pos[0] + 0.05 * UP)
    # The hand comes down to the start of its approach, and then goes straight in.
    down = _hand_hit(hands._replace(pos=hands.pos + back), opening, 0.15 * UP, near, floor)
    hit = jnp.maximum(down, _hand_hit(hands, opening, back, near, floor))
    return strain(hands, base) + COST_PER_METRE * hit


def _hand_hit(
    hands: Pose, opening: jax.Array, way: Array, boxes: Boxes, floor: jax.Array
) -> jax.Array:
    centres = hand.CENTRES + opening[..., None, None] * hand.SPREAD
    below = jnp.maximum(floor - lowest(hands, centres, hand.HALF_SIZES), 0)
    return overlap(hands, centres, hand.HALF_SIZES, way, boxes) + below
