"""The controller's kernel against robosuite's equations, written out on the C engine's terms."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import libero_mjx as lm
from libero_mjx.control.controller import (
    GRIPPER,
    TARGET_POS,
    TARGET_ROT,
    Command,
    Controller,
    Gains,
    arm_terms,
)
from libero_mjx.physics.fused.robot import drive_on_host, robot_tables
from libero_mjx.scene import panda
from libero_mjx.scene.compiler import compile_scene

COUNT = 20


@pytest.fixture(scope="module")
def model():
    return compile_scene(lm.get_task_spec("libero_goal/0"))


@pytest.fixture(scope="module")
def tables(model):
    return robot_tables(Controller(model, Gains()))


def random_robots(rng):
    fingers = rng.uniform(0, 0.04, (COUNT, 2)) * (1, -1)
    qpos = np.hstack([panda.HOME + rng.uniform(-0.6, 0.6, (COUNT, 7)), fingers])
    return np.float32(qpos), np.float32(rng.normal(size=(COUNT, 9)))


def commands_for(actions, is_absolute=False, just_reset=False, target_rot=None):
    count = len(actions)
    rot = np.zeros((count, 3, 3)) if target_rot is None else target_rot
    flags = np.full(count, is_absolute), np.full(count, just_reset)
    return np.array(Command(actions, *flags, *np.zeros((2, count)), rot).pack())


def bias_of(model, qpos, qvel):
    data = mujoco.MjData(model)
    data.qpos[panda.ROBOT], data.qvel[panda.ROBOT] = qpos, qvel
    mujoco.mj_forward(model, data)
    mass = np.zeros((model.nv, model.nv))
    mujoco.mj_fullM(model, data, mass)
    return data.qfrc_bias[panda.ARM], mass[panda.ARM, panda.ARM]


def textbook_torques(arm, q, qvel, target_pos, target_rot):
    _, grip_pos, grip_rot, jacobian, mass = arm
    turn = 0.5 * np.cross(grip_rot.T, target_rot.T).sum(0)
    wanted = 150 * np.r_[target_pos - grip_pos, turn] - 2 * 150**0.5 * jacobian @ qvel
    mobility = jacobian @ np.linalg.solve(mass, jacobian.T)
    wrench = np.r_[
        np.linalg.solve(mobility[:3, :3], wanted[:3]), np.linalg.solve(mobility[3:, 3:], wanted[3:])
    ]
    null = np.eye(7) - np.linalg.solve(mass, jacobian.T) @ np.linalg.solve(mobility, jacobian)
    return jacobian.T @ wrench + null.T @ mass @ (10 * (panda.HOME - q) - 2 * 10**0.5 * qvel)


@pytest.mark.parametrize("case", ["relative", "absolute", "just reset", "second substep"])
def test_torques_equal_the_textbook_form(model, tables, case):
    rng = np.random.default_rng(0)
    actions, (qpos, qvel) = np.float32(rng.uniform(-1.5, 1.5, (COUNT, 7))), random_robots(rng)
    commands, aimed_from = commands_for(actions, case == "absolute", case == "just reset"), qpos
    if case == "second substep":
        drive_on_host(tables, qpos, qvel, commands)
        qpos, qvel = random_robots(rng)
    ours = drive_on_host(tables, qpos, qvel, commands)

    for env, action in enumerate(np.float64(actions)):
        q, speed, (bias, mass) = qpos[env, :7], qvel[env, :7], bias_of(model, qpos[env], qvel[env])
        first, arm = arm_terms(model, aimed_from[env, :7]), arm_terms(model, q)._replace(mass=mass)
        if case == "just reset":
            q, speed = panda.HOME, np.zeros(7)
            first = arm = arm_terms(model, q)
        target = action[:3], Rotation.from_rotvec(action[3:6]).as_matrix()
        if case != "absolute":
            turn = Rotation.from_rotvec(0.5 * action[3:6].clip(-1, 1)).as_matrix()
            target = first.grip_pos + 0.05 * action[:3].clip(-1, 1), turn @ first.grip_rot
        expected = textbook_torques(arm, q, speed, *target) + bias
        np.testing.assert_allclose(ours[env, :7], expected, 1e-5, 2e-4)


def test_the_gripper_moves_a_hundredth_a_substep_and_zero_holds_it(tables):
    qpos, qvel = (x[:3] for x in random_robots(np.random.default_rng(0)))
    commands = commands_for(np.outer([0.3, 0, -2], np.eye(7)[6]))
    for _ in range(10):
        ctrl = drive_on_host(tables, qpos, qvel, commands)
    np.testing.assert_allclose(commands[:, GRIPPER], [0.1, 0, -0.1], atol=1e-6)
    np.testing.assert_allclose(ctrl[:, 7:], np.outer([0.018, 0.02, 0.022], [1, -1]), atol=1e-6)


def test_torques_stay_finite_at_singular_poses(tables):
    rng, count = np.random.default_rng(0), 20_000
    qpos, qvel = rng.uniform(-2.9, 2.9, (count, 9)), rng.normal(0, 0.3, (count, 9))
    # The shoulder upright, the elbow straight and the wrist aligned, all at once.
    qpos[:, [1, 3, 4]] = rng.normal([0, -0.467, 0], 0.002, (count, 3))
    assert np.isfinite(drive_on_host(tables, qpos, qvel, commands_for(np.ones((count, 7))))).all()


def test_the_orientation_target_is_kept_when_no_turn_is_asked_for(model, tables):
    (qpos, qvel), actions = random_robots(np.random.default_rng(0)), np.zeros((COUNT, 7))
    actions[:, 0], actions[10:, 5] = 3.0, 1e-6
    drive_on_host(tables, qpos, qvel, commands := commands_for(actions))
    targets = commands[:, TARGET_ROT:TARGET_POS].reshape(-1, 3, 3)
    assert not targets[:10].any()
    grips = [arm_terms(model, q).grip_rot for q in qpos[10:, :7]]
    np.testing.assert_allclose(targets[10:], grips, atol=1e-5)
