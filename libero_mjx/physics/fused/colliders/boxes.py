"""Two boxes. LIBERO's objects are made of them, so these rules decide how a grasp holds.

The normal is the separating axis of least overlap. One box gives a reference face, the nearest face
of the other is projected onto it along the normal, and the corners of their overlap are contacts.
Two habits of MuJoCo 2.3.7 matter most, and later versions have neither:

- Where the axis is a face's normal, contacts report half their true depth.
- Where it crosses two edges, there are several contacts, at their full depth.
"""

import warp as wp

from libero_mjx.physics.fused.algebra import (
    HALF,
    HUGE,
    ONE,
    TINY,
    TWO,
    ZERO,
    Pose,
    column,
    inverse,
    mat33,
    real,
    transform,
    unit,
    vec2,
    vec3,
)
from libero_mjx.physics.fused.colliders.bounds import face_gaps
from libero_mjx.physics.fused.data import Hit

MOST_HITS = 24  # 16 crossings of sides, and the 4 corners of each face
# Where one box lies exactly flat on another, upstream leaves the face to rounding. It is most
# often the first box's.
_ROUNDING = real(1e-15)
_EDGE_HANDICAP = real(1 - 1e-12)  # a face wins a tie
_IMPLAUSIBLE = real(0.05)  # metres of depth beyond the boxes' overlap


@wp.struct
class Reference:
    """A box's face, as a frame at its centre whose z points outward."""

    pose: Pose
    size: vec2


@wp.struct
class Quad:
    """A corner of a face, and the two sides that leave it."""

    corner: vec3
    first: vec3
    second: vec3


@wp.func
def box_box(
    size: vec3, other_size: vec3, pose: Pose, margin: real, hits: wp.array[Hit]
) -> tuple[int, real]:
    """The number of hits and, if there is none, a gap."""
    on_first, on_second = face_gaps(size, pose, other_size)
    gap, axis, is_on_second = -HUGE, 0, False
    for k in range(3):
        if on_first[k] > gap:
            gap, axis = on_first[k], k
    for k in range(3):
        if on_second[k] > gap + _ROUNDING:
            gap, axis, is_on_second = on_second[k], k, True

    edge, other_edge, normal = int(-1), int(-1), vec3()
    for i in range(3):
        for j in range(3):
            # The cross product of the two edges has entries at `u` and `v` only.
            u, v = (i + 1) % 3, (i + 2) % 3
            at_u, at_v = -pose.rot[v, j], pose.rot[u, j]
            offset = pose.pos[u] * at_u + pose.pos[v] * at_v
            excess = wp.abs(offset) - size[u] * wp.abs(at_u) - size[v] * wp.abs(at_v)
            excess -= other_size[(j + 1) % 3] * wp.abs(pose.rot[i, (j + 2) % 3])
            excess -= other_size[(j + 2) % 3] * wp.abs(pose.rot[i, (j + 1) % 3])
            # Its length is at most 1, so most edges lose without a root or a division.
            if excess > wp.min(gap, ZERO):
                length = wp.sqrt(at_u * at_u + at_v * at_v)
                if length >= TINY and excess / length > gap * _EDGE_HANDICAP:
                    gap, edge, other_edge = excess / length, i, j
                    normal = (at_u * unit(u) + at_v * unit(v)) * (wp.sign(offset) / length)
    if gap > margin:
        return 0, gap - margin

    if edge >= 0:
        count = _edge_contacts(size, other_size, pose, edge, other_edge, normal, margin, hits)
        return _keep_plausible(hits, count, gap), ZERO
    if is_on_second:
        size, other_size = other_size, size
    count = _face_contacts(
        size, other_size, inverse(pose) if is_on_second else pose, axis, margin, hits
    )
    if is_on_second:
        for at in range(count):
            hit = hits[at]
            hits[at] = Hit(transform(pose, hit.pos), -(pose.rot @ hit.normal), hit.distance)
    return count, ZERO


@wp.func
def _reference(size: vec3, axis: int, side: real) -> Reference:
    """The top face's frame, turned about x or y to lie on another face."""
    x, y, z = unit(0), unit(1), side * unit(axis)
    if axis == 1:
        y = wp.cross(z, x)
    else:
        x = wp.cross(y, z)
    half = vec2(wp.dot(size, wp.abs(x)), wp.dot(size, wp.abs(y)))
    return Reference(Pose(size[axis] * z, wp.matrix_from_cols(x, y, z)), half)


@wp.func
def _lowest_corner(pos: vec3, axes: mat33, size: vec3, up: vec3) -> tuple[vec3, mat33]:
    """Of a box whose axes are the rows of `axes`: that corner, and the edges that leave it."""
    edges = mat33()
    corner = pos
    for k in range(3):
        half = axes[k] * (size[k] * wp.sign(wp.dot(axes[k], up)))
        corner -= half
        edges[k] = TWO * half
    return corner, edges


@wp.func
def _face_contacts(
    size: vec3, other_size: vec3, pose: Pose, axis: int, margin: real, hits: wp.array[Hit]
) -> int:
    face = _reference(size, axis, wp.sign(pose.pos[axis]))
    up = unit(2)
    axes = wp.transpose(pose.rot) @ face.pose.rot
    corner, edges = _lowest_corner((pose.pos - face.pose.pos) @ face.pose.rot, axes, other_size, up)

    # Only edges within 30° of the face count, so the quad can be a line or a point.
    quad, sides = Quad(corner, vec3(), vec3()), 0
    for k in range(3):
        if wp.abs(axes[k, 2]) < HALF:
            if sides == 0:
                quad.first = edges[k]
            else:
                quad.second = edges[k]
            sides += 1

    count = _add_crossings(face.size, quad, quad, wp.where(sides == 2, 4, sides), ONE, margin, hits)
    if sides == 2:
        for k in range(4):
            point = _face_corner(face.size, k)
            share = _scaled_coordinates(quad, point) / _area(quad)
            if wp.min(share) > ZERO and wp.max(share) < ONE:
                height = _point_of(quad, share)[2]
                count = _add_if_near(
                    hits, count, vec3(point[0], point[1], height), point, height, margin
                )
    for k in range(1 << sides):
        point = _corner_of(quad, k)
        # The lowest corner counts even where it is not over the face.
        if k == 0 or (wp.abs(point[0]) < face.size[0] and wp.abs(point[1]) < face.size[1]):
            count = _add_if_near(
                hits, count, point, vec3(point[0], point[1], ZERO), point[2], margin
            )
    return _finish(face, up, HALF, hits, count)


@wp.func
def _edge_contacts(
    size: vec3,
    other_size: vec3,
    pose: Pose,
    edge: int,
    other_edge: int,
    normal: vec3,
    margin: real,
    hits: wp.array[Hit],
) -> int:
    # Of the two faces at each edge, the one that is more square to the normal.
    axis = _squarer_axis(column(pose.rot, other_edge), edge)
    face = _reference(size, axis, wp.sign(normal[axis]))
    up = normal @ face.pose.rot
    axes = wp.transpose(pose.rot) @ face.pose.rot
    across = 3 - other_edge - _squarer_axis(pose.rot[edge], other_edge)
    corner, edges = _lowest_corner((pose.pos - face.pose.pos) @ face.pose.rot, axes, other_size, up)
    quad = Quad(corner, edges[other_edge], edges[across])
    if wp.dot(quad.first, axes[other_edge]) > ZERO:
        quad = Quad(corner + quad.first, -quad.first, quad.second)

    rise = ONE / up[2]  # from a height to a distance along the normal
    slant = rise * up
    shadow = Quad(
        quad.corner - quad.corner[2] * slant,
        quad.first - quad.first[2] * slant,
        quad.second - quad.second[2] * slant,
    )
    count = _add_crossings(face.size, quad, shadow, 4, rise, margin, hits)
    has_crossings = count > 0

    # Without a crossing, a corner that is beside the other face is paired with the nearest point.
    scale = _area(shadow)
    for k in range(4):
        point = _face_corner(face.size, k)
        share = _scaled_coordinates(shadow, point) / scale
        outside = int(share[0] < ZERO or share[0] > ONE) + int(share[1] < ZERO or share[1] > ONE)
        if outside < wp.where(has_crossings, 1, 2):
            nearest = _point_of(quad, wp.min(wp.max(share, vec2()), vec2(ONE)))
            distance = wp.length(nearest - point)
            count = _add_if_near(
                hits, count, nearest, point, wp.sign(nearest[2]) * distance, margin
            )
            scale = distance * distance  # a slip of upstream's, which moves the corners that follow

    allowed = wp.where(has_crossings, 0, wp.where(count > 0, 1, 2))
    for k in range(4):
        point, flat = _corner_of(quad, k), _corner_of(shadow, k)
        beyond = wp.max(wp.abs(vec2(flat[0], flat[1])) - face.size, vec2())
        if int(beyond[0] > ZERO) + int(beyond[1] > ZERO) <= allowed:
            nearest = vec3(
                wp.clamp(flat[0], -face.size[0], face.size[0]),
                wp.clamp(flat[1], -face.size[1], face.size[1]),
                ZERO,
            )
            distance = wp.length(vec3(beyond[0], beyond[1], rise * point[2]))
            count = _add_if_near(hits, count, point, nearest, wp.sign(point[2]) * distance, margin)
    return _finish(face, up, ONE, hits, count)


@wp.func
def _keep_plausible(hits: wp.array[Hit], count: int, gap: real) -> int:
    """Upstream can pair a resting book with a far corner of its desk, and so launch it."""
    kept = int(0)
    for at in range(count):
        if hits[at].distance > gap - _IMPLAUSIBLE:
            hits[kept] = hits[at]
            kept += 1
    return kept


@wp.func
def _squarer_axis(other_edge: vec3, edge: int) -> int:
    """Of a box's two axes across `edge`, the one that is further from the other box's edge."""
    first = wp.where(edge == 1, 0, 1)
    second = 3 - edge - first
    return first if wp.abs(other_edge[first]) < wp.abs(other_edge[second]) else second


@wp.func
def _add_crossings(
    size: vec2,
    quad: Quad,
    shadow: Quad,
    sides: int,
    rise: real,
    margin: real,
    hits: wp.array[Hit],
) -> int:
    """Adds the places where the sides of the quad's shadow cross those of the face."""
    count = int(0)
    for side in range(sides):
        begin, end = wp.max(side - 1, 0), wp.min(side + 1, 3)
        start = _corner_of(shadow, begin)
        along = shadow.first if end - begin == 1 else shadow.second
        for axis in range(2):
            if wp.abs(along[axis]) > TINY:
                for sign in range(-1, 2, 2):
                    share = (real(sign) * size[axis] - start[axis]) / along[axis]
                    flat = start + share * along
                    if share >= ZERO and share <= ONE and wp.abs(flat[1 - axis]) <= size[1 - axis]:
                        point = wp.lerp(_corner_of(quad, begin), _corner_of(quad, end), share)
                        on_face = vec3(flat[0], flat[1], ZERO)
                        count = _add_if_near(hits, count, point, on_face, rise * point[2], margin)
    return count


@wp.func
def _face_corner(size: vec2, index: int) -> vec3:
    return vec3(real((index & 2) - 1) * size[0], real(2 * (index & 1) - 1) * size[1], ZERO)


@wp.func
def _point_of(quad: Quad, share: vec2) -> vec3:
    return quad.corner + share[0] * quad.first + share[1] * quad.second


@wp.func
def _corner_of(quad: Quad, index: int) -> vec3:
    return _point_of(quad, vec2(real(index & 1), real(index >> 1)))


@wp.func
def _area(quad: Quad) -> real:
    """Signed, and seen from above."""
    return wp.cross(quad.first, quad.second)[2]


@wp.func
def _scaled_coordinates(quad: Quad, point: vec3) -> vec2:
    """A point's coordinates along the quad's sides, seen from above, times the quad's area."""
    offset = point - quad.corner
    return vec2(wp.cross(offset, quad.second)[2], wp.cross(quad.first, offset)[2])


@wp.func
def _add_if_near(
    hits: wp.array[Hit], count: int, point: vec3, other: vec3, distance: real, margin: real
) -> int:
    if distance <= margin:
        hits[count].pos = HALF * (point + other)
        hits[count].distance = distance
        return count + 1
    return count


@wp.func
def _finish(face: Reference, up: vec3, depth_share: real, hits: wp.array[Hit], count: int) -> int:
    """Takes the hits from the face's frame to the box's."""
    normal = face.pose.rot @ up
    for at in range(count):
        hit = hits[at]
        hits[at] = Hit(transform(face.pose, hit.pos), normal, depth_share * hit.distance)
    return count
