"""Whether two objects touch, by the separating-axis test on the boxes that they collide with.

This is the test that MuJoCo makes before it adds a contact. Making it here gives both engines the
same answer, at a reset too, and for sleeping objects, which have no contacts in the engine.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx.batching import materialise
from libero_mjx.scene.frames import Frame, Frames, dot, locate, rotate
from libero_mjx.tables import stack_padded

# An object at rest sinks about 1e-7 m into its support, which float32 cannot resolve.
TOLERANCE = 1e-5


class Boxes(NamedTuple):
    frames: Frame
    half_sizes: Any
    margins: Any
    present: Any


def boxes_of(model: mujoco.MjModel, frames: Frames, root_body: int | None) -> Boxes:
    """The collision geoms under a body. Shapes other than boxes count as their bounding box."""
    geoms = np.flatnonzero(
        (model.body_rootid[model.geom_bodyid] == root_body)
        & (model.geom_group == 0)
        & ((model.geom_contype | model.geom_conaffinity) != 0)
    )
    boxes = [
        Boxes(
            frames.on_body(model.geom_bodyid[geom], model.geom_pos[geom], model.geom_quat[geom]),
            model.geom_aabb[geom, 3:],
            model.geom_margin[geom],
            True,
        )
        for geom in geoms
    ]
    return stack_padded(boxes or [Boxes(frames.on_body(0), np.zeros(3), 0.0, False)])


def touching(a: Boxes, b: Boxes, qpos: jax.Array, fixture_poses: jax.Array) -> jax.Array:
    def placed(boxes: Boxes) -> tuple[jax.Array, list[jax.Array]]:
        centres, quats = locate(boxes.frames, qpos, fixture_poses)
        axes = materialise(rotate(quats[:, None], jnp.eye(3, dtype=quats.dtype)))
        return centres, list(jnp.unstack(axes, axis=1))

    # From here on, every value is a matrix: a's boxes down, b's across.
    (centres_a, axes_a), (centres_b, axes_b) = placed(a), placed(b)
    size_a, size_b = a.half_sizes.T[:, :, None], b.half_sizes.T[:, None]
    offset = centres_b[None] - centres_a[:, None]
    along, cos = materialise(
        (
            [dot(offset, u[:, None]) for u in axes_a],
            [[dot(u[:, None], v[None]) for v in axes_b] for u in axes_a],
        )
    )
    slack = TOLERANCE + a.margins[:, None] + b.margins[None]

    overlap = a.present[:, None] & b.present[None]
    for i in range(3):
        reach = size_a[i] + sum(size_b[j] * abs(cos[i][j]) for j in range(3))
        overlap &= abs(along[i]) <= reach + slack
        reach = size_b[i] + sum(size_a[j] * abs(cos[j][i]) for j in range(3))
        overlap &= abs(sum(along[j] * cos[j][i] for j in range(3))) <= reach + slack
    for i, j in itertools.product(range(3), repeat=2):
        i1, i2, j1, j2 = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
        reach = size_a[i1] * abs(cos[i2][j]) + size_a[i2] * abs(cos[i1][j])
        reach += size_b[j1] * abs(cos[i][j2]) + size_b[j2] * abs(cos[i][j1])
        overlap &= abs(along[i2] * cos[i1][j] - along[i1] * cos[i2][j]) <= reach + slack
    return overlap.any()
