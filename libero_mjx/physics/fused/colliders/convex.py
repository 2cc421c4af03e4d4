"""Any two convex shapes, with one contact, by Minkowski portal refinement (Snethen, 2008).

The shapes overlap if their difference holds the origin. A ray goes from a point inside the
difference through the origin, and a triangle across it, the portal, moves out to the surface.

The portal is often parallel to a box's edge, whose two ends then tie. Like upstream, we work in the
world's frame, where rounding picks either end. In the box's own frame the same end would always
win, and a finger could stay on an edge that it slips off upstream.
"""

import warp as wp

from libero_mjx.physics.fused.algebra import (
    HALF,
    HUGE,
    ONE,
    ZERO,
    Pose,
    compose,
    real,
    transform,
    untransform,
    vec3,
)
from libero_mjx.physics.fused.colliders.support import Hulls, support
from libero_mjx.physics.fused.data import Hit
from libero_mjx.physics.fused.model import CAPSULE, CYLINDER, ELLIPSOID, SPHERE, Shape

# Upstream's `mpr_tolerance` and `mpr_iterations`.
_TOLERANCE = real(1e-6)
_MOST_REFINEMENTS = 50
_MOST_STEPS = 100
_EPSILON = real(2.0**-52)
_MOST_GAP_STEPS = 10


@wp.struct
class Difference:
    """The first shape less the second. Each is grown by half the margin."""

    hulls: Hulls
    first: Shape
    second: Shape
    first_pose: Pose
    second_pose: Pose
    margin: real


@wp.struct
class Corner:
    pos: vec3
    middle: vec3  # between the points of the two shapes that it is the difference of


@wp.struct
class Portal:
    a: Corner
    b: Corner
    c: Corner


@wp.func(inline=False)
def _furthest(shapes: wp.ref[Difference], direction: vec3) -> Corner:
    turned = direction @ shapes.first_pose.rot
    first = transform(shapes.first_pose, support(shapes.hulls, shapes.first, turned))
    turned = -(direction @ shapes.second_pose.rot)
    second = transform(shapes.second_pose, support(shapes.hulls, shapes.second, turned))
    return Corner(first - second + shapes.margin * direction, HALF * (first + second))


@wp.func
def convex_convex(
    hulls: Hulls,
    first: Shape,
    second: Shape,
    frame: Pose,
    pose: Pose,
    margin: real,
    hits: wp.array[Hit],
) -> tuple[int, real]:
    """The number of hits and, if there is none, a gap."""
    shapes = Difference(hulls, first, second, frame, compose(frame, pose), margin)
    overlaps, offset, pos = _penetration(shapes)
    if not overlaps or wp.length(offset) < _EPSILON:
        return 0, wp.max(_gap(shapes), ZERO)
    offset, pos = offset @ frame.rot, untransform(frame, pos)
    normal = _smooth_normal(first, second, pose, pos, wp.normalize(offset))
    hits[0] = Hit(pos, normal, margin - wp.length(offset))
    return 1, ZERO


@wp.func
def _gap(shapes: wp.ref[Difference]) -> real:
    """A lower bound on the distance, from a few steps of GJK. It spares tests in later substeps."""
    nearest = _furthest(shapes, wp.normalize(shapes.second_pose.pos - shapes.first_pose.pos)).pos
    corners = wp.matrix_from_rows(nearest, nearest, nearest)
    gap = real(-HUGE)
    for _step in range(_MOST_GAP_STEPS):
        distance = wp.length(nearest)
        if distance < _TOLERANCE:
            break
        new = _furthest(shapes, -nearest / distance).pos
        gap = wp.max(gap, wp.dot(new, nearest) / distance)
        if gap > HALF * distance:
            break
        # Of the three triangles that the new point makes with the old, the nearest stays.
        dropped = -1
        for corner in range(3):
            point = _nearest_on_triangle(new, corners[(corner + 1) % 3], corners[(corner + 2) % 3])
            if wp.length_sq(point) < wp.length_sq(nearest):
                nearest = point
                dropped = corner
        if dropped < 0:
            break
        corners[dropped] = new
    return gap


@wp.func
def _nearest_on_segment(a: vec3, b: vec3) -> vec3:
    along = b - a
    share = -wp.dot(a, along) / wp.max(wp.length_sq(along), _EPSILON * _EPSILON)
    return a + wp.clamp(share, ZERO, ONE) * along


@wp.func(inline=False)
def _nearest_on_triangle(a: vec3, b: vec3, c: vec3) -> vec3:
    """The point that is nearest the origin."""
    normal = wp.cross(b - a, c - a)
    if (
        wp.dot(wp.cross(a, b), normal) > ZERO
        and wp.dot(wp.cross(b, c), normal) > ZERO
        and wp.dot(wp.cross(c, a), normal) > ZERO
    ):
        return normal * (wp.dot(a, normal) / wp.length_sq(normal))
    return _nearer(
        _nearer(_nearest_on_segment(a, b), _nearest_on_segment(a, c)), _nearest_on_segment(b, c)
    )


@wp.func
def _nearer(a: vec3, b: vec3) -> vec3:
    return b if wp.length_sq(b) < wp.length_sq(a) else a


@wp.func
def _penetration(shapes: wp.ref[Difference]) -> tuple[bool, vec3, vec3]:
    """Whether they overlap, the move of the second shape that parts them, and where they meet."""
    first, second = shapes.first_pose.pos, shapes.second_pose.pos
    inside = Corner(first - second, HALF * (first + second))
    if wp.max(wp.abs(inside.pos)) < _EPSILON:
        inside.pos = vec3(real(10.0) * _EPSILON, ZERO, ZERO)
    direction = wp.normalize(-inside.pos)
    a = _furthest(shapes, direction)
    if wp.dot(a.pos, direction) < _EPSILON:
        return False, vec3(), vec3()
    if wp.length_sq(wp.cross(inside.pos, a.pos)) < _EPSILON:  # the ray goes through this corner
        return True, a.pos, a.middle

    found, portal = _find_portal(shapes, inside.pos, a)
    if not found:
        return False, vec3(), vec3()
    refinements = int(0)
    for _step in range(_MOST_STEPS):
        direction = _outward(portal)
        holds_origin = refinements > 0 or wp.dot(portal.a.pos, direction) > -_EPSILON
        new = _furthest(shapes, direction)
        height = wp.dot(new.pos, direction)
        heights = vec3(
            wp.dot(portal.a.pos, direction),
            wp.dot(portal.b.pos, direction),
            wp.dot(portal.c.pos, direction),
        )
        is_at_surface = height - wp.max(heights) <= _TOLERANCE
        if not holds_origin and (is_at_surface or height <= -_EPSILON):
            break
        if is_at_surface or refinements > _MOST_REFINEMENTS:
            offset = _nearest_on_triangle(portal.a.pos, portal.b.pos, portal.c.pos)
            return True, offset, _meeting_point(inside, portal)
        _narrow(portal, inside.pos, new)
        refinements += int(holds_origin)
    return False, vec3(), vec3()


@wp.func
def _find_portal(shapes: wp.ref[Difference], inside: vec3, first: Corner) -> tuple[bool, Portal]:
    """Three corners around the ray, unless a plane shows that the origin is outside."""
    direction = wp.normalize(wp.cross(inside, first.pos))
    second = _furthest(shapes, direction)
    portal = Portal(first, second, second)
    if wp.dot(second.pos, direction) < _EPSILON:
        return False, portal
    if wp.dot(wp.cross(first.pos - inside, second.pos - inside), inside) > ZERO:
        portal = Portal(second, first, first)
    for _step in range(_MOST_STEPS):
        direction = wp.normalize(wp.cross(portal.a.pos - inside, portal.b.pos - inside))
        portal.c = _furthest(shapes, direction)
        if wp.dot(portal.c.pos, direction) < _EPSILON:
            break
        if wp.dot(wp.cross(portal.a.pos, portal.c.pos), inside) <= -_EPSILON:
            portal.b = portal.c
        elif wp.dot(wp.cross(portal.c.pos, portal.b.pos), inside) <= -_EPSILON:
            portal.a = portal.c
        else:
            return True, portal
    return False, portal


@wp.func
def _outward(portal: Portal) -> vec3:
    return wp.normalize(wp.cross(portal.b.pos - portal.a.pos, portal.c.pos - portal.a.pos))


@wp.func
def _narrow(portal: wp.ref[Portal], inside: vec3, new: Corner) -> None:
    """The new corner takes the place of the one that leaves the ray inside the portal."""
    divide = wp.cross(new.pos, inside)
    if wp.dot(portal.a.pos, divide) > ZERO:
        if wp.dot(portal.b.pos, divide) > ZERO:
            portal.a = new
        else:
            portal.c = new
    elif wp.dot(portal.c.pos, divide) > ZERO:
        portal.b = new
    else:
        portal.a = new


@wp.func
def _meeting_point(inside: Corner, portal: Portal) -> vec3:
    """The corners' middles, mixed by the origin's barycentric coordinates."""
    o, a, b, c = inside.pos, portal.a.pos, portal.b.pos, portal.c.pos
    areas = wp.matrix_from_rows(wp.cross(b, c), wp.cross(c, a), wp.cross(a, b))
    of_inside, of_portal = wp.dot(areas[0], a), -(areas @ o)
    if of_inside + wp.dot(of_portal, vec3(ONE)) < _EPSILON:
        of_inside, of_portal = ZERO, areas @ _outward(portal)
    middles = wp.matrix_from_rows(portal.a.middle, portal.b.middle, portal.c.middle)
    total = of_inside + wp.dot(of_portal, vec3(ONE))
    return (of_inside * inside.middle + of_portal @ middles) / total


@wp.func
def _smooth_normal(first: Shape, second: Shape, pose: Pose, pos: vec3, normal: vec3) -> vec3:
    """On a curved surface, upstream takes that surface's normal in place of the portal's."""
    of_first = _curved_normal(first, pos)
    of_second = pose.rot @ _curved_normal(second, untransform(pose, pos))
    if wp.length_sq(of_first) + wp.length_sq(of_second) == ZERO:
        return normal
    return wp.normalize(of_first - of_second)


@wp.func
def _curved_normal(shape: Shape, point: vec3) -> vec3:
    """The outward normal near a point, or zeros where the surface is flat."""
    size = shape.size
    if shape.kind == SPHERE:
        return wp.normalize(point)
    if shape.kind == CAPSULE:
        return wp.normalize(point - vec3(ZERO, ZERO, wp.clamp(point[2], -size[1], size[1])))
    if shape.kind == ELLIPSOID:
        return _ellipsoid_normal(size, point)
    if shape.kind == CYLINDER:
        radial = vec3(point[0], point[1], ZERO)
        to_cap = wp.abs(size[1] - wp.abs(point[2]))
        to_wall = wp.abs(size[0] - wp.length(radial))
        if wp.abs(point[2]) <= real(0.95) * size[1] and to_cap >= real(0.25) * to_wall:
            return wp.normalize(radial)
    return vec3()


@wp.func
def _ellipsoid_normal(size: vec3, point: vec3) -> vec3:
    """At the surface's nearest point, which is size² point / (size² + λ) for one λ."""
    squares = wp.cw_mul(size, size)
    multiplier = real(0.0)
    for _step in range(_MOST_REFINEMENTS):
        shifted = squares + vec3(multiplier)
        scaled = wp.cw_div(wp.cw_mul(size, point), shifted)
        slope = wp.dot(scaled, wp.cw_div(scaled, shifted))
        step = HALF * (wp.length_sq(scaled) - ONE) / wp.max(slope, _EPSILON)
        multiplier = wp.max(multiplier + step, HALF * (multiplier - wp.min(squares)))
        if wp.abs(step) < _TOLERANCE * wp.min(squares):
            break
    return wp.normalize(wp.cw_div(point, squares + vec3(multiplier)))
