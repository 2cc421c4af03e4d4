"""Whether two objects touch, by the separating-axis test on the boxes that they collide with.

This is the test that MuJoCo makes before it adds a contact. Making it here gives every engine the
same answer, at a reset too, and for sleeping objects, which have no contacts in the engine.
Other shapes are tested exactly where their bounding boxes overlap.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.batching import materialise
from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.goals.convex import Solids, farthest, reaches_origin, solids_of
from libero_mjx.scene.frames import WORLD, Frame, Frames, locate
from libero_mjx.scene.rotations import dot, rotate

# An object at rest sinks about 1e-7 m into its support, which float32 cannot resolve.
TOLERANCE = 1e-5
_UNDER_A_PLANE = np.array([5.0, 5.0, 0.5])  # half sizes; float32 would blur a larger box


class Boxes(NamedTuple):
    frames: Frame
    half_sizes: Column
    margins: Column
    present: Column
    solids: Solids | None = None  # what is in the boxes; None if each is its box


def boxes_of(model: mujoco.MjModel, frames: Frames, root_body: int | None) -> Boxes:
    """The collision geoms under a body."""
    geoms = np.flatnonzero(
        (model.body_rootid[model.geom_bodyid] == root_body)
        & (model.geom_group == 0)
        & ((model.geom_contype | model.geom_conaffinity) != 0)
    )
    return boxes_around(model, frames, geoms)


def boxes_around(model: mujoco.MjModel, frames: Frames, geoms: np.ndarray) -> Boxes:
    boxes = [_box_around(model.geom(geom), model.geom_aabb[geom], frames) for geom in geoms]
    stacked = stack_padded(boxes or [Boxes(WORLD, np.zeros(3), 0.0, False)])
    return stacked._replace(solids=solids_of(model, geoms, np.asarray(stacked.half_sizes)))


def _box_around(geom: Any, bounds: np.ndarray, frames: Frames) -> Boxes:
    pos, half_sizes = geom.pos, abs(bounds[:3]) + bounds[3:]
    if geom.type[0] == mujoco.mjtGeom.mjGEOM_PLANE:
        half_sizes, down = _UNDER_A_PLANE, np.zeros(3)
        mujoco.mju_rotVecQuat(down, half_sizes * (0, 0, -1), geom.quat)
        pos = pos + down
    return Boxes(frames.on_body(geom.bodyid[0], pos, geom.quat), half_sizes, geom.margin[0], True)


def touching(
    a: Boxes, b: Boxes, qpos: jax.Array, fixture_poses: jax.Array, pairs: Column = True
) -> jax.Array:
    """`pairs` says which of a's boxes and b's are tested. A margin below 0 asks for that depth."""

    def placed(boxes: Boxes) -> tuple[jax.Array, jax.Array]:
        centres, quats = locate(boxes.frames, qpos, fixture_poses)
        return centres, materialise(rotate(quats[None], jnp.eye(3, dtype=quats.dtype)[:, None]))

    # The last two axes of every value run over a's boxes and b's. Before them come a's axis i,
    # b's axis j, or both.
    (centres_a, axes_a), (centres_b, axes_b) = placed(a), placed(b)
    axes_a, axes_b = axes_a[:, :, None], axes_b[:, None]
    size_a, size_b = a.half_sizes.T[:, :, None], b.half_sizes.T[:, None]
    offset = centres_b[None] - centres_a[:, None]
    along_a, along_b, cos = materialise(
        (dot(offset, axes_a), dot(offset, axes_b), dot(axes_a[:, None], axes_b[None]))
    )
    slack = TOLERANCE + a.margins[:, None] + b.margins[None]

    gap_on_a = abs(along_a) - size_a - sum(size_b[j] * abs(cos[:, j]) for j in range(3))
    gap_on_b = abs(along_b) - size_b - sum(size_a[i] * abs(cos[i]) for i in range(3))
    one, two = np.array([1, 2, 0]), np.array([2, 0, 1])
    gap_on_edges = (
        abs(along_a[two, None] * cos[one] - along_a[one, None] * cos[two])
        - size_a[one, None] * abs(cos[two])
        - size_a[two, None] * abs(cos[one])
        - size_b[None, one] * abs(cos[:, two])
        - size_b[None, two] * abs(cos[:, one])
    )
    overlap = (jnp.maximum(jnp.maximum(gap_on_a, gap_on_b), gap_on_edges) <= slack).all((0, 1))
    overlap = overlap & a.present[:, None] & b.present[None] & pairs
    if a.solids is None or b.solids is None:
        return overlap.any()
    solids_a, solids_b = jax.tree.map(jnp.asarray, (a.solids, b.solids))

    def solids_touch(i: jax.Array, j: jax.Array) -> jax.Array:
        def support(direction: jax.Array) -> jax.Array:  # of b less a, along a's axes
            turn = cos[:, :, i, j]
            of_b = dot(turn, farthest(solids_b, j, dot(turn.T, direction)))
            return along_a[:, i, j] + of_b - farthest(solids_a, i, -direction)

        reach = jnp.asarray(slack)[i, j] + solids_a.ball[i] + solids_b.ball[j]
        return reaches_origin(support, jnp.maximum(reach, 0).astype(cos.dtype))

    def next_pair(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        i, j = jnp.unravel_index(carry[0].argmax(), overlap.shape)
        return carry[0].at[i, j].set(False), solids_touch(i, j)

    is_curved = solids_a.is_curved[:, None] | solids_b.is_curved[None]
    return jax.lax.while_loop(
        lambda carry: carry[0].any() & ~carry[1],
        next_pair,
        (overlap & is_curved, (overlap & ~is_curved).any()),
    )[1]
