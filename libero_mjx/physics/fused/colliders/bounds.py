"""Quick lower bounds on the distance from a box at the origin. Sizes are half sizes."""

import warp as wp

from libero_mjx.physics.fused.algebra import Pose, absolute, real, vec3


@wp.func
def ball_gap(size: vec3, centre: vec3, radius: real) -> real:
    return wp.length(wp.max(wp.abs(centre) - size, vec3())) - radius


@wp.func
def face_gaps(size: vec3, pose: Pose, other_size: vec3) -> tuple[vec3, vec3]:
    """Between the shadows of two boxes on the axes of the first, and on those of the second."""
    spread = absolute(pose.rot)
    return (
        wp.abs(pose.pos) - size - spread @ other_size,
        wp.abs(pose.pos @ pose.rot) - other_size - size @ spread,
    )


@wp.func
def box_gap(size: vec3, pose: Pose, other_size: vec3) -> real:
    on_first, on_second = face_gaps(size, pose, other_size)
    return wp.max(wp.max(on_first, on_second))
