"""MuJoCo's semi-implicit Euler step, with joint damping taken implicitly."""

import warp as wp

from libero_mjx.faults import Fault
from libero_mjx.physics.fused.algebra import (
    TINY,
    factorize,
    solve_factorized,
    triangle,
    vec3,
)
from libero_mjx.physics.fused.data import Data
from libero_mjx.physics.fused.dynamics import read_quat
from libero_mjx.physics.fused.model import FREE, Link, Model

_NOT_FINITE = int(Fault.NOT_FINITE)
_LARGEST = 1e10  # of an acceleration that MuJoCo accepts


@wp.func
def integrate(m: wp.ref[Model], d: wp.ref[Data], index: int) -> None:
    """Moves a tree of the island that was just solved: (M + h B) Δv = h M a, and then Δq = h v."""
    tree, timestep = m.trees[index], m.option[0].timestep
    first, size = tree.dofs.start, tree.dofs.stop - tree.dofs.start
    # The solver has finished with these.
    factor, change = d.hessian, d.direction
    for entry in range(triangle(size)):
        factor[entry] = d.mass[tree.mass_start + entry]
    for i in range(size):
        dof = first + i
        factor[triangle(i) + i] = factor[triangle(i) + i] + timestep * m.dofs[dof].damping
        change[i] = timestep * (d.imbalance[d.slots[dof]] + d.force[dof])
        d.qacc[dof] = d.acceleration[d.slots[dof]]
        if not wp.abs(d.qacc[dof]) < _LARGEST:
            d.fault = _NOT_FINITE
    factorize(factor, size)
    solve_factorized(factor, change, size)
    for i in range(size):
        d.qvel[first + i] = d.qvel[first + i] + change[i]
    for link in range(tree.links.start, tree.links.stop):
        _advance_joint(m, d, m.links[link])


@wp.func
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
