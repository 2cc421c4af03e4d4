"""One control step of a batch: every substep of the controller and the physics, in one launch."""

import warp as wp

from libero_mjx._warp.arrays import count_of
from libero_mjx._warp.packing import array_fields, opener
from libero_mjx.control.controller import HOME
from libero_mjx.faults import Fault
from libero_mjx.physics.engine import SKIPPED
from libero_mjx.physics.fused.algebra import ONE, ZERO, Pose, quat, real, vec3
from libero_mjx.physics.fused.collision import (
    collide,
    forget_near_pairs,
    move_clusters,
    place_cluster,
)
from libero_mjx.physics.fused.constraints import find_islands, gather_island
from libero_mjx.physics.fused.controller import control, load_memory, store_memory
from libero_mjx.physics.fused.data import Data, Env, TreeState, inlined
from libero_mjx.physics.fused.dense import ISLAND_ROWS
from libero_mjx.physics.fused.dynamics import actuate, place_links, place_world, smooth_dynamics
from libero_mjx.physics.fused.integration import integrate
from libero_mjx.physics.fused.model import ACTUATORS, FREE, NOTHING, Model
from libero_mjx.physics.fused.sleep import fall_asleep_if_calm, is_awake, wake
from libero_mjx.physics.fused.solver import solve

# Scalar code with fused multiply-adds beats what the vectoriser makes of vectors of three.
_CPU_FLAGS = (
    "-march=native -ffp-contract=fast -fno-vectorize -fno-slp-vectorize "
    "-mprefer-vector-width=128 -mllvm=-inline-threshold=3000"
)
OPTIONS = {"enable_backward": False, "max_unroll": ISLAND_ROWS, "cpu_compiler_flags": _CPU_FLAGS}
wp.set_module_options(OPTIONS)

_NOT_FINITE = int(Fault.NOT_FINITE)
_SCENE = 0  # the first field of `Env`
# Counters that begin at zero, by which threads share out the rows.
_FOR_SCRATCH, _FOR_ENV, TICKETS = range(3)

# The tables begin with one directory for each scene, of these structs in turn.
STRUCTS = (Model, Data, Env)
DIRECTORY_BYTES = 8 * sum(len(array_fields(struct)) for struct in STRUCTS)
open_model, open_data, open_env = map(opener, STRUCTS)


# Warp's own atomics are plain additions on a CPU, where it expects one thread.
@wp.func_native("""
#ifdef __CUDA_ARCH__
return atomicAdd(tickets.data + kind, 1);
#else
return __atomic_fetch_add(tickets.data + kind, 1, __ATOMIC_RELAXED);
#endif
""")
def _take_ticket(tickets: wp.array[int], kind: int) -> int: ...


@wp.kernel
def control_step(
    tables: wp.array[int],
    envs: wp.array2d[float],
    tickets: wp.array[int],
    scratch: wp.array2d[int],
) -> None:
    """Each thread takes envs until none is left, and works on them in its own row of `scratch`."""
    workspace = take_workspace(tickets, scratch)
    row = take_row(tickets, envs)
    while row < envs.shape[0]:
        m, d, env = Model(), Data(), Env()
        open_row(m, d, env, tables, envs[row], workspace)
        _step(m, d, env)
        row = take_row(tickets, envs)


@inlined
def take_workspace(tickets: wp.array[int], scratch: wp.array2d[int]) -> wp.uint64:
    return wp.address_of(scratch[_take_ticket(tickets, _FOR_SCRATCH), 0])


@inlined
def take_row(tickets: wp.array[int], envs: wp.array2d[float]) -> int:
    """The next one that is not skipped, or one past the last."""
    row = _take_ticket(tickets, _FOR_ENV)
    while row < envs.shape[0]:
        if int(envs[row, _SCENE]) != SKIPPED:
            break
        row = _take_ticket(tickets, _FOR_ENV)
    return row


@inlined
def open_row(
    m: wp.ref[Model],
    d: wp.ref[Data],
    env: wp.ref[Env],
    tables: wp.array[int],
    row: wp.array[float],
    workspace: wp.uint64,
) -> None:
    directory = tables.ptr + wp.uint64(int(row[_SCENE]) * DIRECTORY_BYTES)
    open_model(m, tables.ptr, directory)
    open_data(d, workspace, directory)
    open_env(env, row.ptr, directory)


@inlined
def _step(m: wp.ref[Model], d: wp.ref[Data], env: wp.ref[Env]) -> None:
    load(m, d, env)
    memory, home = load_memory(env.command), int(env.command[HOME])

    for substep in range(m.option[0].substeps):
        for tree in range(count_of(m.trees)):
            if is_awake(d, tree):
                place_links(m, d, tree)
                move_clusters(m, d, tree)
        has_woken = bool(True)
        while has_woken:
            collide(m, d)
            has_woken = _wake_what_is_touched(m, d)
        for tree in range(count_of(m.trees)):
            if is_awake(d, tree):
                smooth_dynamics(m, d, tree)
        inputs = control(m, d, m.controller[home], env.command, memory, substep == 0)
        for actuator in range(ACTUATORS):
            actuate(m, d, actuator, inputs[actuator])

        find_islands(m, d)
        for tree in range(count_of(m.trees)):
            if is_awake(d, tree) and d.trees[tree].island == tree:
                gather_island(m, d, tree)
                solve(m, d)
                for member in range(d.island.tree_count):
                    integrate(m, d, d.island_trees[member])
                if fall_asleep_if_calm(m, d):
                    forget_near_pairs(d)
        if d.fault != 0:
            break

    _store(m, d, env)
    store_memory(env.command, memory)


@inlined
def _wake_what_is_touched(m: wp.ref[Model], d: wp.ref[Data]) -> bool:
    """Returns whether anything woke. Its other contacts have not been looked for yet."""
    has_woken = bool(False)
    for patch in range(d.patch_count):
        pair = m.pairs[d.patches[patch].pair]
        if wake(d, m.clusters[pair.large].tree) or wake(d, m.clusters[pair.small].tree):
            has_woken = True
            forget_near_pairs(d)
    return has_woken


@inlined
def load(m: wp.ref[Model], d: wp.ref[Data], env: wp.ref[Env]) -> None:
    for at in range(count_of(d.qpos)):
        d.qpos[at] = real(env.qpos[at])
    for dof in range(count_of(d.qvel)):
        d.qvel[dof] = real(env.qvel[dof])
        d.qacc[dof] = real(env.warm_start[dof])
    for entry in range(count_of(d.mass)):
        d.mass[entry] = ZERO
    d.friction_scale = real(env.scales[0])
    _load_trees(m, d, env)

    place_world(m, d)
    world = count_of(m.links)
    for link in range(world + 1, count_of(d.links)):
        d.links[link] = d.links[world]
        d.links[link].pose = _fixture_pose(d, env, link - world - 1)
    for link in range(world):
        if m.links[link].kind == FREE:
            _checked_turn(d, env.qpos, m.links[link].qpos + 3)
    for tree in range(count_of(m.trees)):
        place_links(m, d, tree)
    for cluster in range(count_of(m.clusters)):
        place_cluster(m, d, cluster)
    forget_near_pairs(d)


@inlined
def _load_trees(m: wp.ref[Model], d: wp.ref[Data], env: wp.ref[Env]) -> None:
    count = count_of(m.trees)
    for tree in range(count):
        column = m.trees[tree].scale
        scale = ONE if column == NOTHING else real(env.scales[column])
        d.trees[tree] = TreeState(scale, wp.clamp(int(env.sleep[tree]), 0, count), 0, tree)
    for tree in range(count):
        # A caller may have pushed it, or have taken the state from an env in which things sleep.
        is_still = bool(m.trees[tree].may_sleep)
        for dof in range(m.trees[tree].dofs.start, m.trees[tree].dofs.stop):
            is_still = is_still and d.qvel[dof] == ZERO
        if not is_still:
            wake(d, tree)


@inlined
def _fixture_pose(d: wp.ref[Data], env: wp.ref[Env], fixture: int) -> Pose:
    poses, at = env.fixture_poses, 7 * fixture
    pos = vec3(real(poses[at]), real(poses[at + 1]), real(poses[at + 2]))
    return Pose(pos, wp.quat_to_matrix(wp.normalize(_checked_turn(d, poses, at + 3))))


@inlined
def _checked_turn(d: wp.ref[Data], values: wp.array[float], at: int) -> quat:
    """From wxyz. A quaternion of zeros is a fault."""
    turn = quat(real(values[at + 1]), real(values[at + 2]), real(values[at + 3]), real(values[at]))
    if wp.length_sq(turn) == ZERO:
        d.fault = _NOT_FINITE
    return turn


@inlined
def _store(m: wp.ref[Model], d: wp.ref[Data], env: wp.ref[Env]) -> None:
    for at in range(count_of(d.qpos)):
        env.qpos[at] = float(d.qpos[at])
    for dof in range(count_of(d.qvel)):
        env.qvel[dof] = float(d.qvel[dof])
        env.warm_start[dof] = float(d.qacc[dof])
    for tree in range(count_of(m.trees)):
        env.sleep[tree] = float(d.trees[tree].sleep)
    env.fault[0] = float(d.fault)
