"""Newton's method on one island, for the acceleration a that minimises MuJoCo's convex cost:

    ½ aᵀ M a - aᵀ force + s(J a - a_ref)

For a contact, s is half its weight times the squared distance from its error to a cone. With N
the normal error and T the length of the frictional one, there are three zones.
"""

import warp as wp

from libero_mjx._warp.arrays import tail
from libero_mjx.physics.fused.algebra import (
    HALF,
    HUGE,
    ONE,
    ZERO,
    dot_in_pairs,
    joined,
    mat33,
    mat66,
    real,
    spatial,
    vec3,
    vec4,
    wrench_at,
)
from libero_mjx.physics.fused.constraints import contact_motion, relative_motion
from libero_mjx.physics.fused.data import Column, Contact, Data, JointRow, inlined
from libero_mjx.physics.fused.dense import (
    factorize,
    multiply,
    set_block,
    substitute,
    triangle,
)
from libero_mjx.physics.fused.model import Model, Span

PARTING = 0  # N ≥ μ T: no force
STICKING = 1  # μ N ≤ -T: s = ½ weight (N² + T²)
SLIDING = 2  # between them: s = ½ weight (N - μ T)² / (1 + μ²)

_MOST_ITERATIONS = 100
_MOST_LINE_STEPS = 50
# On gᵀ H⁻¹ g, twice the cost that is left to gain. Upstream stops at some hundred times this.
_TOLERANCE = real(1e-9)
_LINE_TOLERANCE = real(0.01)  # on the slope, as a share of what it was at the start


@inlined
def solve(m: wp.ref[Model], d: wp.ref[Data]) -> None:
    """Leaves the result in `d.acceleration`."""
    size = d.island.size
    _multiply_by_mass(m, d, d.acceleration, d.imbalance)
    for member in range(d.island.tree_count):
        dofs = m.trees[d.island_trees[member]].dofs
        for dof in range(dofs.start, dofs.stop):
            d.imbalance[d.slots[dof]] = d.imbalance[d.slots[dof]] - d.force[dof]

    for iteration in range(_MOST_ITERATIONS):
        _update_gradient(m, d)
        # The last Hessian is good enough to tell that there is no need of a new one.
        if iteration > 0 and _newton_direction(d) < _TOLERANCE:
            break
        _update_hessian(m, d)
        factorize(d.hessian, size)
        decrement = _newton_direction(d)
        if not decrement > ZERO:
            break
        length, is_exact = _search_line(m, d, decrement)
        for slot in range(size):
            d.acceleration[slot] = d.acceleration[slot] + length * d.direction[slot]
        if is_exact or decrement < _TOLERANCE:
            break
        _advance_errors(d, length)


@inlined
def _multiply_by_mass(
    m: wp.ref[Model], d: wp.ref[Data], vector: wp.array[real], product: wp.array[real]
) -> None:
    for member in range(d.island.tree_count):
        tree = m.trees[d.island_trees[member]]
        first = d.slots[tree.dofs.start]
        mass, size = tail(d.mass, tree.mass_start), tree.dofs.stop - tree.dofs.start
        multiply(mass, tail(vector, first), tail(product, first), size)


@inlined
def _newton_direction(d: wp.ref[Data]) -> real:
    """Sets the direction to -H⁻¹ g, and returns gᵀ H⁻¹ g."""
    for slot in range(d.island.size):
        d.direction[slot] = -d.gradient[slot]
    substitute(d.hessian, d.direction, d.island.size)
    decrement = real(0.0)
    for slot in range(d.island.size):
        decrement -= d.gradient[slot] * d.direction[slot]
    return decrement


@wp.func
def _row_force(row: JointRow, error: real) -> tuple[real, int]:
    """The force, and its zone: 0 between the bounds, else the side of the one that holds it."""
    free = -row.weight * error
    zone = int(free >= row.most_force) - int(free <= row.least_force)
    return wp.clamp(free, row.least_force, row.most_force), zone


@wp.func
def _zone(mu: real, normal: real, friction: real) -> int:
    if normal >= mu * friction:
        return PARTING
    if mu * normal + friction <= ZERO:
        return STICKING
    return SLIDING


@wp.func
def _cone_weight(contact: Contact) -> real:
    return contact.weight / (ONE + contact.mu * contact.mu)


@wp.func
def _as_wrench(contact: Contact, normal: real, friction: vec4) -> spatial:
    """The transpose of `contact_motion`."""
    slide = contact.sliding_friction * vec3(friction[0], friction[1], friction[2])
    torque = contact.spinning_friction * friction[3] * contact.normal
    return wrench_at(contact.pos, contact.mu * normal * contact.normal + slide, torque)


@inlined
def add_reaction(wrench: wp.ref[spatial], contact: Contact) -> int:
    """Adds ∇s, which is the contact's wrench on the large cluster. Returns its zone."""
    normal, friction = contact.normal_error, contact.friction_error
    length = wp.length(friction)
    zone = _zone(contact.mu, normal, length)
    if zone == STICKING:
        wrench += _as_wrench(contact, contact.weight * normal, contact.weight * friction)
    elif zone == SLIDING:
        push = _cone_weight(contact) * (normal - contact.mu * length)
        wrench += _as_wrench(contact, push, (-push * contact.mu / length) * friction)
    return zone


@inlined
def _update_gradient(m: wp.ref[Model], d: wp.ref[Data]) -> None:
    """g = M a - force + Jᵀ ∇s. It also notes the zone of each constraint."""
    for slot in range(d.island.size):
        d.gradient[slot] = d.imbalance[slot]
    for at in range(d.island.row_count):
        row = d.rows[at]
        force, zone = _row_force(row, row.error)
        d.rows[at].zone = zone
        d.gradient[row.slot] = d.gradient[row.slot] - force

    for member in range(d.island.patch_count):
        patch = d.patches[d.island_patches[member]]
        wrench = spatial()
        for at in range(patch.contacts.start, patch.contacts.stop):
            d.contacts[at].zone = add_reaction(wrench, d.contacts[at])
        for at in range(patch.chain.start, patch.chain.stop):
            link = m.chains[at]
            slot = d.slots[link.dof]
            d.gradient[slot] = d.gradient[slot] + real(link.sign) * wp.dot(d.axes[link.dof], wrench)


@inlined
def _update_hessian(m: wp.ref[Model], d: wp.ref[Data]) -> None:
    """H = M + Jᵀ ∇²s J."""
    for member in range(d.island.tree_count):
        tree = m.trees[d.island_trees[member]]
        mass, size = tail(d.mass, tree.mass_start), tree.dofs.stop - tree.dofs.start
        set_block(d.hessian, d.slots[tree.dofs.start], mass, size)
    for at in range(d.island.row_count):
        if d.rows[at].zone == 0:
            diagonal = triangle(d.rows[at].slot) + d.rows[at].slot
            d.hessian[diagonal] = d.hessian[diagonal] + d.rows[at].weight

    for member in range(d.island.patch_count):
        patch = d.patches[d.island_patches[member]]
        curvature = _patch_curvature(d, patch.contacts)
        for i in range(patch.chain.stop - patch.chain.start):
            link = m.chains[patch.chain.start + i]
            column = Column(real(link.sign) * d.axes[link.dof], d.slots[link.dof])
            d.columns[i] = column
            wrench, row = column.motion @ curvature, tail(d.hessian, triangle(column.slot))
            for j in range(i + 1):
                other = d.columns[j]
                row[other.slot] = row[other.slot] + dot_in_pairs(other.motion, wrench)


@inlined
def _patch_curvature(d: wp.ref[Data], contacts: Span) -> mat66:
    """∇²s of a patch's contacts, by the relative acceleration of its two links."""
    curvature = mat66()
    # A weight that is equal in all directions acts as a point mass, and those add up cheaply.
    mass, moment, inertia = real(0.0), vec3(), mat33()
    for at in range(contacts.start, contacts.stop):
        contact = d.contacts[at]
        if contact.zone == PARTING:
            continue
        mu = contact.mu
        along_normal = contact.weight * mu * mu
        across = contact.weight
        if contact.zone == SLIDING:
            length = wp.length(contact.friction_error)
            bearing = contact.friction_error / length
            weight = _cone_weight(contact)
            along_normal = ZERO
            across = weight * mu * (mu - contact.normal_error / length)
            outward = _as_wrench(contact, ONE, -mu * bearing)
            slip = _as_wrench(contact, ZERO, bearing)
            curvature += wp.outer(weight * outward, outward) - wp.outer(across * slip, slip)

        point_mass = across * contact.sliding_friction * contact.sliding_friction
        mass += point_mass
        moment += point_mass * contact.pos
        inertia -= wp.outer(point_mass * contact.pos, contact.pos)
        push = wrench_at(contact.pos, contact.normal, vec3())
        curvature += wp.outer((along_normal - point_mass) * push, push)
        if contact.spinning_friction > 0.0:
            twist = joined(contact.spinning_friction * contact.normal, vec3())
            curvature += wp.outer(across * twist, twist)

    inertia -= wp.diag(vec3(wp.trace(inertia)))
    lever = wp.skew(moment)
    for i in range(3):
        curvature[3 + i, 3 + i] += mass
        for j in range(3):
            curvature[i, j] += inertia[i, j]
            curvature[i, 3 + j] += lever[i, j]
            curvature[3 + i, j] -= lever[i, j]
    return curvature


@inlined
def _search_line(m: wp.ref[Model], d: wp.ref[Data], decrement: real) -> tuple[real, bool]:
    """How far to go along the direction, and whether that lands on the minimum exactly."""
    for member in range(d.island.patch_count):
        patch = d.patches[d.island_patches[member]]
        motion = relative_motion(m, d, patch.chain, d.direction)
        for at in range(patch.contacts.start, patch.contacts.stop):
            normal, friction = contact_motion(d.contacts[at], motion)
            d.contacts[at].normal_step = normal
            d.contacts[at].friction_step = friction

    # The slope only rises, so Newton's method finds its zero if it is kept inside a bracket.
    low, high, length = real(0.0), real(HUGE), real(1.0)
    first_slope, mass_curvature = real(0.0), real(0.0)
    for attempt in range(_MOST_LINE_STEPS):
        slope, curvature, is_quadratic = _constraints_along_line(d, length)
        if attempt == 0:
            if is_quadratic:
                return length, True
            _multiply_by_mass(m, d, d.direction, d.mass_direction)
            for slot in range(d.island.size):
                first_slope += d.direction[slot] * d.imbalance[slot]
                mass_curvature += d.direction[slot] * d.mass_direction[slot]
        slope += first_slope + length * mass_curvature
        if not wp.abs(slope) > _LINE_TOLERANCE * decrement:
            break
        if slope < ZERO:
            low = length
        else:
            high = length
        length -= slope / (curvature + mass_curvature)
        if length <= low or length >= high:
            length = HALF * (low + high)
    return length, False


@inlined
def _constraints_along_line(d: wp.ref[Data], length: real) -> tuple[real, real, bool]:
    """The slope and curvature of s there, and whether s is one quadratic all the way."""
    slope, curvature, is_quadratic = real(0.0), real(0.0), bool(True)
    for at in range(d.island.row_count):
        row = d.rows[at]
        step = d.direction[row.slot]
        force, zone = _row_force(row, row.error + length * step)
        slope -= force * step
        curvature += wp.where(zone == 0, row.weight * step * step, ZERO)
        is_quadratic = is_quadratic and zone == row.zone

    for member in range(d.island.patch_count):
        contacts = d.patches[d.island_patches[member]].contacts
        for at in range(contacts.start, contacts.stop):
            contact = d.contacts[at]
            normal = contact.normal_error + length * contact.normal_step
            friction = contact.friction_error + length * contact.friction_step
            size = wp.length(friction)
            zone = _zone(contact.mu, normal, size)
            is_quadratic = is_quadratic and zone == contact.zone and zone != SLIDING
            along = wp.dot(friction, contact.friction_step)
            step_squared = wp.length_sq(contact.friction_step)
            if zone == STICKING:
                slope += contact.weight * (normal * contact.normal_step + along)
                curvature += contact.weight * (
                    contact.normal_step * contact.normal_step + step_squared
                )
            elif zone == SLIDING:
                size_rate = along / size
                depth = normal - contact.mu * size
                depth_rate = contact.normal_step - contact.mu * size_rate
                depth_bend = contact.mu * (size_rate * size_rate - step_squared) / size
                slope += _cone_weight(contact) * depth * depth_rate
                curvature += _cone_weight(contact) * (depth_rate * depth_rate + depth * depth_bend)
    return slope, curvature, is_quadratic


@inlined
def _advance_errors(d: wp.ref[Data], length: real) -> None:
    for slot in range(d.island.size):
        d.imbalance[slot] = d.imbalance[slot] + length * d.mass_direction[slot]
    for at in range(d.island.row_count):
        d.rows[at].error = d.rows[at].error + length * d.direction[d.rows[at].slot]
    for member in range(d.island.patch_count):
        contacts = d.patches[d.island_patches[member]].contacts
        for at in range(contacts.start, contacts.stop):
            contact = d.contacts[at]
            d.contacts[at].normal_error = contact.normal_error + length * contact.normal_step
            d.contacts[at].friction_error = contact.friction_error + length * contact.friction_step
