"""Poses, velocities, the mass matrix and all forces but the constraints': M a + c = τ."""

import warp as wp

from libero_mjx._warp.arrays import count_of
from libero_mjx.physics.fused.algebra import (
    Pose,
    angular,
    column,
    compose,
    dot_in_pairs,
    joined,
    linear,
    motion_at,
    quat,
    real,
    spatial,
    transform,
    unit,
    vec3,
    wrench_at,
)
from libero_mjx.physics.fused.data import Data, LinkState, Subtree, inlined
from libero_mjx.physics.fused.dense import triangle
from libero_mjx.physics.fused.model import FREE, HINGE, NOTHING, Link, Model


@inlined
def place_world(m: wp.ref[Model], d: wp.ref[Data]) -> None:
    """It accelerates upward, which stands in for gravity."""
    lift = joined(vec3(), -m.option[0].gravity)
    d.links[count_of(m.links)] = LinkState(Pose(vec3(), wp.identity(3, real)), spatial(), lift)


@inlined
def place_links(m: wp.ref[Model], d: wp.ref[Data], tree: int) -> None:
    """Forward kinematics."""
    links = m.trees[tree].links
    for index in range(links.start, links.stop):
        link = m.links[index]
        if link.kind == FREE:
            at = link.qpos
            pos = vec3(d.qpos[at], d.qpos[at + 1], d.qpos[at + 2])
            d.links[index].pose = Pose(pos, wp.quat_to_matrix(read_quat(d.qpos, at + 3)))
        else:
            rest = compose(d.links[link.parent].pose, link.offset)
            d.links[index].pose = _moved_by_joint(
                rest, link.kind, d.qpos[link.qpos] - link.reference
            )


@wp.func
def read_quat(qpos: wp.array[real], at: int) -> quat:
    """From MuJoCo's wxyz to Warp's xyzw."""
    return wp.normalize(quat(qpos[at + 1], qpos[at + 2], qpos[at + 3], qpos[at]))


@wp.func
def _moved_by_joint(rest: Pose, kind: int, amount: real) -> Pose:
    x, y, z = column(rest.rot, 0), column(rest.rot, 1), column(rest.rot, 2)
    if kind == HINGE:
        sin, cos = wp.sin(amount), wp.cos(amount)
        return Pose(rest.pos, wp.matrix_from_cols(cos * x + sin * y, cos * y - sin * x, z))
    return Pose(rest.pos + amount * z, rest.rot)


@inlined
def smooth_dynamics(m: wp.ref[Model], d: wp.ref[Data], tree: int) -> None:
    """Recursive Newton-Euler for the forces, and composite rigid bodies for the mass matrix."""
    links = m.trees[tree].links
    for index in range(links.start, links.stop):
        link = m.links[index]
        state = _move_link(d, link, d.links[index].pose)
        d.links[index] = state
        d.subtrees[index] = _link_alone(m, link, state, d.trees[tree].mass_scale)

    for index in range(links.stop - 1, links.start - 1, -1):
        subtree = d.subtrees[index]
        _project_on_dofs(m, d, tree, m.links[index], subtree)
        if index > links.start:
            _add_subtree(d.subtrees[m.links[index].parent], subtree)


@inlined
def _move_link(d: wp.ref[Data], link: Link, pose: Pose) -> LinkState:
    """Notes the axes of its dofs, and adds their motion to its parent's."""
    dof = link.dofs.start
    velocity, acceleration = d.links[link.parent].velocity, d.links[link.parent].acceleration
    if link.kind == FREE:
        for k in range(3):
            axis = column(pose.rot, k)
            d.axes[dof + k] = joined(vec3(), unit(k))
            d.axes[dof + 3 + k] = joined(axis, wp.cross(pose.pos, axis))
        speed = vec3(d.qvel[dof], d.qvel[dof + 1], d.qvel[dof + 2])
        spin = pose.rot @ vec3(d.qvel[dof + 3], d.qvel[dof + 4], d.qvel[dof + 5])
        return LinkState(
            pose,
            joined(spin, speed + wp.cross(pose.pos, spin)),
            acceleration + joined(vec3(), wp.cross(speed, spin)),
        )

    z = column(pose.rot, 2)
    motion = joined(z, wp.cross(pose.pos, z)) if link.kind == HINGE else joined(vec3(), z)
    d.axes[dof] = motion
    added = motion * d.qvel[dof]
    return LinkState(pose, velocity + added, acceleration + wp.spatial_cross(velocity, added))


@inlined
def _link_alone(m: wp.ref[Model], link: Link, state: LinkState, mass_scale: real) -> Subtree:
    mass = mass_scale * link.mass
    centre = transform(state.pose, link.centre_of_mass)
    inertia = state.pose.rot @ (mass_scale * link.inertia) @ wp.transpose(state.pose.rot)

    spin = angular(state.velocity)
    speed = motion_at(state.velocity, centre)
    force = mass * (motion_at(state.acceleration, centre) + wp.cross(spin, speed))
    torque = inertia @ angular(state.acceleration) + wp.cross(spin, inertia @ spin)

    moment = mass * centre
    parallel_axis = wp.diag(vec3(wp.dot(moment, centre))) - wp.outer(moment, centre)
    bias = wrench_at(centre, force, torque)
    return Subtree(mass, moment, inertia + parallel_axis, bias, _air_drag(m, link, state))


@inlined
def _air_drag(m: wp.ref[Model], link: Link, state: LinkState) -> spatial:
    pose = state.pose
    motion = joined(
        angular(state.velocity) @ pose.rot, motion_at(state.velocity, pose.pos) @ pose.rot
    )
    drag = spatial()
    for index in range(link.drag_boxes.start, link.drag_boxes.stop):
        box = m.drag_boxes[index]
        speed = motion_at(motion, box.pose.pos) @ box.pose.rot
        spin = angular(motion) @ box.pose.rot
        force = _resistance(speed, box.viscous_force, box.quadratic_force)
        torque = _resistance(spin, box.viscous_torque, box.quadratic_torque)
        drag -= wrench_at(box.pose.pos, box.pose.rot @ force, box.pose.rot @ torque)
    return wrench_at(pose.pos, pose.rot @ linear(drag), pose.rot @ angular(drag))


@wp.func
def _resistance(speed: vec3, viscous: real, quadratic: vec3) -> vec3:
    return wp.cw_mul(speed, vec3(viscous) + wp.cw_mul(quadratic, wp.abs(speed)))


@wp.func
def _add_subtree(parent: wp.ref[Subtree], child: Subtree) -> None:
    parent.mass += child.mass
    parent.moment += child.moment
    parent.inertia += child.inertia
    parent.bias += child.bias
    parent.drag += child.drag


@inlined
def _project_on_dofs(
    m: wp.ref[Model], d: wp.ref[Data], tree: int, link: Link, subtree: Subtree
) -> None:
    """The rows of the mass matrix, and the forces, of one link's dofs."""
    first = m.trees[tree].dofs.start
    spring = link.stiffness * (link.spring_rest - d.qpos[link.qpos])
    for dof in range(link.dofs.start, link.dofs.stop):
        axis = d.axes[dof]
        bias = wp.dot(axis, subtree.bias)
        d.bias[dof] = bias
        d.force[dof] = (
            wp.dot(axis, subtree.drag) + spring - m.dofs[dof].damping * d.qvel[dof] - bias
        )

        momentum = joined(
            subtree.inertia @ angular(axis) + wp.cross(subtree.moment, linear(axis)),
            subtree.mass * linear(axis) - wp.cross(subtree.moment, angular(axis)),
        )
        row = m.trees[tree].mass_start + triangle(dof - first) - first
        d.mass[row + dof] = wp.dot(axis, momentum) + m.dofs[dof].armature
        ancestor = m.dofs[dof].parent
        while ancestor != NOTHING:
            d.mass[row + ancestor] = dot_in_pairs(d.axes[ancestor], momentum)
            ancestor = m.dofs[ancestor].parent


@inlined
def actuate(m: wp.ref[Model], d: wp.ref[Data], dof: int, control: real) -> None:
    actuator = m.actuators[dof]
    held = wp.clamp(control, actuator.least_control, actuator.most_control)
    force = actuator.gain * held + actuator.position_gain * d.qpos[dof]
    d.force[dof] = d.force[dof] + wp.clamp(force, actuator.least_force, actuator.most_force)
