"""The plane z = 0 and any other shape."""

import warp as wp

from libero_mjx.physics.fused.algebra import (
    HALF,
    TINY,
    ZERO,
    Pose,
    column,
    real,
    transform,
    unit,
    vec3,
)
from libero_mjx.physics.fused.colliders.support import Hulls, support
from libero_mjx.physics.fused.data import Hit
from libero_mjx.physics.fused.model import BOX, CAPSULE, CYLINDER, MESH, Shape

_MOST_MESH_HITS = 3
_LEAST_SPACING = real(0.3)  # of a mesh's further hits from its first, as a share of its radius


@wp.func
def plane_shape(
    hulls: Hulls, shape: Shape, pose: Pose, margin: real, hits: wp.array[Hit]
) -> tuple[int, real]:
    """The number of hits and, if there is none, a gap."""
    lowest = transform(pose, support(hulls, shape, -pose.rot[2]))
    if lowest[2] > margin:
        return 0, lowest[2] - margin
    count = int(0)
    if shape.kind == BOX:
        count = _add_box(shape.size, pose, margin, hits, count)
    elif shape.kind == CYLINDER:
        count = _add_cylinder(shape.size, pose, margin, hits, count)
    elif shape.kind == CAPSULE:
        half, below = shape.size[1] * column(pose.rot, 2), pose.pos - shape.size[0] * unit(2)
        count = _add_point(below + half, margin, hits, count)
        count = _add_point(below - half, margin, hits, count)
    else:
        count = _add_point(lowest, margin, hits, count)
    if shape.kind == MESH:
        around = hulls.vertices[shape.vertex].neighbours
        for at in range(around.start, around.stop):
            point = transform(pose, hulls.vertices[hulls.neighbours[at]].pos)
            is_apart = wp.length(point - hits[0].pos) >= _LEAST_SPACING * wp.length(shape.size)
            if is_apart and count < _MOST_MESH_HITS:
                count = _add_point(point, margin, hits, count)
    return count, ZERO


@wp.func
def _add_point(point: vec3, margin: real, hits: wp.array[Hit], count: int) -> int:
    if point[2] <= margin:
        hits[count] = Hit(vec3(point[0], point[1], HALF * point[2]), unit(2), point[2])
        return count + 1
    return count


@wp.func
def _add_box(size: vec3, pose: Pose, margin: real, hits: wp.array[Hit], count: int) -> int:
    """Up to four corners of its lower half."""
    for index in range(8):
        signs = vec3(real(2 * (index & 1) - 1), real((index & 2) - 1), real(((index & 4) >> 1) - 1))
        offset = pose.rot @ wp.cw_mul(signs, size)
        if offset[2] <= ZERO and count < 4:
            count = _add_point(pose.pos + offset, margin, hits, count)
    return count


@wp.func
def _add_cylinder(size: vec3, pose: Pose, margin: real, hits: wp.array[Hit], count: int) -> int:
    """The lowest point of each rim, and two more that make a triangle on the lower one."""
    axis = column(pose.rot, 2)
    if axis[2] > ZERO:
        axis = -axis
    down = axis[2] * axis - unit(2)
    down = size[0] * (wp.normalize(down) if wp.length(down) >= TINY else column(pose.rot, 0))
    lower = pose.pos + size[1] * axis
    count = _add_point(lower + down, margin, hits, count)
    count = _add_point(pose.pos - size[1] * axis + down, margin, hits, count)
    aside = wp.sqrt(real(0.75)) * wp.cross(down, axis)
    count = _add_point(lower - HALF * down + aside, margin, hits, count)
    return _add_point(lower - HALF * down - aside, margin, hits, count)
