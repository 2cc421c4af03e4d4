import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, assert_same_bits, play, shared_env

import libero_mjx as lm
from bench import controllers
from libero_mjx import training
from libero_mjx._util.archives import read_npz
from libero_mjx.control.settings import ControlSettings
from libero_mjx.scene import panda

SLOW = pytest.mark.slow
VELOCITY = ControlSettings("joint_velocity", 100)


@pytest.mark.parametrize(
    ("case", "engine"),
    [
        *((case, "fused") for case in controllers.CASES[1:]),
        *(pytest.param(case, "cpu", marks=SLOW) for case in controllers.CASES[1:4]),
        pytest.param(VELOCITY, "mjx", marks=SLOW),
        pytest.param(ControlSettings("joint_position"), "mjx", marks=SLOW),
    ],
    ids=str,
)
def test_free_motion_is_upstreams(case, engine):
    joints, torques = (
        controllers.own_motion(case, engine) - read_npz(controllers.RECORDED)[str(case)]
    )
    assert abs(joints).max() < 1e-4 and abs(torques).max() < 0.01


@SLOW
def test_absolute_actions_are_in_si_units():
    def after(controller, steps, *action):
        env = shared_env(controller=controller)
        state = env.reset_to(0)
        for _ in range(steps):
            state = env.step(state, np.array([*action, -1]), absolute=True)
        return state.obs

    target = panda.HOME + 0.2
    np.testing.assert_allclose(
        after("joint_position", 40, *target)["arm_joint_pos"], target, atol=0.01
    )
    speeds = after("joint_velocity", 4, 1.2, *[0] * 6)["arm_joint_vel"]
    np.testing.assert_allclose(speeds, np.eye(7)[0] * 1.2, atol=0.1)
    assert after("joint_torque", 4, 5, *[0] * 6)["arm_joint_vel"][0] > 0.1
    np.testing.assert_allclose(
        after("osc_position", 40, -0.1, 0.1, 1.1)["eef_pos"], [-0.1, 0.1, 1.1], atol=3e-3
    )


def test_a_snapshot_keeps_the_controllers_memory(tmp_path):
    env, actions = shared_env(controller="joint_velocity"), np.ones((2, 8))
    lm.save_snapshot(tmp_path / "a.npz", state := play(env, env.reset_to(0), actions))
    assert_same_bits(
        play(env, lm.load_snapshot(tmp_path / "a.npz"), actions), play(env, state, actions)
    )
    with pytest.raises(lm.LiberoError, match="another controller"):
        shared_env().step(state, np.zeros(7))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"controller": "joint_pos"}, "Did you mean 'joint_position'"),
        *(({"control_freq": x}, "control_freq must be from") for x in (0, 501, "20", np.nan, True)),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(lm.LiberoError, match=message):
        lm.make(BOWL_ON_PLATE, **settings)


def test_the_expert_refuses_another_controller():
    with pytest.raises(lm.LiberoError, match="needs osc_pose at 20 Hz, not joint_velocity"):
        lm.expert(shared_env(controller="joint_velocity"))


@SLOW
def test_a_run_under_another_controller_is_recorded_replayed_and_exported(tmp_path, run):
    options = {"episodes": 1, "max_steps": 5, "videos": 0, "output": tmp_path / "run"}
    results = lm.evaluate(BOWL_ON_PLATE, lambda _: np.ones((1, 8)), **vars(VELOCITY), **options)
    assert results.settings["control"] == "joint_velocity at 100 Hz"
    assert run("replay", tmp_path / "run")["episodes"][0]["object_drift"] == 0
    demos = training.replay_episodes(tmp_path / "run", successes_only=False)
    training.save_demonstrations(tmp_path / "a.hdf5", demos)
    (demo,) = training.load_demonstrations(tmp_path / "a.hdf5")
    assert (demo.controller, demo.control_freq, demo.actions.shape) == (
        "joint_velocity",
        100,
        (5, 8),
    )
    assert run("replay", tmp_path / "a.hdf5")["episodes"][0]["arm_drift"] < 1e-2
