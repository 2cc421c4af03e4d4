"""The point of a convex shape that lies furthest in a direction."""

import warp as wp

from libero_mjx._warp.arrays import tail
from libero_mjx.physics.fused.algebra import ZERO, vec3
from libero_mjx.physics.fused.model import BOX, CAPSULE, CYLINDER, ELLIPSOID, MESH, Shape, Vertex


@wp.struct
class Hulls:
    vertices: wp.array[Vertex]
    neighbours: wp.array[int]


@wp.func
def support(hulls: wp.ref[Hulls], shape: wp.ref[Shape], direction: vec3) -> vec3:
    """For a unit direction in the shape's frame. A mesh remembers the vertex, for the next call."""
    size = shape.size
    if shape.kind == MESH:
        shape.vertex = _climb(hulls, shape.vertex, direction)
        return hulls.vertices[shape.vertex].pos
    signs = wp.sign(direction)  # never 0: a tie gives a corner, not the middle of an edge
    if shape.kind == BOX:
        return wp.cw_mul(signs, size)
    if shape.kind == ELLIPSOID:
        return wp.cw_mul(size, wp.normalize(wp.cw_mul(size, direction)))
    end = vec3(ZERO, ZERO, signs[2] * size[1])
    if shape.kind == CYLINDER:
        return end + size[0] * wp.normalize(vec3(direction[0], direction[1], ZERO))
    if shape.kind == CAPSULE:
        return end + size[0] * direction
    return size[0] * direction


@wp.func
def _climb(hulls: wp.ref[Hulls], start: int, direction: vec3) -> int:
    """On a convex hull, a vertex that is higher than its neighbours is the highest."""
    vertices, neighbours = tail(hulls.vertices, 0), tail(hulls.neighbours, 0)
    best, last = int(start), int(-1)
    height = wp.dot(vertices[start].pos, direction)
    while best != last:
        last = best
        around = vertices[last].neighbours
        for at in range(around.start, around.stop):
            neighbour = neighbours[at]
            its_height = wp.dot(vertices[neighbour].pos, direction)
            if its_height > height:
                best, height = neighbour, its_height
    return best
