"""All that is done between two substeps of MJX, in one launch."""

import functools
from collections.abc import Callable, Sequence

import jax
import warp as wp
from mujoco.mjx.third_party.mujoco_warp import OverflowType

from libero_mjx.faults import Fault
from libero_mjx.physics.engine import LARGEST_VALUE
from libero_mjx.physics.fused.robot import drive_robot

wp.set_module_options({"enable_backward": False})

# A solver that stops at its iteration limit is no fault, on the C engine either.
_FULL = int(
    OverflowType.NEFC
    | OverflowType.NJMAX_NNZ
    | OverflowType.BROADPHASE
    | OverflowType.NARROWPHASE
    | OverflowType.CCD
)
_BAD_ACCELERATION = int(OverflowType.BADQACC)
_NO_ROOM, _NOT_FINITE = int(Fault.NO_ROOM_FOR_CONTACTS), int(Fault.NOT_FINITE)


@wp.kernel
def between_substeps(
    tables: wp.array[int],
    parked_qpos: wp.array[float],
    overflow: wp.array[int],
    qacc_smooth: wp.array2d[float],
    fault: wp.array[int],
    commands: wp.array2d[float],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    warm_start: wp.array2d[float],
    ctrl: wp.array2d[float],
    scratch: wp.array2d[int],
) -> None:
    """Notes the last substep's fault, and then drives the robot or parks the env."""
    env = wp.tid()
    if fault[env] == 0:
        fault[env] = _fault_of(overflow[env], qvel[env], qacc_smooth[env])
    if fault[env] == 0:
        drive_robot(tables, scratch[env], qpos[env], qvel[env], commands[env], ctrl[env])
        return
    # A world of NaNs could pass every collision filter, and fill the pool that all share.
    for at in range(qpos.shape[1]):
        qpos[env, at] = parked_qpos[at]
    for dof in range(qvel.shape[1]):
        qvel[env, dof] = 0.0
        warm_start[env, dof] = 0.0
    for actuator in range(ctrl.shape[1]):
        ctrl[env, actuator] = 0.0


@wp.func
def _fault_of(overflow: int, qvel: wp.array[float], qacc_smooth: wp.array[float]) -> int:
    # Lost contacts can blow a simulation up, so lack of room comes first.
    if overflow & _FULL != 0:
        return _NO_ROOM
    # Where forces overflow, the solver gives up and returns its first guess.
    is_sound = bool(overflow & _BAD_ACCELERATION == 0)
    for dof in range(qvel.shape[0]):
        is_sound = is_sound and wp.abs(qvel[dof]) + wp.abs(qacc_smooth[dof]) < LARGEST_VALUE
    return wp.where(is_sound, 0, _NOT_FINITE)


@functools.cache  # Warp keeps each for good. It holds no scene.
def jax_call() -> Callable[..., Sequence[jax.Array]]:
    return wp.jax_kernel(
        between_substeps,
        num_outputs=7,
        in_out_argnames=["fault", "commands", "qpos", "qvel", "warm_start", "ctrl"],
        block_dim=32,
        module_preload_mode=wp.JaxModulePreloadMode.NONE,
    )
