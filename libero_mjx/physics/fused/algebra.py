"""The kernel's number types, poses and spatial vectors."""

import warp as wp

# An object at rest sinks 1e-7 m into its support, which float32 cannot resolve at table height.
real = wp.float64
vec2 = wp.vec2d
vec3 = wp.vec3d
vec4 = wp.vec4d
quat = wp.quatd
mat33 = wp.mat33d
# Motions and forces in the world's axes and about its origin, with the angular part first.
spatial = wp.spatial_vectord
mat66 = wp.spatial_matrixd

# Warp reads a bare literal as float32, and converts nothing by itself.
ZERO = real(0.0)
HALF = real(0.5)
ONE = real(1.0)
TWO = real(2.0)
TINY = real(1e-15)
HUGE = real(1e30)


@wp.struct
class Pose:
    pos: vec3
    rot: mat33


@wp.func
def transform(pose: Pose, point: vec3) -> vec3:
    return pose.pos + pose.rot @ point


@wp.func
def untransform(pose: Pose, point: vec3) -> vec3:
    return (point - pose.pos) @ pose.rot


@wp.func
def compose(outer: Pose, inner: Pose) -> Pose:
    return Pose(transform(outer, inner.pos), outer.rot @ inner.rot)


@wp.func
def relative(frame: Pose, pose: Pose) -> Pose:
    """`pose` as it is seen from `frame`."""
    return Pose(untransform(frame, pose.pos), wp.transpose(frame.rot) @ pose.rot)


@wp.func
def inverse(pose: Pose) -> Pose:
    return Pose(-(pose.pos @ pose.rot), wp.transpose(pose.rot))


@wp.func
def column(matrix: mat33, index: int) -> vec3:
    return vec3(matrix[0, index], matrix[1, index], matrix[2, index])


@wp.func
def unit(index: int) -> vec3:
    return vec3(real(index == 0), real(index == 1), real(index == 2))


@wp.func
def absolute(matrix: mat33) -> mat33:
    return wp.matrix_from_rows(wp.abs(matrix[0]), wp.abs(matrix[1]), wp.abs(matrix[2]))


@wp.func
def joined(angular: vec3, linear: vec3) -> spatial:
    return spatial(angular[0], angular[1], angular[2], linear[0], linear[1], linear[2])


@wp.func
def angular(vector: spatial) -> vec3:
    return vec3(vector[0], vector[1], vector[2])


@wp.func
def linear(vector: spatial) -> vec3:
    return vec3(vector[3], vector[4], vector[5])


@wp.func
def dot_in_pairs(a: spatial, b: spatial) -> real:
    """Two sums that run side by side, where `wp.dot` waits for each of its six additions."""
    pairs = wp.cw_mul(vec2(a[0], a[1]), vec2(b[0], b[1]))
    pairs += wp.cw_mul(vec2(a[2], a[3]), vec2(b[2], b[3]))
    pairs += wp.cw_mul(vec2(a[4], a[5]), vec2(b[4], b[5]))
    return pairs[0] + pairs[1]


@wp.func
def motion_at(motion: spatial, point: vec3) -> vec3:
    """The linear part of a spatial velocity or acceleration, moved to a point."""
    return linear(motion) + wp.cross(angular(motion), point)


@wp.func
def wrench_at(point: vec3, force: vec3, torque: vec3) -> spatial:
    return joined(torque + wp.cross(point, force), force)
