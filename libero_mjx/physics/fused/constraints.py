"""Islands, and the reference acceleration and weight of each constraint in one.

No Jacobian is stored. All contacts of a patch join the same two links, so J v is the relative
motion of those links, worked out once for the patch and then read at each contact.
"""

import warp as wp

from libero_mjx._warp.arrays import count_of
from libero_mjx.physics.fused.algebra import (
    HUGE,
    ONE,
    TINY,
    ZERO,
    angular,
    motion_at,
    real,
    spatial,
    vec4,
)
from libero_mjx.physics.fused.data import Contact, Data, Island, JointRow, inlined
from libero_mjx.physics.fused.dense import triangle
from libero_mjx.physics.fused.model import NOTHING, Dof, Model, Softness, Span, SurfacePair

_LEAST_FRICTION = real(1e-5)


@inlined
def find_islands(m: wp.ref[Model], d: wp.ref[Data]) -> None:
    """Labels each tree with the first of the trees that contacts join it to."""
    for tree in range(count_of(m.trees)):
        d.trees[tree].island = tree
    for patch in range(d.patch_count):
        pair = m.pairs[d.patches[patch].pair]
        large, small = m.clusters[pair.large].tree, m.clusters[pair.small].tree
        if large != NOTHING and small != NOTHING:
            kept = wp.min(d.trees[large].island, d.trees[small].island)
            merged = wp.max(d.trees[large].island, d.trees[small].island)
            for tree in range(merged, count_of(m.trees)):
                if d.trees[tree].island == merged:
                    d.trees[tree].island = kept


@inlined
def gather_island(m: wp.ref[Model], d: wp.ref[Data], first_tree: int) -> None:
    """Lists an island's dofs and constraints, with their errors at the last acceleration."""
    d.island = Island()
    for tree in range(first_tree, count_of(m.trees)):
        if d.trees[tree].island == first_tree:
            d.island_trees[d.island.tree_count] = tree
            d.island.tree_count += 1
            for dof in range(m.trees[tree].dofs.start, m.trees[tree].dofs.stop):
                d.slots[dof] = d.island.size
                d.acceleration[d.island.size] = d.qacc[dof]
                d.island.size += 1
                _add_joint_rows(d, dof, m.dofs[dof], d.trees[tree].mass_scale)
    for patch in range(d.patch_count):
        if d.trees[d.patches[patch].tree].island == first_tree:
            d.island_patches[d.island.patch_count] = patch
            d.island.patch_count += 1
            _prepare_patch(m, d, patch)


@inlined
def _add_joint_rows(d: wp.ref[Data], index: int, dof: Dof, mass_scale: real) -> None:
    if dof.friction_loss > 0.0:
        error = d.qacc[index] + dof.friction_damping * d.qvel[index]
        weight = mass_scale * dof.friction_weight
        _add_row(
            d, JointRow(weight, -dof.friction_loss, dof.friction_loss, error, d.slots[index], 0)
        )
    position = d.qpos[dof.qpos]
    if position < dof.lower:
        _add_row(d, _limit_row(d, index, dof, mass_scale, position - dof.lower, ZERO, HUGE))
    if position > dof.upper:
        _add_row(d, _limit_row(d, index, dof, mass_scale, position - dof.upper, -HUGE, ZERO))


@inlined
def _add_row(d: wp.ref[Data], row: JointRow) -> None:
    d.rows[d.island.row_count] = row
    d.island.row_count += 1


@inlined
def _limit_row(
    d: wp.ref[Data],
    index: int,
    dof: Dof,
    mass_scale: real,
    excess: real,
    least_force: real,
    most_force: real,
) -> JointRow:
    share = impedance(dof.limit, excess)
    reference = -dof.limit.damping * d.qvel[index] - dof.limit.stiffness * share * excess
    weight = _weight(share, dof.inverse_weight / mass_scale)
    return JointRow(weight, least_force, most_force, d.qacc[index] - reference, d.slots[index], 0)


@wp.func
def impedance(softness: Softness, violation: real) -> real:
    """MuJoCo's d(r): two power curves that meet at the midpoint."""
    x = wp.abs(violation) / softness.width
    rise = ONE
    if x <= softness.midpoint:
        rise = softness.midpoint * _power(x / softness.midpoint, softness.power)
    elif x < ONE:
        rest = ONE - softness.midpoint
        rise = ONE - rest * _power((ONE - x) / rest, softness.power)
    return wp.lerp(softness.least_impedance, softness.most_impedance, rise)


@wp.func
def _power(base: real, exponent: real) -> real:
    if exponent == 2.0:  # nearly always, and far quicker
        return base * base
    return wp.pow(base, exponent)


@wp.func
def _weight(impedance: real, inverse_weight: real) -> real:
    """1 / R, where R = (1 - d) / d times the model's estimate of the inverse inertia."""
    return impedance / wp.max((ONE - impedance) * inverse_weight, TINY)


@inlined
def surface_pair(m: wp.ref[Model], first_geom: int, second_geom: int) -> SurfacePair:
    a, b = m.geoms[first_geom].surface, m.geoms[second_geom].surface
    return m.surface_pairs[triangle(wp.max(a, b)) + wp.min(a, b)]


@inlined
def _prepare_patch(m: wp.ref[Model], d: wp.ref[Data], index: int) -> None:
    patch = d.patches[index]
    large, small = m.clusters[m.pairs[patch.pair].large], m.clusters[m.pairs[patch.pair].small]
    velocity = d.links[small.link].velocity - d.links[large.link].velocity
    acceleration = relative_motion(m, d, patch.chain, d.acceleration)
    large_scale = ONE if large.tree == NOTHING else ONE / d.trees[large.tree].mass_scale
    small_scale = ONE if small.tree == NOTHING else ONE / d.trees[small.tree].mass_scale
    mu_per_friction = ONE / wp.sqrt(m.option[0].impratio)

    for at in range(patch.contacts.start, patch.contacts.stop):
        contact = d.contacts[at]
        surfaces = surface_pair(m, contact.large_geom, contact.small_geom)
        sliding = d.friction_scale * surfaces.sliding_friction
        contact.sliding_friction = sliding
        contact.spinning_friction = d.friction_scale * surfaces.spinning_friction
        contact.mu = wp.max(sliding, _LEAST_FRICTION) * mu_per_friction

        violation = contact.distance - surfaces.onset
        share = impedance(surfaces.softness, violation)
        inverse_weight = large_scale * m.geoms[contact.large_geom].inverse_weight
        inverse_weight += small_scale * m.geoms[contact.small_geom].inverse_weight
        contact.weight = _weight(share, inverse_weight) / (contact.mu * contact.mu)

        damped = acceleration + surfaces.softness.damping * velocity
        normal, friction = contact_motion(contact, damped)
        contact.normal_error = normal + contact.mu * surfaces.softness.stiffness * share * violation
        contact.friction_error = friction
        d.contacts[at] = contact


@inlined
def relative_motion(
    m: wp.ref[Model], d: wp.ref[Data], chain: Span, rates: wp.array[real]
) -> spatial:
    """Of a patch's small cluster against its large one, for rates of the island's dofs."""
    motion = spatial()
    for at in range(chain.start, chain.stop):
        link = m.chains[at]
        motion += d.axes[link.dof] * (real(link.sign) * rates[d.slots[link.dof]])
    return motion


@wp.func
def contact_motion(contact: Contact, motion: spatial) -> tuple[real, vec4]:
    """A relative motion in a contact's scaled terms: its normal part, and its frictional part."""
    speed = motion_at(motion, contact.pos)
    parting = wp.dot(speed, contact.normal)
    slide = contact.sliding_friction * (speed - parting * contact.normal)
    spin = contact.spinning_friction * wp.dot(angular(motion), contact.normal)
    return contact.mu * parting, vec4(slide[0], slide[1], slide[2], spin)
