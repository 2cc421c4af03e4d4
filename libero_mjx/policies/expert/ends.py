"""The poses that an object could be left in, and what each costs before the hand is known."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import Column
from libero_mjx.policies.expert.clearance import (
    COST_PER_METRE,
    NEVER,
    Boxes,
    axes_of,
    extent,
    lowest,
    overlap,
)
from libero_mjx.policies.expert.places import Target
from libero_mjx.policies.expert.skills import Skill
from libero_mjx.scene.rotations import UP, Pose, about_z, dot, inverse, length, multiply, rotate

DROPS = np.array([0.002, 0.025, 0.055, 0.11], np.float32)
_WINDOW_MARGIN = np.array([0.015, 0.015, 0.003], np.float32)
_DESCENT, _SIDE_LIFT = 0.18, 0.012


class Ends(NamedTuple):
    """Its rows run over the target's ways, then the turns about the vertical, then `DROPS`."""

    pose: Pose
    way_in: Column  # to where it comes in from
    cost: Column


def is_from_above(target: Target) -> jax.Array:
    return ~target.mouth.any()


def ends_of(skill: Skill, subject: Pose, frame: Pose, ground: jax.Array, boxes: Boxes) -> Ends:
    """Of an object. `frame` is the target's."""
    target, shape = skill.target, (skill.box_centres, skill.box_sizes)
    squared = _heading(frame.quat) - _heading(subject.quat) + np.arange(8) * np.pi / 4
    turned = multiply(about_z(jnp.append(0, squared)), subject.quat)
    way, yaw, drop = np.indices((len(target.costs), len(turned), len(DROPS))).reshape(3, -1)
    tilts = multiply(multiply(frame.quat, target.tilts), inverse(frame.quat))
    quats = multiply(tilts[way], turned[yaw])
    over = Pose(frame.apply(target.spots)[way] - rotate(quats, target.anchor), quats)
    rise = jnp.maximum(frame.pos[2], ground) + DROPS[drop] - lowest(over, *shape)
    poses = over._replace(pos=over.pos + rise[:, None] * UP)

    mouth = rotate(frame.quat, target.mouth)
    out = mouth / length(mouth).clip(1e-6)
    depth = extent(poses, *shape, -out) + dot(frame.pos + mouth, out)
    way_in = jnp.where(is_from_above(target), _DESCENT * UP, depth[:, None] * out + _SIDE_LIFT * UP)
    lifted = poses._replace(pos=poses.pos + 0.004 * UP)
    metres = overlap(lifted, *shape, way_in, boxes) + _miss(skill, poses, frame, ground, way, drop)
    costs = target.costs[way] + 20 * DROPS[drop] + 0.05 * (yaw > 0) + COST_PER_METRE * metres
    return Ends(poses, way_in, jnp.where(way < target.way_count, costs, NEVER))


def best_of_each_turn(ends: Ends, target: Target) -> jax.Array:
    """Row numbers: for each turn about the vertical, of the upright ways and of the tilted."""
    rows = jnp.arange(len(ends.cost)).reshape(len(target.costs), -1, len(DROPS)).swapaxes(0, 1)
    is_tilted, turns = abs(target.tilts[:, :1]) < 0.999, np.arange(len(rows))
    costs = (ends.cost[rows] + NEVER * (is_tilted == unwanted) for unwanted in (True, False))
    by_turn = rows.reshape(len(rows), -1)
    return jnp.concatenate([by_turn[turns, x.reshape(by_turn.shape).argmin(1)] for x in costs])


def _miss(
    skill: Skill, poses: Pose, frame: Pose, ground: jax.Array, way: np.ndarray, drop: np.ndarray
) -> jax.Array:
    """How far each would end outside the target's window."""
    target, from_above = skill.target, is_from_above(skill.target)

    def outside(points: jax.Array) -> tuple[jax.Array, jax.Array]:
        offset = rotate(inverse(frame.quat), points - frame.pos) - target.window_centre
        excess = jnp.maximum(abs(offset) - target.window_size + _WINDOW_MARGIN, 0)
        return excess[:, :2].sum(1), excess[:, 2] * (offset[:, 2] > 0)

    # From above it drops once let go, and falls over if tilted. Through a side it stays as it is.
    aside, above = outside(poses.pos - from_above * DROPS[drop, None] * UP)
    falls_over = from_above & (abs(target.tilts[way, 0]) < 0.93)
    # It would fall off a ledge that only its foot is on.
    middle = jnp.average(skill.box_centres, 0, skill.box_sizes.prod(1) + 1e-12)
    overhang = outside(poses.apply(middle))[0] * (frame.pos[2] > ground + 0.01)
    return aside + above * ~falls_over + 0.5 * overhang


def _heading(quat: jax.Array) -> jax.Array:
    axes = axes_of(quat)
    level = axes[abs(axes[:, 2]).argmin()]
    return jnp.arctan2(level[1], level[0])
