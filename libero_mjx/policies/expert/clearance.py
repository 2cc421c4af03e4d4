"""How far boxes that move along a line reach into the obstacles."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import materialise
from libero_mjx._jax.tables import Array, take
from libero_mjx.scene.rotations import UP, Pose, dot, length, rotate

COST_PER_METRE, NEVER = 300.0, 1e6  # of an overlap, and of what must not be chosen
_TRIED = 16
_MARGIN, _DEEPEST = 0.004, 0.03


class Boxes(NamedTuple):
    centre: jax.Array
    axes: jax.Array  # (boxes, 3 axes, 3)
    half_size: jax.Array
    counts: jax.Array


def axes_of(quat: Array) -> jax.Array:
    return rotate(quat[..., None, :], jnp.eye(3))


def nearest(boxes: Boxes, point: jax.Array) -> Boxes:
    gaps = jnp.maximum(abs(dot(boxes.axes, (point - boxes.centre)[:, None])) - boxes.half_size, 0)
    chosen = jnp.argsort(jnp.where(boxes.counts, length(gaps), jnp.inf))[:_TRIED]
    return materialise(take(boxes, chosen))


def extent(poses: Pose, centres: Array, half_sizes: Array, direction: Array) -> jax.Array:
    """How far along a direction a body that is made of boxes reaches, for each of its poses."""
    along = dot(axes_of(poses.quat), direction)[..., None, :]
    return dot(poses.pos, direction) + (dot(along, centres) + dot(abs(along), half_sizes)).max(-1)


def lowest(poses: Pose, centres: Array, half_sizes: Array) -> jax.Array:
    return -extent(poses, centres, half_sizes, -UP)


def overlap(poses: Pose, centres: Array, half_sizes: Array, way: Array, boxes: Boxes) -> jax.Array:
    """For each pose of a body of boxes that has come from `way` off, summed over the obstacles.

    It tests the separating axes of the faces alone, so it can see an overlap at an edge where there
    is none. Arrays run over the body's boxes and then the poses, which XLA vectorises.
    """
    half_way = jnp.broadcast_to(way / 2, poses.pos.shape).T
    own_axes, pos = materialise((jnp.moveaxis(axes_of(poses.quat), 0, -1), poses.pos.T + half_way))
    centres = jnp.broadcast_to(centres, (len(poses.pos), *half_sizes.shape)).T
    sizes = half_sizes.T[..., None]

    def add(total: jax.Array, box: Boxes) -> tuple[jax.Array, None]:
        offset, depth = pos - box.centre[:, None], jnp.full(centres.shape[1:], _DEEPEST)
        cos = [[_inner(axis, own) for own in own_axes] for axis in box.axes]
        for i, (axis, own) in enumerate(zip(box.axes, own_axes, strict=True)):
            apart = _inner(axis, offset) + _inner(cos[i], centres)
            reach = box.half_size[i] + _inner(map(jnp.abs, cos[i]), sizes)
            depth = jnp.minimum(depth, reach + abs(_inner(axis, half_way)) - abs(apart))
            apart = _inner(own, offset) + centres[i]
            reach = sizes[i] + _inner((abs(row[i]) for row in cos), box.half_size)
            depth = jnp.minimum(depth, reach + abs(_inner(own, half_way)) - abs(apart))
        return total + box.counts * jnp.maximum(depth.max(0) + _MARGIN, 0), None

    return jax.lax.scan(add, jnp.zeros(len(poses.pos)), boxes)[0]


def _inner(a: Iterable[Array], b: Iterable[Array]) -> jax.Array:
    """A dot product over the first axis."""
    first, *others = map(jnp.multiply, a, b)
    return sum(others, first)


def highest_along(
    boxes: Boxes, start: jax.Array, end: jax.Array, radius: Array | float
) -> jax.Array:
    half = (abs(boxes.axes) * boxes.half_size[..., None]).sum(1)
    way = start + np.linspace(0, 1, 8, dtype=np.float32)[:, None, None] * (end - start)
    gaps = length(jnp.maximum(abs(way - boxes.centre) - half, 0)[..., :2]).min(0)
    return jnp.where(boxes.counts & (gaps < radius), boxes.centre[:, 2] + half[:, 2], -1).max()
