"""Solves one state without moving it, and sums the forces of chosen contacts."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import warp as wp

from libero_mjx._warp.arrays import count_of
from libero_mjx._warp.quiet import quieten_warp
from libero_mjx.control.controller import GRIPPER, JOINT_MEMORY, TORQUES, Controller
from libero_mjx.physics.engine import ACTING, FEELING, Forces, Physics
from libero_mjx.physics.fused.algebra import real, spatial
from libero_mjx.physics.fused.collision import collide
from libero_mjx.physics.fused.constraints import find_islands, gather_island
from libero_mjx.physics.fused.controller import with_fingers
from libero_mjx.physics.fused.data import Data, Env, inlined
from libero_mjx.physics.fused.dynamics import actuate, smooth_dynamics
from libero_mjx.physics.fused.kernel import OPTIONS, load, open_row, take_row, take_workspace
from libero_mjx.physics.fused.launch import Launcher
from libero_mjx.physics.fused.model import ACTUATORS, JOINTS, Model, joint_vector
from libero_mjx.physics.fused.solver import add_reaction, solve
from libero_mjx.physics.fused.tables import build_tables

wp.set_module_options(OPTIONS)

_WRENCH_SIZE = 6  # it comes back in the action's place


class FusedForces:
    def __init__(
        self,
        models: Sequence[mujoco.MjModel],
        controller: Controller,
        *,
        max_contacts: int,
        threads: int,
        on_host: bool,
    ) -> None:
        quieten_warp()
        tables = build_tables(
            models, controller, max_contacts=max_contacts, sleep=False, substeps=1
        )
        self._launch = Launcher(find_forces, tables, threads, on_host)
        self._width = JOINT_MEMORY + controller.memory_size

    def __call__(
        self,
        scene: jax.Array,
        physics: Physics,
        torques: jax.Array,
        gripper: jax.Array,
        roles: np.ndarray,
    ) -> Forces:
        commands = jnp.zeros((len(scene), self._width)).at[:, GRIPPER].set(gripper)
        commands = commands.at[:, TORQUES:JOINT_MEMORY].set(torques)
        fields = self._launch(scene, physics, commands, roles)
        return Forces(fields["command"][:, :_WRENCH_SIZE], fields["warm_start"])


@wp.kernel
def find_forces(
    tables: wp.array[int],
    roles: wp.array2d[int],
    envs: wp.array2d[float],
    tickets: wp.array[int],
    scratch: wp.array2d[int],
) -> None:
    workspace = take_workspace(tickets, scratch)
    row = take_row(tickets, envs)
    while row < envs.shape[0]:
        m, d, env = Model(), Data(), Env()
        open_row(m, d, env, tables, envs[row], workspace)
        _accelerate(m, d, env)
        wrench = _wrench(m, d, roles[int(env.scene[0])])
        for at in range(_WRENCH_SIZE):
            env.command[at] = float(wrench[at])
        for dof in range(count_of(d.qacc)):
            env.warm_start[dof] = float(d.qacc[dof])
        row = take_row(tickets, envs)


@inlined
def _accelerate(m: wp.ref[Model], d: wp.ref[Data], env: wp.ref[Env]) -> None:
    """Leaves each contact with its errors at the solution."""
    load(m, d, env)
    collide(m, d)
    for tree in range(count_of(m.trees)):
        smooth_dynamics(m, d, tree)
    torques = joint_vector()
    for joint in range(JOINTS):
        torques[joint] = real(env.command[TORQUES + joint])
    inputs = with_fingers(m, torques, real(env.command[GRIPPER]))
    for actuator in range(ACTUATORS):
        actuate(m, d, actuator, inputs[actuator])

    find_islands(m, d)
    for tree in range(count_of(m.trees)):
        if d.trees[tree].island == tree:
            gather_island(m, d, tree)
            solve(m, d)
            for member in range(d.island.tree_count):
                dofs = m.trees[d.island_trees[member]].dofs
                for dof in range(dofs.start, dofs.stop):
                    d.qacc[dof] = d.acceleration[d.slots[dof]]
            gather_island(m, d, tree)


@inlined
def _wrench(m: wp.ref[Model], d: wp.ref[Data], roles: wp.array[int]) -> spatial:
    total = spatial()
    for at in range(d.contact_count):
        contact, on_large = d.contacts[at], spatial()
        large, small = roles[m.geoms[contact.large_geom].id], roles[m.geoms[contact.small_geom].id]
        add_reaction(on_large, contact)
        if large & FEELING != 0 and small & ACTING != 0:
            total += on_large
        if small & FEELING != 0 and large & ACTING != 0:
            total -= on_large
    return total
