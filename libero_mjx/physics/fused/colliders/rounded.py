"""Spheres and capsules. A capsule collides as a sphere at one or two places on its axis."""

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
    real,
    unit,
    untransform,
    vec3,
)
from libero_mjx.physics.fused.data import Hit
from libero_mjx.physics.fused.model import BOX, CYLINDER, SPHERE, Shape

_EDGES = 12


@wp.func
def sphere_shape(centre: vec3, radius: real, shape: Shape, pose: Pose) -> Hit:
    """A sphere and a sphere, a capsule, a cylinder or a box, however far apart they are."""
    point, size = untransform(pose, centre), shape.size
    # The way out of the shape, and how far outside it the centre is.
    outward, distance = vec3(), real(0.0)
    if shape.kind == BOX:
        outward, distance = _from_box(size, point)
    elif shape.kind == CYLINDER:
        outward, distance = _from_cylinder(size, point)
    else:
        half_length = ZERO if shape.kind == SPHERE else size[1]
        offset = point - wp.clamp(point[2], -half_length, half_length) * unit(2)
        outward, distance = _bearing(offset), wp.length(offset) - size[0]
    normal = -(pose.rot @ outward)
    return Hit(centre + HALF * (radius + distance) * normal, normal, distance - radius)


@wp.func
def _bearing(offset: vec3) -> vec3:
    return wp.normalize(offset) if wp.length(offset) >= TINY else unit(0)


@wp.func
def _from_box(size: vec3, point: vec3) -> tuple[vec3, real]:
    offset = point - wp.min(wp.max(point, -size), size)
    if wp.length(offset) > TINY:
        return wp.normalize(offset), wp.length(offset)
    beyond = wp.abs(point) - size
    axis = int(wp.argmax(beyond))
    return wp.sign(point[axis]) * unit(axis), beyond[axis]


@wp.func
def _from_cylinder(size: vec3, point: vec3) -> tuple[vec3, real]:
    radial, axial = vec3(point[0], point[1], ZERO), wp.sign(point[2]) * unit(2)
    beyond_wall, beyond_cap = wp.length(radial) - size[0], wp.abs(point[2]) - size[1]
    if beyond_wall > ZERO and beyond_cap > ZERO:
        offset = beyond_wall * _bearing(radial) + beyond_cap * axial
        return wp.normalize(offset), wp.length(offset)
    if beyond_cap > beyond_wall:
        return axial, beyond_cap
    return _bearing(radial), beyond_wall


@wp.func
def capsule_shape(size: vec3, shape: Shape, pose: Pose, margin: real, hits: wp.array[Hit]) -> int:
    """A capsule and a capsule or a box. Returns the number of hits."""
    capsule = inverse(pose)
    half = size[1] * column(capsule.rot, 2)
    first, second = real(0.0), real(0.0)
    if shape.kind == BOX:
        first, second = _places_by_box(capsule.pos, half, shape.size)
    else:
        first, second = _places_by_capsule(capsule.pos, half, shape.size[1])
    count = int(0)
    for index in range(wp.where(second == HUGE, 1, 2)):
        place = first if index == 0 else second
        hit = sphere_shape(place * size[1] * unit(2), size[0], shape, pose)
        if hit.distance <= margin:
            hits[count] = hit
            count += 1
    return count


@wp.func
def _nearest_places(centre: vec3, half: vec3, other_half: vec3) -> tuple[real, real]:
    """From -1 to 1 along each of two segments, of which the second is centred on the origin."""
    own, shared, other = wp.length_sq(half), wp.dot(half, other_half), wp.length_sq(other_half)
    along, along_other = wp.dot(centre, half), wp.dot(centre, other_half)
    skew = wp.max(own * other - shared * shared, TINY * TINY)
    place = wp.clamp((shared * along_other - other * along) / skew, -ONE, ONE)
    other_place = wp.clamp((along_other + place * shared) / other, -ONE, ONE)
    return wp.clamp((other_place * shared - along) / own, -ONE, ONE), other_place


@wp.func
def _places_by_capsule(centre: vec3, half: vec3, half_length: real) -> tuple[real, real]:
    """The nearest place or, if the capsules are parallel, the ends of the stretch they share."""
    other_half = half_length * unit(2)
    if wp.length_sq(wp.cross(half, other_half)) >= TINY:
        place, _other_place = _nearest_places(centre, half, other_half)
        return place, HUGE
    return (
        wp.clamp((half_length - centre[2]) / half[2], -ONE, ONE),
        wp.clamp((-half_length - centre[2]) / half[2], -ONE, ONE),
    )


@wp.func
def _places_by_box(centre: vec3, half: vec3, size: vec3) -> tuple[real, real]:
    """The place nearest the box, and where the axis leaves the face or edge that it runs along."""
    least, place, face = real(HUGE), real(0.0), int(-1)
    for end in range(-1, 2, 2):
        beyond = wp.max(wp.abs(centre + real(end) * half) - size, vec3())
        outside = int(beyond[0] > ZERO) + int(beyond[1] > ZERO) + int(beyond[2] > ZERO)
        if outside <= 1 and wp.length_sq(beyond) < least:
            least, place = wp.length_sq(beyond), real(end)
            face = wp.where(outside == 1, int(wp.argmax(beyond)), -1)

    edge, on_box = int(-1), vec3()
    for index in range(_EDGES):
        axis = index // 4
        signs = real(2 * (index & 1) - 1) * unit(wp.where(axis == 0, 1, 0))
        signs += real((index & 2) - 1) * unit(wp.where(axis == 2, 1, 2))
        middle, edge_half = wp.cw_mul(signs, size), size[axis] * unit(axis)
        on_axis, on_edge = _nearest_places(centre - middle, half, edge_half)
        point = middle + on_edge * edge_half
        squared = wp.length_sq(centre + on_axis * half - point)
        if squared < least - TINY:
            least, place, edge, on_box = squared, on_axis, axis, point

    if edge < 0:
        if face < 0:
            return place, HUGE
        return place, _leave(place, -place, centre + place * half, half, size, face)
    # For each axis, whether going forward along the capsule leads away from the box.
    leads_out = wp.cw_mul(wp.sign(half), wp.sign(on_box))
    if wp.abs(on_box[edge]) < size[edge]:
        one, two = (edge + 1) % 3, (edge + 2) % 3
        if leads_out[one] == leads_out[two]:  # it points at the edge
            return place, HUGE
        across = two if wp.abs(half[one]) > wp.abs(half[two]) else one
        return place, _leave(place, -leads_out[3 - edge - across], on_box, half, size, across)
    most = leads_out[0] + leads_out[1] + leads_out[2]
    if wp.abs(most) > TWO:  # it points at the corner
        return place, HUGE
    odd = int(wp.argmin(most * leads_out))
    if half[odd] * half[odd] > HALF * wp.length_sq(half):
        return place, wp.clamp(place + most * TWO * size[odd] / wp.abs(half[odd]), -ONE, ONE)
    return place, _leave(place, -most, on_box, half, size, odd)


@wp.func
def _leave(place: real, sense: real, start: vec3, half: vec3, size: vec3, face: int) -> real:
    """The place where a point that moves with the capsule's axis would leave a face."""
    run = real(TWO)
    for axis in range(3):
        rate = sense * half[axis]
        if axis != face and rate != ZERO:
            run = wp.min(run, (wp.sign(rate) * size[axis] - start[axis]) / rate)
    return wp.clamp(place + sense * run, -ONE, ONE)
