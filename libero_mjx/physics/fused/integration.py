"""MuJoCo's semi-implicit Euler step, with joint damping taken implicitly."""

import warp as wp

from libero_mjx._warp.arrays import tail
from libero_mjx.faults import Fault
from libero_mjx.physics.fused.algebra import (
    TINY,
    vec3,
)
from libero_mjx.physics.fused.data import Data, inlined
from libero_mjx.physics.fused.dense import factorize, set_block, substitute, triangle
from libero_mjx.physics.fused.dynamics import read_quat
from libero_mjx.physics.fused.model import FREE, Link, Model

_NOT_FINITE = int(Fault.NOT_FINITE)
_LARGEST = 1e10  # of an acceleration that MuJoCo accepts


@inlined
def integrate(m: wp.ref[Model], d: wp.ref[Data], index: int) -> None:
    """Moves a tree of the island that was just solved, by Δq = h v after (M + h B) Δv = h M a.

    That is Δv = h a - h (M + h B)⁻¹ h B a, which needs no product with M.
    """
    tree, timestep = m.trees[index], m.option[0].timestep
    first, size = tree.dofs.start, tree.dofs.stop - tree.dofs.start
    acceleration = tail(d.acceleration, d.slots[first])
    qacc, qvel, mass = tail(d.qacc, first), tail(d.qvel, first), tail(d.mass, tree.mass_start)
    # The solver has finished with these.
    factor, braking = d.hessian, d.direction
    set_block(factor, 0, mass, size)
    for i in range(size):
        damping = timestep * m.dofs[first + i].damping
        factor[triangle(i) + i] = factor[triangle(i) + i] + damping
        braking[i] = damping * acceleration[i]
    factorize(factor, size)
    substitute(factor, braking, size)
    for i in range(size):
        qacc[i] = acceleration[i]
        qvel[i] = qvel[i] + timestep * (acceleration[i] - braking[i])
        if not wp.abs(acceleration[i]) < _LARGEST:
            d.fault = _NOT_FINITE
    for link in range(tree.links.start, tree.links.stop):
        _advance_joint(m, d, m.links[link])


@inlined
def _advance_joint(m: wp.ref[Model], d: wp.ref[Data], link: Link) -> None:
    at, dof, timestep = link.qpos, link.dofs.start, m.option[0].timestep
    d.qpos[at] = d.qpos[at] + timestep * d.qvel[dof]
    if link.kind == FREE:
        for k in range(1, 3):
            d.qpos[at + k] = d.qpos[at + k] + timestep * d.qvel[dof + k]
        spin = vec3(d.qvel[dof + 3], d.qvel[dof + 4], d.qvel[dof + 5])
        rate = wp.length(spin)
        turn = wp.quat_from_axis_angle(spin / wp.max(rate, TINY), timestep * rate)
        turned = read_quat(d.qpos, at + 3) * turn
        d.qpos[at + 3] = turned[3]
        for k in range(3):
            d.qpos[at + 4 + k] = turned[k]
