"""robosuite's controllers and gripper, on the mass matrix and bias that physics uses."""

import warp as wp

from libero_mjx.control.controller import (
    CLOSING,
    GRIPPER,
    HAS_TARGET,
    IS_ABSOLUTE,
    JUST_RESET,
    TARGET_POS,
    TARGET_ROT,
    TORQUES,
    Law,
)
from libero_mjx.physics.fused.algebra import (
    HALF,
    ONE,
    TINY,
    TWO,
    Pose,
    angular,
    column,
    compose,
    joined,
    mat33,
    mat66,
    motion_at,
    real,
    spatial,
    vec3,
)
from libero_mjx.physics.fused.data import Data, inlined
from libero_mjx.physics.fused.dense import factorizer, substituter, triangle
from libero_mjx.physics.fused.joint_controllers import joint_torques, times_mass
from libero_mjx.physics.fused.model import (
    JOINTS,
    MASS_ENTRIES,
    Arm,
    Controller,
    Model,
    actuator_vector,
    jacobian_transposed,
    joint_vector,
    mass_triangle,
)

_OPERATIONAL_SPACE = int(Law.OPERATIONAL_SPACE)
_TASK_ENTRIES = 6 * 7 // 2
_factorize, _substitute = factorizer(JOINTS, inline=True), substituter(6, inline=True)


@wp.struct
class Memory:
    target: Pose  # of the grip site, from the robot's base
    gripper: real


@inlined
def control(
    m: wp.ref[Model],
    d: wp.ref[Data],
    controller: wp.ref[Controller],
    command: wp.array[float],
    memory: wp.ref[Memory],
    is_first_substep: bool,
) -> actuator_vector:
    """The actuators' inputs for one substep, not yet held to their limits."""
    arm, torques = _read_arm(d, controller), joint_vector()
    if is_first_substep and command[JUST_RESET] != 0.0:
        arm = controller.home  # robosuite's terms are still those of the home pose
    for joint in range(JOINTS):
        torques[joint] = d.bias[joint]
    if controller.law == _OPERATIONAL_SPACE:
        if is_first_substep:
            memory.target = _aim(controller, command, arm.grip, memory.target.rot)
        torques += _operational_space(controller, arm, memory.target)
    else:
        actuators = m.actuators
        torques = joint_torques(controller.law, arm, torques, actuators, command, is_first_substep)
    for joint in range(JOINTS):
        command[TORQUES + joint] = float(torques[joint])

    closing = real(command[CLOSING] > 0.0) - real(command[CLOSING] < 0.0)
    memory.gripper = wp.clamp(memory.gripper + controller.gripper_step * closing, -ONE, ONE)
    return with_fingers(m, torques, memory.gripper)


@inlined
def with_fingers(m: wp.ref[Model], torques: joint_vector, gripper: real) -> actuator_vector:
    inputs = actuator_vector()
    for joint in range(JOINTS):
        inputs[joint] = torques[joint]
    half_opening = HALF * (ONE - gripper) * m.actuators[JOINTS].most_control
    inputs[JOINTS] = half_opening
    inputs[JOINTS + 1] = -half_opening
    return inputs


@inlined
def load_memory(command: wp.array[float]) -> Memory:
    pos, rot = vec3(), mat33()
    for i in range(3):
        pos[i] = real(command[TARGET_POS + i])
        for j in range(3):
            rot[i, j] = real(command[TARGET_ROT + 3 * i + j])
    return Memory(Pose(pos, rot), real(command[GRIPPER]))


@inlined
def store_memory(command: wp.array[float], memory: Memory) -> None:
    for i in range(3):
        command[TARGET_POS + i] = float(memory.target.pos[i])
        for j in range(3):
            command[TARGET_ROT + 3 * i + j] = float(memory.target.rot[i, j])
    command[GRIPPER] = float(memory.gripper)
    command[HAS_TARGET] = 1.0


@inlined
def _read_arm(d: wp.ref[Data], controller: wp.ref[Controller]) -> Arm:
    grip = compose(d.links[JOINTS - 1].pose, controller.grip)
    jacobian, mass = jacobian_transposed(), mass_triangle()
    qpos, qvel = joint_vector(), joint_vector()
    for joint in range(JOINTS):
        jacobian[joint] = joined(angular(d.axes[joint]), motion_at(d.axes[joint], grip.pos))
        qpos[joint] = d.qpos[joint]
        qvel[joint] = d.qvel[joint]
        for other in range(wp.static(joint + 1)):
            mass[triangle(joint) + other] = d.mass[triangle(joint) + other]
    return Arm(Pose(grip.pos - controller.base, grip.rot), jacobian, mass, qpos, qvel)


@inlined
def _aim(
    controller: wp.ref[Controller], command: wp.array[float], grip: Pose, last_rot: mat33
) -> Pose:
    """The target for an action. With no turn asked for, the last orientation stays the target."""
    move = vec3(real(command[0]), real(command[1]), real(command[2]))
    turn = vec3(real(command[3]), real(command[4]), real(command[5]))
    if command[IS_ABSOLUTE] != 0.0:
        return Pose(move, _rotation(turn))
    pos = grip.pos + controller.metres_per_unit * _clipped(move)
    if wp.length_sq(turn) == 0.0:
        return Pose(pos, last_rot)
    return Pose(pos, _rotation(controller.radians_per_unit * _clipped(turn)) @ grip.rot)


@wp.func
def _clipped(vector: vec3) -> vec3:
    return wp.min(wp.max(vector, vec3(-ONE)), vec3(ONE))


@wp.func
def _rotation(vector: vec3) -> mat33:
    angle = wp.length(vector)
    return wp.quat_to_matrix(wp.quat_from_axis_angle(vector / wp.max(angle, TINY), angle))


@wp.func
def _operational_space(controller: wp.ref[Controller], arm: Arm, target: Pose) -> joint_vector:
    """Jᵀ (Λ_decoupled wanted - Λ J posture) + M posture, where Λ = (J M⁻¹ Jᵀ)⁻¹."""
    turn = vec3()
    for axis in range(3):
        turn += HALF * wp.cross(column(arm.grip.rot, axis), column(target.rot, axis))
    error = joined(turn, target.pos - arm.grip.pos)
    # Both springs are critically damped.
    gain, posture_gain = controller.stiffness, controller.posture_stiffness
    wanted = gain * error - TWO * wp.sqrt(gain) * (arm.qvel @ arm.jacobian)
    posture = posture_gain * (controller.home.qpos - arm.qpos)
    posture -= TWO * wp.sqrt(posture_gain) * arm.qvel

    mobility = _mobility(arm)
    wrench = _decoupled_solve(mobility, wanted) - _solve(mobility, posture @ arm.jacobian)
    return times_mass(arm, posture, arm.jacobian @ wrench)


@wp.func
def _mobility(arm: Arm) -> mat66:
    """J M⁻¹ Jᵀ, as Yᵀ D⁻¹ Y with L Y = Jᵀ."""
    factor = wp.zeros(MASS_ENTRIES, dtype=real)
    for i in range(JOINTS):
        for j in range(wp.static(i + 1)):
            factor[triangle(i) + j] = arm.mass[triangle(i) + j]
    _factorize(factor, JOINTS)
    rows = arm.jacobian
    mobility = mat66()
    for i in range(JOINTS):
        row = rows[i]
        for k in range(i):
            row -= factor[triangle(i) + k] * rows[k]
        rows[i] = row
        mobility += wp.outer(factor[triangle(i) + i] * row, row)
    return mobility


@wp.func
def _solve(matrix: mat66, vector: spatial) -> spatial:
    factor, x = wp.zeros(_TASK_ENTRIES, dtype=real), wp.zeros(6, dtype=real)
    for i in range(6):
        x[i] = vector[i]
        for j in range(wp.static(i + 1)):
            factor[triangle(i) + j] = matrix[i, j]
    _factorize(factor, 6)
    _substitute(factor, x, 6)
    return spatial(x[0], x[1], x[2], x[3], x[4], x[5])


@wp.func
def _decoupled_solve(matrix: mat66, vector: spatial) -> spatial:
    """Without the blocks that join rotation and translation."""
    turning = wp.inverse(matrix[0:3, 0:3]) @ vector[0:3]
    moving = wp.inverse(matrix[3:6, 3:6]) @ vector[3:6]
    return joined(turning, moving)
