import functools

import jax
import mujoco
import numpy as np
import pytest

import libero_mjx as lm
from libero_mjx.control import osc
from libero_mjx.control.arm import Arm
from libero_mjx.scene import panda
from libero_mjx.scene.compiler import compile_scene

torques = jax.jit(functools.partial(osc.torques, osc.Gains()))


@pytest.fixture(scope="module")
def samples():
    """Random robot states, with the C engine's terms and ours for each."""
    model = compile_scene(lm.get_task_spec("libero_object/0"))
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    qpos = np.hstack(
        [panda.HOME + rng.uniform(-0.6, 0.6, (20, 7)), rng.uniform(0, 0.04, (20, 2)) * (1, -1)]
    )
    qvel = rng.normal(size=(20, 7))
    expected = []
    for data.qpos[panda.ROBOT], data.qvel[panda.ARM] in zip(qpos, qvel, strict=True):
        mujoco.mj_forward(model, data)
        grip = data.site(panda.GRIP_SITE)
        jacobian, mass = np.zeros((6, model.nv)), np.zeros((model.nv, model.nv))
        mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], grip.id)
        mujoco.mj_fullM(model, data, mass)
        position = grip.xpos - data.body(panda.BASE_BODY).xpos
        terms = position, grip.xmat.reshape(3, 3), jacobian[:, :7], mass[:7, :7], data.qfrc_bias[:7]
        expected.append([term.copy() for term in terms])
    return qpos, qvel, expected, jax.jit(Arm(model).dynamics)(qpos.T, qvel.T)


def test_arm_terms_equal_the_c_engines(samples):
    *_, expected, ours = samples
    for index, terms in enumerate(expected):
        for term, our_term in zip(terms, ours, strict=True):
            np.testing.assert_allclose(our_term[..., index], term, atol=5e-5)


def test_torques_equal_the_textbook_form(samples):
    qpos, qvel, expected, arm = samples
    target = osc.Target(arm.grip_pos + 0.03, np.roll(arm.grip_rot, 1, axis=-1))
    ours = torques(arm, qpos.T[:7], qvel.T, target)
    for index, (_, rot, jacobian, mass, bias) in enumerate(expected):
        turn = 0.5 * np.cross(rot.T, target.rot[..., index].T).sum(0)
        wanted = 150 * np.r_[[0.03] * 3, turn] - 2 * 150**0.5 * jacobian @ qvel[index]
        mobility = jacobian @ np.linalg.solve(mass, jacobian.T)
        wrench = np.r_[
            np.linalg.solve(mobility[:3, :3], wanted[:3]),
            np.linalg.solve(mobility[3:, 3:], wanted[3:]),
        ]
        null = np.eye(7) - np.linalg.solve(mass, jacobian.T) @ np.linalg.solve(mobility, jacobian)
        posture = mass @ (10 * (panda.HOME - qpos[index, :7]) - 2 * 10**0.5 * qvel[index])
        np.testing.assert_allclose(
            ours[:, index], jacobian.T @ wrench + bias + null.T @ posture, atol=5e-3
        )


def test_torques_stay_far_from_overflow_at_singular_poses():
    arm, rng = Arm(compile_scene(lm.get_task_spec("libero_object/0"))), np.random.default_rng(0)
    q, qvel = rng.uniform(-2.9, 2.9, (9, 20_000)), rng.normal(0, 0.3, (7, 20_000))
    # The shoulder upright, the elbow straight and the wrist aligned, all at once.
    q[[1, 3, 4]] = np.c_[[0, -0.467, 0]] + rng.normal(0, 0.002, (3, 20_000))
    q[:, 0] = 0
    terms = jax.jit(arm.dynamics)(q, qvel)
    target = osc.Target(terms.grip_pos + 0.05, terms.grip_rot)
    assert abs(torques(terms, q[:7], qvel, target)).max() < 1e9


def test_the_orientation_target_is_kept_when_no_turn_is_asked_for(samples):
    *_, arm = samples
    last, action = np.zeros((3, 3, 20), np.float32), np.zeros((7, 20), np.float32)
    action[0], action[5, 10:] = 3.0, 1e-6
    target = osc.aim(osc.Gains(), arm, last, action)
    assert not target.rot[..., :10].any()
    np.testing.assert_allclose(target.rot[..., 10:], arm.grip_rot[..., 10:], atol=1e-5)
    np.testing.assert_allclose(target.pos[0] - arm.grip_pos[0], 0.05, atol=1e-6)
