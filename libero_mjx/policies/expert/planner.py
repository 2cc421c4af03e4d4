"""Chooses a grasp and a place together: the pair that turns the hand least and hits nothing."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import Array, take
from libero_mjx.policies.expert import hand
from libero_mjx.policies.expert.clearance import (
    Boxes,
    axes_of,
    highest_along,
    lowest,
    nearest,
    overlap,
)
from libero_mjx.policies.expert.hand import APPROACH, Grasps
from libero_mjx.policies.expert.shapes import Surroundings
from libero_mjx.policies.expert.skills import Skill
from libero_mjx.policies.expert.strain import strain, toward_home
from libero_mjx.scene.frames import Frame, locate
from libero_mjx.scene.rotations import UP, Pose, about_z, dot, inverse, length, multiply, rotate
from libero_mjx.state import State

_HALF_TURN = np.array([0, 0, 0, 1], np.float32)
_DROPS = np.array([0.002, 0.025, 0.055, 0.11], np.float32)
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
_COST_PER_METRE_HIT, _NEVER = 300.0, 1e6


class Plan(NamedTuple):
    grasp: Pose  # the hand, from the subject
    grasp_quat: jax.Array  # in the world
    opening: jax.Array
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

    costs = jnp.where(np.arange(len(grasps.cost)) < grasp_count, grasps.cost, _NEVER)
    grasps = _both_ways(grasps._replace(cost=costs))
    grasps = grasps._replace(
        cost=grasps.cost + doubt * jax.random.uniform(grasp_key, grasps.cost.shape)
    )
    grasps = _with_pick_costs(grasps, skill, subject, boxes, floor, base)
    hands = subject.compose(Pose(grasps.pos, grasps.quat))

    entry = rotate(target.quat, skill.target.entry) * ~skill.is_joint
    way_in = entry * jnp.maximum(1, 0.18 / length(entry).clip(1e-6))
    end_floor = jnp.where(skill.is_joint, ground, jnp.maximum(target.pos[2], ground))
    ends, end_costs = _ends(skill, subject, target, end_floor, state)
    end_costs += doubt * jax.random.uniform(end_key, end_costs.shape)
    others = boxes._replace(counts=boxes.counts & (obstacles.body != skill.target.body))
    there = nearest(others, ends.pos[0] + 0.3 * entry + 0.05 * UP)
    hit = overlap(
        ends._replace(pos=ends.pos + 0.004 * UP), skill.box_centres, skill.box_sizes, way_in, there
    )
    end_costs += _COST_PER_METRE_HIT * hit * ~skill.is_joint

    def best_end(among: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        grasp = take(grasps, index)
        at_end = take(ends, among).compose(Pose(grasp.pos, grasp.quat))
        hit = _hand_hit(at_end, jnp.maximum(grasp.opening - 0.01, 0), way_in, there, end_floor)
        turn = dot(toward_home(at_end.quat), toward_home(hands.quat[index]))
        costs = end_costs[among] + strain(at_end, base) + 2 * (1 - turn) + _COST_PER_METRE_HIT * hit
        return grasp.cost + costs.min() * ~skill.is_lift, among[costs.argmin()]

    # Every grasp is tried with a few ends, and then a few grasps with every end.
    is_tilted = abs(skill.target.tilts[:, 0, None, None]) < 0.999
    by_way = end_costs.reshape(len(is_tilted), -1, len(_DROPS))
    few = jnp.concatenate(
        [_best_of_each_yaw(by_way + _NEVER * (is_tilted == x)) for x in (True, False)]
    )
    guesses, _ = jax.lax.map(
        functools.partial(best_end, few), jnp.arange(len(grasps.cost)), batch_size=32
    )
    tried = jnp.concatenate([jnp.argsort(x)[:_GRASPS_TRIED] for x in (grasps.cost, guesses)])
    costs, best_ends = jax.lax.map(functools.partial(best_end, jnp.arange(len(end_costs))), tried)
    grasp, start = take((grasps, hands), tried[costs.argmin()])
    end = take(ends, best_ends[costs.argmin()])
    finish = end.compose(Pose(grasp.pos, grasp.quat))

    # From above, it must be in line before it is as low as the walls round its place.
    bottom = lowest(end, skill.box_centres, skill.box_sizes)
    radius = (length(skill.box_centres - skill.target.anchor) + length(skill.box_sizes)).max()
    rim = highest_along(others, end.pos, end.pos, jnp.minimum(radius, 0.07))
    entry = jnp.where(entry[2] > 0.02, (rim - bottom + 0.015).clip(0.05, 0.18) * UP, entry)
    before, over = start.pos - APPROACH * rotate(start.quat, UP), finish.pos + entry
    hangs = (
        own.pos[2] - lowest(pose, skill.box_centres, skill.box_sizes)
        for own, pose in ((start, subject), (finish, end))
    )
    reach = (
        length((subject.apply(skill.box_centres) - start.pos)[:, :2])
        + length(skill.box_sizes[:, :2])
    ).max()
    dips = [
        own.pos[2] - lowest(own, hand.CENTRES[2:], hand.HALF_SIZES[2:]) for own in (start, finish)
    ]
    fetch_height = jnp.maximum(
        highest_along(everything, state.obs["eef_pos"], before, 0.05),
        highest_along(everything, state.obs["eef_pos"], before, 0.12) + dips[0],
    )
    carry_height = jnp.maximum(
        jnp.maximum(highest_along(boxes, start.pos, over, reach + 0.02), floor + 0.01)
        + jnp.maximum(*hangs),
        highest_along(boxes, start.pos, over, 0.12) + jnp.maximum(*dips),
    )
    return Plan(
        grasp=Pose(grasp.pos, grasp.quat),
        grasp_quat=start.quat,
        opening=grasp.opening,
        seen_at=subject.pos,
        place=Pose(end.apply(skill.target.anchor) - target.pos, finish.quat),
        place_bottom=bottom - target.pos[2],
        entry=entry,
        way_out=_way_out(skill, subject, start, nearest(boxes, start.pos + 0.05 * UP)),
        fetch_height=0.025 + fetch_height,
        carry_height=0.025 + carry_height,
    )


def _best_of_each_yaw(costs: jax.Array) -> jax.Array:
    """Flat indices into an array by way, yaw and drop."""
    flat = jnp.arange(costs.size).reshape(costs.shape).swapaxes(0, 1).reshape(costs.shape[1], -1)
    return flat[np.arange(len(flat)), costs.ravel()[flat].argmin(1)]


def _way_out(skill: Skill, subject: Pose, start: Pose, boxes: Boxes) -> jax.Array:
    """The shortest move to the side after which the subject can be lifted."""

    def hit(pose: Pose, centres: Array, sizes: Array) -> jax.Array:
        moved = Pose(pose.pos + _WAYS_OUT + 0.012 * UP, jnp.tile(pose.quat, (len(_WAYS_OUT), 1)))
        ways = (-_WAYS_OUT, 0.15 * UP)
        return sum(overlap(moved, centres, sizes, way, boxes) for way in ways)

    hits = hit(subject, skill.box_centres, skill.box_sizes - 0.006)
    hits += hit(start, hand.CENTRES[2:], hand.HALF_SIZES[2:] - 0.006)
    return jnp.asarray(_WAYS_OUT)[(hits + 0.05 * length(_WAYS_OUT)).argmin()] * ~skill.is_joint


def _both_ways(grasps: Grasps) -> Grasps:
    turned = grasps._replace(quat=multiply(grasps.quat, _HALF_TURN))
    return jax.tree.map(lambda *rows: jnp.concatenate(rows), grasps, turned)


def _with_pick_costs(
    grasps: Grasps, skill: Skill, subject: Pose, boxes: Boxes, floor: jax.Array, base: jax.Array
) -> Grasps:
    hands = subject.compose(Pose(grasps.pos, grasps.quat))
    approach = rotate(hands.quat, UP)
    near = nearest(boxes, hands.pos[0] + 0.05 * UP)
    hit = _hand_hit(hands, grasps.opening, -APPROACH * approach, near, floor)
    # The hand comes down to the start of its approach.
    before = hands._replace(pos=hands.pos - APPROACH * approach)
    hit = jnp.maximum(hit, _hand_hit(before, grasps.opening, 0.15 * UP, near, floor))
    costs = grasps.cost + strain(hands, base) + _COST_PER_METRE_HIT * hit
    return grasps._replace(cost=costs)


def _hand_hit(
    hands: Pose, opening: jax.Array, way: Array, boxes: Boxes, floor: jax.Array
) -> jax.Array:
    centres = hand.CENTRES + opening[..., None, None] * hand.SPREAD
    below = jnp.maximum(floor - lowest(hands, centres, hand.HALF_SIZES), 0)
    return overlap(hands, centres, hand.HALF_SIZES, way, boxes) + below


def _ends(
    skill: Skill, subject: Pose, frame: Pose, floor: jax.Array, state: State
) -> tuple[Pose, jax.Array]:
    """Poses that the subject could be left in, and what each costs."""

    def heading(quat: jax.Array) -> jax.Array:
        axes = axes_of(quat)
        level = axes[abs(axes[:, 2]).argmin()]
        return jnp.arctan2(level[1], level[0])

    target = skill.target
    squared = heading(frame.quat) - heading(subject.quat) + np.arange(8) * np.pi / 4
    turned = multiply(about_z(jnp.append(0, squared)), subject.quat)
    way, yaw, drop = np.indices((len(target.costs), len(turned), len(_DROPS))).reshape(3, -1)
    tilts = multiply(multiply(frame.quat, target.tilts), inverse(frame.quat))
    quats = multiply(tilts[way], turned[yaw])
    pos = frame.apply(target.spots)[way] - rotate(quats, target.anchor) * (1 - UP)
    height = (
        floor
        - frame.pos[2]
        + _DROPS[drop]
        - lowest(Pose(0 * pos, quats), skill.box_centres, skill.box_sizes)
    )
    pos += height[:, None] * UP

    # Once let go it drops, and if it is tilted it falls over too.
    miss = abs(
        rotate(inverse(frame.quat), pos - _DROPS[drop, None] * UP - frame.pos)
        - target.window_centre
    )
    miss = jnp.maximum(miss - target.window_size + np.array([0.015, 0.015, 0], np.float32), 0)
    miss *= 1 - UP * (
        (abs(target.tilts[way, :1]) < 0.93) | (height[:, None] < target.window_centre[2])
    )
    costs = (
        target.costs[way] + 20 * _DROPS[drop] + 0.05 * (yaw > 0) + _COST_PER_METRE_HIT * miss.sum(1)
    )
    moved = pose_of(skill.subject, state, state.qpos.at[skill.address].set(skill.joint_goal))
    ends = Pose(
        jnp.where(skill.is_joint, moved.pos, pos), jnp.where(skill.is_joint, moved.quat, quats)
    )
    return ends, jnp.where(way < target.count, costs, _NEVER)
