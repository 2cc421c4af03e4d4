"""From a mesh to the screen, in homogeneous coordinates, where no triangle needs clipping.

The method is Olano and Greer's, "Triangle scan conversion using 2D homogeneous coordinates" (1997).
"""

import warp as wp

from libero_mjx._warp.arrays import tail
from libero_mjx.render.raster.arithmetic import clamp, floor, from_bits, unit
from libero_mjx.render.raster.data import (
    CLUSTER_SIZE,
    CLUSTER_WORDS,
    POSITION_WORDS,
    ROW_WORDS,
    Frame,
    Lens,
    Pose,
    Sphere,
    Window,
    read3,
    write3,
)
from libero_mjx.render.raster.lanes import inlined

FRAME_WORDS = 12
_CLUSTER_BITS = CLUSTER_SIZE.bit_length() - 1


@wp.struct
class Planes:
    """Linear functions of a point (x, y, 1) on the screen, all times `determinant`."""

    weights: wp.mat33  # each row gives a corner's barycentric weight, over the depth
    closeness: wp.vec3
    determinant: float  # positive if the corners run anticlockwise


@inlined
def frame_of(pose: Pose) -> Frame:
    quat = wp.normalize(wp.quat(pose.quat[1], pose.quat[2], pose.quat[3], pose.quat[0]))
    return Frame(wp.quat_to_matrix(quat), pose.pos)


@inlined
def transform(frame: Frame, point: wp.vec3) -> wp.vec3:
    return frame.rot @ point + frame.offset


@inlined
def moved(frame: Frame, sphere: Sphere) -> Sphere:
    return Sphere(transform(frame, sphere.centre), sphere.radius)


@inlined
def compose(outer: Frame, inner: Frame) -> Frame:
    return Frame(outer.rot @ inner.rot, transform(outer, inner.offset))


@inlined
def inverse(frame: Frame) -> Frame:
    return Frame(wp.transpose(frame.rot), -(frame.offset @ frame.rot))


@inlined
def project(lens: Lens, point: wp.vec3) -> wp.vec3:
    """From the camera's frame to (x, y, 1) on the screen, times the depth."""
    depth = -point[2]
    x = lens.focal * point[0] + lens.centre[0] * depth
    return wp.vec3(x, lens.focal * point[1] + lens.centre[1] * depth, depth)


@inlined
def planes_of(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> Planes:
    # Without the differences, rounding would open cracks between small triangles.
    weights = wp.matrix_from_rows(wp.cross(b, c - b), wp.cross(c, a - c), wp.cross(a, b - a))
    closeness = wp.cross(b - a, c - a)
    return Planes(weights, closeness, wp.dot(closeness, a))


@inlined
def value_at(plane: wp.vec3, x: float, y: float) -> float:
    return plane[0] * x + (plane[1] * y + plane[2])


@inlined
def store_frame(table: wp.array[float], index: int, frame: Frame) -> None:
    for row in range(3):
        write3(table, 3 * row, 1, FRAME_WORDS * index, frame.rot[row])
    write3(table, 9, 1, FRAME_WORDS * index, frame.offset)


@inlined
def stored_frame(table: wp.array[float], index: int) -> Frame:
    """Number by number: the compiler cannot gather whole vectors."""
    start = FRAME_WORDS * index
    x, y, z = read3(table, 0, 1, start), read3(table, 3, 1, start), read3(table, 6, 1, start)
    return Frame(wp.matrix_from_rows(x, y, z), read3(table, 9, 1, start))


@inlined
def word_of_triangle(triangle: int) -> int:
    """Its place in the first column of its cluster."""
    return (triangle >> _CLUSTER_BITS) * CLUSTER_WORDS + (triangle & (CLUSTER_SIZE - 1))


@inlined
def row_of_triangle(triangle: int) -> int:
    """The word at which its normals and texture coordinates begin."""
    rows = (triangle >> _CLUSTER_BITS) * CLUSTER_WORDS + POSITION_WORDS
    return rows + (triangle & (CLUSTER_SIZE - 1)) * ROW_WORDS


@inlined
def stored_position(mesh: wp.array[int], word: int, corner: int) -> wp.vec3:
    position = wp.vec3()
    for axis in range(3):
        position[axis] = from_bits(tail(mesh, (3 * corner + axis) * CLUSTER_SIZE)[word])
    return position


@inlined
def sides_of(lens: Lens, window: Window) -> wp.types.matrix((4, 3), float):
    """The outward normals of the planes through the camera and the window's four sides."""
    low, high = wp.vec2(window.low) - lens.centre, wp.vec2(window.high) - lens.centre
    return wp.matrix_from_rows(
        unit(wp.vec3(-lens.focal, 0.0, -low[0])),
        unit(wp.vec3(lens.focal, 0.0, high[0])),
        unit(wp.vec3(0.0, -lens.focal, -low[1])),
        unit(wp.vec3(0.0, lens.focal, high[1])),
    )


@inlined
def is_in_view(sides: wp.types.matrix((4, 3), float), sphere: Sphere) -> bool:
    """For a sphere in the camera's frame."""
    gaps = sides @ sphere.centre
    return wp.max(gaps) < sphere.radius and sphere.centre[2] < sphere.radius


@inlined
def window_around(lens: Lens, sphere: Sphere) -> Window:
    """Holds all that is seen of a sphere in the camera's frame."""
    nearest, farthest = -sphere.centre[2] - sphere.radius, -sphere.centre[2] + sphere.radius
    window = Window(wp.vec2i(), lens.size)
    if nearest > 0.0:
        for axis in range(2):
            low, high = sphere.centre[axis] - sphere.radius, sphere.centre[axis] + sphere.radius
            low = lens.centre[axis] + lens.focal * wp.min(low / nearest, low / farthest)
            high = lens.centre[axis] + lens.focal * wp.max(high / nearest, high / farthest)
            window.low[axis] = int(clamp(low, 0.0, float(lens.size[axis])))
            window.high[axis] = int(clamp(floor(high) + 1.0, 0.0, float(lens.size[axis])))
    return window
