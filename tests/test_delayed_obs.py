"""`delayed_obs` gives what upstream observes, which is older than its state."""

import jax
import mujoco
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, DATA, TASK, assert_same_bits, play, random_actions, shared_env

import libero_mjx as lm
from libero.libero import benchmark
from libero.libero.envs import OffScreenRenderEnv
from libero_mjx import training
from libero_mjx.bddl.parser import parse_task

RECORDED = np.load(DATA / f"tasks/libero_goal/{BOWL_ON_PLATE}.npz")
OURS = {"eef_pos": "eef_pos", "eef_quat": "eef_quat", "joint_pos": "arm_joint_pos"}


def recorded_start(env):
    poses = zip(RECORDED["fixture_pos"], RECORDED["fixture_quat"], strict=True)
    fixtures = dict(zip(RECORDED["fixture_names"].tolist(), poses, strict=True))
    return env.reset_from(RECORDED["init_state"], fixtures)


def errors_of(env):
    state, rows = recorded_start(env), []
    for step, action in enumerate(RECORDED["actions"]):
        state = env.step(state, action)
        rows.append([abs(state.obs[OURS[key]] - RECORDED[key][step]).max() for key in OURS])
    return np.max(rows, axis=0), state


def test_observations_are_upstreams_and_the_physics_does_not_change():
    delayed, end = errors_of(shared_env(delayed_obs=True))
    current, plain_end = errors_of(shared_env())
    assert (delayed < 2e-5).all() and (current > 2e-4).all()
    assert_same_bits(end.replace(obs=None), plain_end.replace(obs=None))


def test_a_state_that_has_taken_no_step_is_not_delayed():
    flat = RECORDED["states"][10]  # in motion
    delayed, current = (shared_env(delayed_obs=x).reset_from(flat).obs for x in (True, False))
    jax.tree.map(np.testing.assert_array_equal, delayed, current)


def test_each_scene_of_a_suite_is_rewound_as_mujoco_integrates():
    suite = lm.make_suite(["libero_goal/8", "libero_object/0"], delayed_obs=True, protocol="raw")
    rng = np.random.default_rng(0)
    for task_id, model in enumerate(suite.mj_models):
        state = suite.reset_to(0, task_id)
        qvel, qacc = rng.normal(0, [[1], [20]], (2, len(state.qvel))).astype("f4")
        state = state.replace(qvel=qvel, warm_start=qacc, just_reset=False)
        expected = np.array(state.qpos, float)
        for velocity in (qvel, qvel - 0.002 * qacc):
            mujoco.mj_integratePos(model, expected[: model.nq], velocity[: model.nv], -0.002)
        np.testing.assert_allclose(suite.simulator.rewinding.qpos(state, 2), expected, atol=1e-6)


@pytest.mark.parametrize("engine", ["fused", "cpu", pytest.param("mjx", marks=pytest.mark.slow)])
def test_a_falling_bowl_is_seen_where_it_was_and_what_rests_where_it_is(engine):
    env = shared_env(delayed_obs=True, engine=engine, protocol="raw")
    start = play(shared_env(), shared_env().reset_to(0), np.zeros((20, 7), np.float32))
    start = start.replace(qpos=start.qpos.at[11].add(0.1))
    data = mujoco.MjData(env.mj_model)
    data.qpos = start.qpos
    data.mocap_pos, data.mocap_quat = np.hsplit(start.fixture_poses, [3])
    mujoco.mj_step(env.mj_model, data, nstep=23)
    heights = env.step(start, np.zeros(7)).obs["object_pos"][:, 2]
    # With the last velocity alone, the bowl would be 4e-5 m higher.
    np.testing.assert_allclose(heights, [data.qpos[11], *start.qpos[18:37:7]], atol=5e-6)


@pytest.mark.parametrize("camera", ["agentview", "eye_in_hand"])
def test_pictures_are_as_old_as_the_poses(camera):
    delayed, plain = shared_env(delayed_obs=True), shared_env()
    state = play(delayed, delayed.reset_to(0), np.ones((5, 7), np.float32))
    earlier = state.replace(qpos=delayed.simulator.rewinding.qpos(state, 2))
    np.testing.assert_array_equal(delayed.render(state, camera), plain.render(earlier, camera))
    assert (delayed.render(state, camera) != plain.render(state, camera)).any()


def test_an_evaluation_shows_it_to_the_policy_and_records_it(tmp_path):
    seen, action = [], random_actions()

    def policy(obs):
        seen.append(obs["eef_pos"][0])
        return action[None]

    options = {"episodes": 1, "max_steps": 3, "videos": 0, "output": tmp_path}
    assert lm.evaluate(BOWL_ON_PLATE, policy, delayed_obs=True, **options).settings["delayed_obs"]
    env = shared_env(delayed_obs=True)
    np.testing.assert_array_equal(seen[2], play(env, env.reset_to(0), [action] * 2).obs["eef_pos"])
    with pytest.raises(lm.LiberoError, match="delayed_obs"):
        lm.evaluate(BOWL_ON_PLATE, policy, same_policy=True, **options)
    assert lm.evaluate(env, policy, episodes=1, max_steps=1).settings["delayed_obs"]


def test_scripts_get_it_from_a_variable(monkeypatch):
    path = benchmark.get_benchmark("libero_goal")().get_task_bddl_file_path(8)
    monkeypatch.setenv("LIBERO_MJX_DELAYED_OBS", "1")
    env = OffScreenRenderEnv(bddl_file_name=path, use_camera_obs=False)
    env.reset()
    env.set_init_state(RECORDED["init_state"])
    for action, expected in zip(RECORDED["actions"], RECORDED["eef_pos"], strict=True):
        np.testing.assert_allclose(env.step(action)[0]["robot0_eef_pos"], expected, atol=2e-5)
    monkeypatch.setenv("LIBERO_MJX_DELAYED_OBS", "yes")
    with pytest.raises(ValueError, match="must be 0 or 1"):
        OffScreenRenderEnv(bddl_file_name=path, use_camera_obs=False)


def test_a_scripts_pictures_and_goals_follow_the_true_state_where_upstreams_do(monkeypatch):
    path = benchmark.get_benchmark("libero_goal")().get_task_bddl_file_path(8)
    wrist, found = "robot0_eye_in_hand_image", []
    for delayed in "01":
        monkeypatch.setenv("LIBERO_MJX_DELAYED_OBS", delayed)
        env = OffScreenRenderEnv(bddl_file_name=path, camera_heights=64, camera_widths=64)
        env.reset()
        env.set_init_state(RECORDED["init_state"])
        stepped = [env.step(np.ones(7))[0] for _ in range(4)][-1][wrist]
        goal = env.robots[0].controller.goal_pos
        found.append((stepped, goal, env.regenerate_obs_from_state(env.get_sim_state())[wrist]))
    (stepped, goal, as_set), (delayed_stepped, delayed_goal, delayed_as_set) = found
    assert (stepped != delayed_stepped).any()
    np.testing.assert_array_equal(goal, delayed_goal)
    np.testing.assert_array_equal(as_set, delayed_as_set)


def test_stacked_demonstrations_are_delayed_too():
    env = shared_env(delayed_obs=True)
    demo = training.Demonstration(env.spec, RECORDED["actions"], RECORDED["states"], {}, {})
    states, _ = training.stack_demonstrations(env, [demo])
    np.testing.assert_allclose(states.obs["eef_pos"], RECORDED["eef_pos"], atol=2e-5)


def test_what_a_task_pins_is_not_rewound():
    pin = "(:targets bowl_1) (:reference plate_1) (:offsets_xy 0.1 0) (:pin_targets true)"
    text = TASK.replace("(:goal", f"(:perturbation_config (:object_placement {pin})) (:goal")
    env = lm.make(parse_task(text), delayed_obs=True, protocol="raw", num_starts=1)
    state = env.reset_to(0)
    obs = env.observe(state.replace(qvel=state.qvel + 1, just_reset=False)).obs
    moved = (obs["object_pos"] - state.obs["object_pos"])[:, 0]
    np.testing.assert_allclose(moved, [0, -0.004], atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [({"delayed_obs": "no"}, "True or False"), ({"delayed_obs": True, "control_freq": 30}, "=20")],
)
def test_what_cannot_be_matched_is_refused(settings, problem):
    with pytest.raises(lm.LiberoError, match=problem):
        lm.make(BOWL_ON_PLATE, **settings)
