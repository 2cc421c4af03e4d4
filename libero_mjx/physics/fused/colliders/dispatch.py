"""Which collider a pair of shapes gets."""

import warp as wp

from libero_mjx._warp.arrays import tail
from libero_mjx.physics.fused.algebra import Pose, real, vec3
from libero_mjx.physics.fused.colliders.boxes import box_box
from libero_mjx.physics.fused.colliders.convex import convex_convex
from libero_mjx.physics.fused.colliders.planes import plane_shape
from libero_mjx.physics.fused.colliders.rounded import capsule_shape, sphere_shape
from libero_mjx.physics.fused.colliders.support import Hulls
from libero_mjx.physics.fused.data import Hit
from libero_mjx.physics.fused.model import (
    BOX,
    CAPSULE,
    ELLIPSOID,
    MESH,
    PLANE,
    SPHERE,
    Shape,
    Vertex,
)


@wp.func(inline=False)
def collide_shapes(
    vertices: wp.array[Vertex],
    neighbours: wp.array[int],
    first: Shape,
    second: Shape,
    frame: Pose,
    pose: Pose,
    margin: real,
    hits: wp.array[Hit],
) -> tuple[int, real]:
    """Fills `hits`. Returns their number and, if there is none, a lower bound on the gap.

    `first` has the lower kind, and is at `frame` in the world. The `pose` of `second` and the hits
    are in that frame.
    """
    count, gap = 0, real(0.0)
    if first.kind == BOX and second.kind == BOX:
        count, gap = box_box(first.size, second.size, pose, margin, tail(hits, 0))
    elif first.kind == PLANE:
        count, gap = plane_shape(Hulls(vertices, neighbours), second, pose, margin, hits)
    elif first.kind == SPHERE and second.kind != ELLIPSOID and second.kind != MESH:
        hits[0] = sphere_shape(vec3(), first.size[0], second, pose)
        count, gap = int(hits[0].distance <= margin), hits[0].distance - margin
    elif first.kind == CAPSULE and (second.kind == CAPSULE or second.kind == BOX):
        count = capsule_shape(first.size, second, pose, margin, hits)
    else:
        hulls = Hulls(vertices, neighbours)
        count, gap = convex_convex(hulls, first, second, frame, pose, margin, hits)
    return count, gap
