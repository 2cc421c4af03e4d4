"""An island that has come to rest sleeps, and costs nothing until something awake touches it."""

import mujoco
import warp as wp

from libero_mjx.physics.fused.algebra import ZERO
from libero_mjx.physics.fused.data import Data, inlined
from libero_mjx.physics.fused.model import NOTHING, Model

_CALM_SUBSTEPS = mujoco.mjMINAWAKE


@inlined
def is_awake(d: wp.ref[Data], tree: int) -> bool:
    return tree != NOTHING and d.trees[tree].sleep == 0


@inlined
def wake(d: wp.ref[Data], tree: int) -> bool:
    """Wakes a tree and all that fell asleep with it. Returns whether it was asleep."""
    if tree == NOTHING or d.trees[tree].sleep == 0:
        return False
    member = int(tree)
    while d.trees[member].sleep != 0:
        following = d.trees[member].sleep - 1
        d.trees[member].sleep = 0
        d.trees[member].calm_substeps = 0
        member = following
    return True


@inlined
def fall_asleep_if_calm(m: wp.ref[Model], d: wp.ref[Data]) -> bool:
    """For the island that was just moved. Returns whether it fell asleep."""
    count, is_calm = d.island.tree_count, bool(True)
    for member in range(count):
        tree = d.island_trees[member]
        calm = wp.where(_is_slow(m, d, tree), d.trees[tree].calm_substeps + 1, 0)
        d.trees[tree].calm_substeps = calm
        is_calm = is_calm and calm >= _CALM_SUBSTEPS
    if not is_calm:
        return False
    for member in range(count):
        tree = d.island_trees[member]
        d.trees[tree].sleep = 1 + d.island_trees[(member + 1) % count]
        for dof in range(m.trees[tree].dofs.start, m.trees[tree].dofs.stop):
            d.qvel[dof] = ZERO
            d.qacc[dof] = ZERO
    return True


@inlined
def _is_slow(m: wp.ref[Model], d: wp.ref[Data], tree: int) -> bool:
    if not m.trees[tree].may_sleep:
        return False
    for dof in range(m.trees[tree].dofs.start, m.trees[tree].dofs.stop):
        if not wp.abs(d.qvel[dof]) * m.dofs[dof].length < m.option[0].sleep_tolerance:
            return False
    return True
