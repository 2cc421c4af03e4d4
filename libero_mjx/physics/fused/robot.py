"""The controller alone, one substep at a time, for the engines whose physics is MuJoCo's."""

import numpy as np
import warp as wp

from libero_mjx._warp.arrays import count_of
from libero_mjx._warp.quiet import quieten_warp
from libero_mjx.control.controller import HAS_TARGET, HOME, Controller
from libero_mjx.physics.fused.algebra import ONE, real
from libero_mjx.physics.fused.controller import control, load_memory, store_memory
from libero_mjx.physics.fused.data import Data, TreeState, inlined
from libero_mjx.physics.fused.dynamics import place_links, place_world, smooth_dynamics
from libero_mjx.physics.fused.kernel import open_data, open_model
from libero_mjx.physics.fused.model import ACTUATORS, Model
from libero_mjx.physics.fused.tables import Tables, build_tables
from libero_mjx.scene.compiler import compile_robot

wp.set_module_options({"enable_backward": False})

_ROBOT = 0  # the only tree


def robot_tables(controller: Controller) -> Tables:
    """Of the robot with nothing around it, so that they serve every scene."""
    quieten_warp()
    return build_tables([compile_robot()], controller, max_contacts=0, sleep=False, substeps=1)


@inlined
def drive_robot(
    tables: wp.array[int],
    scratch: wp.array[int],
    qpos: wp.array[float],
    qvel: wp.array[float],
    command: wp.array[float],
    ctrl: wp.array[float],
) -> None:
    """Writes one env's `ctrl`, and notes in `command` what the next substep must know."""
    m, d, directory = Model(), Data(), wp.uint64(tables.ptr)
    open_model(m, tables.ptr, directory)
    open_data(d, scratch.ptr, directory)
    for dof in range(count_of(d.qvel)):
        d.qpos[dof] = real(qpos[dof])
        d.qvel[dof] = real(qvel[dof])
    d.trees[_ROBOT] = TreeState(ONE, 0, 0, _ROBOT)
    place_world(m, d)
    place_links(m, d, _ROBOT)
    smooth_dynamics(m, d, _ROBOT)

    memory, home = load_memory(command), int(command[HOME])
    inputs = control(m, d, m.controller[home], command, memory, command[HAS_TARGET] == 0.0)
    store_memory(command, memory)
    for actuator in range(ACTUATORS):
        ctrl[actuator] = float(inputs[actuator])


@wp.kernel
def _drive_robots(
    tables: wp.array[int],
    scratch: wp.array[int],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    commands: wp.array2d[float],
    ctrl: wp.array2d[float],
) -> None:
    env = wp.tid()
    drive_robot(tables, scratch, qpos[env], qvel[env], commands[env], ctrl[env])


def drive_on_host(
    tables: Tables, qpos: np.ndarray, qvel: np.ndarray, commands: np.ndarray
) -> np.ndarray:
    """`drive_robot` for each row, on one thread. `commands` is float32, and is changed in place."""
    scratch = np.empty(tables.scratch_bytes // 4, np.int32)
    ctrl = np.empty((len(commands), ACTUATORS), np.float32)
    arrays = tables.words, scratch, qpos.astype(np.float32), qvel.astype(np.float32), commands, ctrl
    arguments = [wp.array(array, device="cpu", copy=False) for array in arrays]
    wp.launch(_drive_robots, len(commands), arguments, device="cpu")
    return ctrl
