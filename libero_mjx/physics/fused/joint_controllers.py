"""robosuite's JOINT_POSITION, JOINT_VELOCITY and JOINT_TORQUE, with the gains of its defaults."""

import warp as wp

from libero_mjx._warp.arrays import tail
from libero_mjx.control.controller import (
    ERROR_COUNT,
    ERROR_SUM,
    ERRORS_KEPT,
    IS_ABSOLUTE,
    IS_SATURATED,
    JOINT_MEMORY,
    Law,
)
from libero_mjx.physics.fused.algebra import ONE, TWO, real
from libero_mjx.physics.fused.dense import triangle
from libero_mjx.physics.fused.model import JOINTS, Actuator, Arm, joint_vector

_POSITION, _VELOCITY = int(Law.JOINT_POSITION), int(Law.JOINT_VELOCITY)
# What an action of 1 asks for.
_RADIANS, _RADIANS_PER_SECOND, _NEWTON_METRES = real(0.05), real(0.5), real(0.1)
_STIFFNESS = real(50.0)
# The first is a factor on each actuator's range of torques, and the others are factors on it.
_PROPORTIONAL, _INTEGRAL, _DERIVATIVE = real(3.0), real(0.005), real(0.001)


@wp.func(inline=False)  # to keep it out of the way of the usual controller
def joint_torques(
    law: int,
    arm: Arm,
    bias: joint_vector,
    actuators: wp.array[Actuator],
    command: wp.array[float],
    is_first_substep: bool,
) -> joint_vector:
    """With `bias` added."""
    scale = _NEWTON_METRES
    if law == _POSITION:
        scale = _RADIANS
    elif law == _VELOCITY:
        scale = _RADIANS_PER_SECOND
    is_absolute, asked = command[IS_ABSOLUTE] != 0.0, joint_vector()
    for joint in range(JOINTS):
        action = real(command[joint])
        asked[joint] = wp.where(is_absolute, action, scale * wp.clamp(action, -ONE, ONE))
    if law != _POSITION and law != _VELOCITY:
        return asked + bias
    memory = tail(command, JOINT_MEMORY)
    if law == _VELOCITY:
        return _track_speed(asked - arm.qvel, bias, actuators, memory)

    wanted = joint_vector()
    for joint in range(JOINTS):
        if is_first_substep:
            memory[joint] = float(asked[joint] + real(not is_absolute) * arm.qpos[joint])
        wanted[joint] = _STIFFNESS * (real(memory[joint]) - arm.qpos[joint])
    return times_mass(arm, wanted - TWO * wp.sqrt(_STIFFNESS) * arm.qvel, bias)


@wp.func
def times_mass(arm: Arm, acceleration: joint_vector, added: joint_vector) -> joint_vector:
    torques = added
    for i in range(JOINTS):
        for j in range(JOINTS):
            torques[i] += arm.mass[triangle(wp.max(i, j)) + wp.min(i, j)] * acceleration[j]
    return torques


@wp.func
def _track_speed(
    errors: joint_vector, bias: joint_vector, actuators: wp.array[Actuator], memory: wp.array[float]
) -> joint_vector:
    """A PID law, whose sum pauses after a substep in which any torque was cut short."""
    count = wp.min(memory[ERROR_COUNT] + 1.0, float(ERRORS_KEPT))
    torques, is_saturated = joint_vector(), bool(False)
    for joint in range(JOINTS):
        error, past = errors[joint], tail(memory, ERRORS_KEPT * joint)
        # The mean of the last changes, whose sum is the change since the oldest error.
        change = (error - real(past[ERRORS_KEPT - 1])) / real(count)
        for age in range(ERRORS_KEPT - 1, 0, -1):
            past[age] = past[age - 1]
        past[0] = float(error)
        if memory[IS_SATURATED] == 0.0:
            memory[ERROR_SUM + joint] = memory[ERROR_SUM + joint] + float(error)

        most = real(actuators[joint].most_control)  # the range is symmetric
        terms = error + _INTEGRAL * real(memory[ERROR_SUM + joint]) + _DERIVATIVE * change
        torques[joint] = _PROPORTIONAL * TWO * most * terms + bias[joint]
        is_saturated = is_saturated or wp.abs(torques[joint]) > most
    memory[ERROR_COUNT] = count
    memory[IS_SATURATED] = float(is_saturated)
    return torques
