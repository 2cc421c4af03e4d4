import copy
import multiprocessing
import pickle
import shutil
import threading
from collections import OrderedDict

import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, TASK, episode_of, random_actions, shared_env
from scipy.spatial.transform import Rotation

import libero_mjx as lm
from libero.libero import benchmark
from libero.libero.envs import (
    DummyVectorEnv,
    OffScreenRenderEnv,
    SegmentationRenderEnv,
    SubprocVectorEnv,
    venv,
)
from libero.libero.envs._observation import LazyObservation, Pending
from libero_mjx.adapters.upstream.pictures import RawCameras
from libero_mjx.starts.stored import load_corrections, task_folder

SUITE = benchmark.get_benchmark("libero_goal")()
INDEX = SUITE.get_task_names().index(BOWL_ON_PLATE)
TURN_AND_CLOSE = [0.2, 0, 0, 0.5, 0.5, 0.5, 1]
HOLD = [0.0] * 7


def make_env(**keywords):
    keywords = {"use_camera_obs": False, **keywords}
    return OffScreenRenderEnv(bddl_file_name=SUITE.get_task_bddl_file_path(INDEX), **keywords)


@pytest.fixture(scope="module", autouse=True)
def _programs_stay_compiled():
    yield make_env()


@pytest.fixture(scope="module")
def starts():
    return SUITE.get_task_init_states(INDEX)


def after(env, actions):
    for action in actions:
        env.step(action)
    return env.get_sim_state()


def test_observations_have_upstreams_keys_shapes_and_types():
    obs = make_env().reset()
    robot = {"joint_pos": 7, "joint_pos_cos": 7, "joint_pos_sin": 7, "joint_vel": 7}
    robot |= {"eef_pos": 3, "eef_quat": 4, "gripper_qpos": 2, "gripper_qvel": 2}
    expected = [(f"robot0_{key}", (width,), "float64") for key, width in robot.items()]
    for name in ("akita_black_bowl_1", "cream_cheese_1", "wine_bottle_1", "plate_1"):
        expected += [(f"{name}_pos", (3,), "float64"), (f"{name}_quat", (4,), "float64")]
        expected += [(f"{name}_to_robot0_eef_pos", (3,), "float64")]
        expected += [(f"{name}_to_robot0_eef_quat", (4,), "float32")]
    expected += [("robot0_proprio-state", (39,), "float64"), ("object-state", (56,), "float64")]
    assert [(key, x.shape, x.dtype.name) for key, x in obs.items()] == expected
    assert "object-state" not in make_env(use_object_obs=False).reset()


def test_relative_poses_and_the_controllers_pose_agree_with_sim_data(starts):
    env = make_env()
    env.set_init_state(starts[3])
    after(env, [TURN_AND_CLOSE] * 4)
    obs, data = env.step(HOLD)[0], env.sim.data
    hand = data.get_body_xmat("robot0_right_hand")
    offset = data.get_body_xpos("plate_1_main") - data.get_site_xpos("gripper0_grip_site")
    np.testing.assert_allclose(obs["plate_1_to_robot0_eef_pos"], hand.T @ offset, atol=1e-5)
    relative = Rotation.from_quat(obs["plate_1_to_robot0_eef_quat"]).as_matrix()
    np.testing.assert_allclose(relative, hand.T @ data.get_body_xmat("plate_1_main"), atol=1e-5)
    grip = data.get_site_xmat("gripper0_grip_site")
    np.testing.assert_allclose(env.robots[0].controller.ee_ori_mat, grip, atol=1e-5)
    touching = {env.sim.model.geom_id2name(c.geom1) for c in data.contact[: data.ncon]}
    assert "table_collision" in touching
    assert data.time == pytest.approx(0.25)


def test_a_recorded_success_is_done_and_rewarded(starts):
    episode, env = episode_of(BOWL_ON_PLATE), make_env(reward_scale=2.0)
    env.set_init_state(episode.init_state)
    results = [env.step(action)[1:] for action in episode.actions]
    assert results[0] == (0.0, False, {})
    assert (2.0, True, {}) in results
    assert env.check_success() is results[-1][1]


@pytest.mark.parametrize("is_reset", [True, False])
def test_no_gripper_or_orientation_goal_leaks_into_the_next_episode(starts, is_reset):
    used, fresh = make_env(), make_env()
    used.set_init_state(starts[0])
    after(used, [TURN_AND_CLOSE] * 10)
    if is_reset:
        used.reset()
    for env in (used, fresh):
        env.set_init_state(starts[1])
    # Zeros renew neither goal, so they would show an old one.
    np.testing.assert_array_equal(after(used, [HOLD] * 5), after(fresh, [HOLD] * 5))


def test_a_snapshot_begins_an_episode_at_rest_whatever_came_before(starts):
    env = make_env()
    env.set_init_state(starts[0])
    snapshot = after(env, [[1, 1, 0, 0, 0, 0.3, -1]] * 10 + [[0] * 6 + [-1]] * 10)
    ends = []
    for detour in (TURN_AND_CLOSE, [0, 0, 0, -1, 0, 0, -1]):
        after(env, [detour] * 5)
        env.set_init_state(snapshot)
        ends.append(after(env, [HOLD] * 5))
    np.testing.assert_array_equal(*ends)
    np.testing.assert_allclose(ends[0][1:10], snapshot[1:10], atol=5e-3)


def test_regenerating_a_state_keeps_the_gripper_closed(starts):
    env = make_env()
    env.set_init_state(starts[0])
    snapshot = after(env, [[0] * 6 + [1]] * 20)
    obs = env.regenerate_obs_from_state(snapshot)
    np.testing.assert_array_equal(obs["robot0_joint_pos"], snapshot[1:8])
    assert after(env, [HOLD] * 5)[8] < 0.002


def test_fixtures_do_not_move_between_resets_under_one_seed(starts):
    env = make_env()

    def scene(seed, start=None):
        if seed is not None:
            env.seed(seed)
        env.reset()
        if start is not None:
            env.set_init_state(start)
        return np.append(env.sim.model.body_pos, env.get_sim_state())

    first = scene(7)
    assert (scene(None) != first).any()
    np.testing.assert_array_equal(scene(7), first)
    # An official start brings its own, whatever was drawn before.
    official = scene(7, starts[4])
    np.testing.assert_array_equal(scene(None, starts[4]), official)
    np.testing.assert_array_equal(scene(8, starts[4].astype(np.float32)), official)


def test_an_env_without_a_seed_follows_numpys():
    def first_state():
        np.random.seed(3)
        return make_env().reset()["object-state"]

    np.testing.assert_array_equal(first_state(), first_state())


@pytest.mark.slow
def test_an_official_start_is_recognised_and_corrected(tmp_path):
    suite, can = benchmark.get_benchmark("libero_10")(), "tomato_sauce_1"
    spec, starts = lm.get_task_spec("libero_10/7"), suite.get_task_init_states(7)
    init_id, pose = next(iter(load_corrections(task_folder(spec))[can].items()))
    elsewhere = shutil.copy(suite.get_task_bddl_file_path(7), tmp_path)
    env = OffScreenRenderEnv(bddl_file_name=elsewhere, use_camera_obs=False)
    corrected = env.set_init_state(starts[init_id])[f"{can}_pos"]
    np.testing.assert_allclose(corrected, pose[:3], atol=1e-6)

    ours = lm.make(spec, engine="fused", protocol="openpi")
    settled = after(env, [[0] * 6 + [-1]] * 10)
    np.testing.assert_allclose(settled, ours.flatten(ours.reset_to(init_id)), atol=1e-6)

    starts[init_id, 1] += 1e-3
    assert abs(env.set_init_state(starts[init_id])[f"{can}_pos"] - corrected).max() > 1e-3


@pytest.mark.slow
def test_use_delta_false_takes_absolute_poses_until_the_next_reset(starts):
    env = make_env()
    env.set_init_state(starts[0])
    controller = env.robots[0].controller
    controller.use_delta = False
    target = controller.ee_pos + np.array([0.05, 0.1, -0.05])
    after(env, [[*target, 2.2, 2.2, 0, -1]] * 30)
    np.testing.assert_allclose(controller.ee_pos, target, atol=3e-3)
    env.reset()
    assert env.robots[0].controller.use_delta


def test_a_joint_can_be_set_through_sim_data(starts):
    env = make_env()
    env.set_init_state(starts[0])
    env.sim.data.set_joint_qpos("wooden_cabinet_1_top_level", -0.1)
    env.sim.data.set_joint_qpos("plate_1_joint0", [0.1, 0.2, 1, 1, 0, 0, 0])
    assert env.sim.data.get_joint_qpos("wooden_cabinet_1_top_level") == pytest.approx(-0.1)
    np.testing.assert_allclose(env.env._get_observations()["plate_1_pos"], [0.1, 0.2, 1])


def test_bad_input_is_refused_and_leaves_the_episode_as_it_was(starts):
    env = make_env(horizon=2)
    env.set_init_state(starts[0])
    before = after(env, [HOLD])
    for bad, message in [
        (lambda: env.step([0] * 6), r"shape \(7,\)"),
        (lambda: env.step([np.nan] * 7), "NaN"),
        (lambda: env.set_init_state(starts), "has shape"),
        (lambda: env.set_state(starts[0] * np.inf), "NaN"),
        (lambda: env.sim.data.get_body_xpos("plate_main"), "plate_1_main"),
        (lambda: env.sim.data.set_joint_qpos("plate_1_joint0", [0, 0]), "7 numbers"),
        (lambda: make_env(use_camera_obs=True, camera_names="wrist"), "Unknown camera"),
        (lambda: make_env(use_camera_obs=True, camera_heights=[1, 2, 3]), "one entry for each"),
        (lambda: OffScreenRenderEnv(bddl_file_name="none.bddl"), "no task file"),
    ]:
        with pytest.raises(lm.LiberoError, match=message), np.errstate(invalid="ignore"):
            bad()
    np.testing.assert_array_equal(env.get_sim_state(), before)
    with pytest.raises(ValueError, match="horizon"):
        after(env, [HOLD] * 2)
    env.close()
    with pytest.raises(lm.LiberoError, match="closed"):
        env.reset()


def test_objects_geoms_have_upstreams_names(starts):
    env = make_env()
    env.set_init_state(starts[0])
    after(env, [HOLD] * 10)
    model = env.sim.model
    touching = {model.geom_id2name(g) for c in env.sim.data.contact for g in (c.geom1, c.geom2)}
    assert {"table_collision", "cream_cheese_1_g1"} <= touching and None not in touching


def test_a_simulation_that_blows_up_warns_and_stands_still(starts):
    env, start = make_env(), starts[0].copy()
    start[-10:] = 1e20
    env.set_init_state(start)
    with pytest.warns(RuntimeWarning, match="stands still"):
        assert env.step(HOLD)[2] is False


@pytest.mark.parametrize(
    "use",
    [
        lambda env: make_env(gripper_types="RethinkGripper"),
        lambda env: make_env(use_camera_obs=True, camera_segmentations="part"),
        lambda env: env.env.placement_initializer,
        lambda env: setattr(env.sim.model.opt, "timestep", 1),
        lambda env: env.sim.data.cfrc_ext,
        lambda env: env.sim.step(),
        lambda env: setattr(env.sim.data, "ctrl", 0),
        lambda env: setattr(env.robots[0].controller, "kp", 300),
        lambda env: DummyVectorEnv([make_env] * 2, wait_num=1),
    ],
)
def test_what_is_not_covered_says_so(use):
    with pytest.raises(lm.LiberoError, match="not covered"):
        use(make_env())


def test_a_vector_env_is_one_batch_that_matches_single_envs(starts, monkeypatch):
    envs, actions = SubprocVectorEnv([make_env] * 3), random_actions(4, 3)
    task, sizes = make_env().env._simulation.task.remote, []
    step = task.step
    monkeypatch.setattr(task, "step", lambda *x: sizes.append(len(x[0])) or step(*x))
    envs.seed(0)
    assert envs.reset().shape == envs.set_init_state(starts[:3]).shape == (3,)
    for action in actions[:3]:
        obs, reward, done, info = envs.step(action)
    assert (reward.dtype, done.dtype, obs[2]["object-state"].shape) == (float, bool, (56,))
    assert list(envs.step(actions[3, [2, 0]], id=[2, 0])[3]) == [{"env_id": 2}, {"env_id": 0}]
    assert sizes == [3, 3, 3, 2]
    assert envs.check_success() == [False] * len(info)
    for index, state in enumerate(envs.get_sim_state()):
        env = make_env()
        env.set_init_state(starts[index])
        np.testing.assert_array_equal(after(env, actions[: 3 if index == 1 else 4, index]), state)


def test_an_envs_starts_do_not_depend_on_the_resets_of_others():
    def second_start(resets_of_the_other):
        envs = DummyVectorEnv([make_env] * 2)
        envs.seed(5)
        envs.reset()
        for _ in range(resets_of_the_other):
            envs.reset(id=0)
        return envs.reset(id=1)[0]["object-state"]

    np.testing.assert_array_equal(second_start(0), second_start(3))


def test_a_vector_env_calls_the_step_of_a_wrapper():
    class Doubling:
        def __init__(self):
            self.env = make_env()

        def step(self, action):
            obs, _, done, info = self.env.step(action)
            return obs, 2.0, done, info

    assert DummyVectorEnv([Doubling] * 2).step([HOLD] * 2)[1].tolist() == [2.0, 2.0]


def test_a_vector_env_holds_envs_in_gymnasiums_style():
    class Counter:
        action_space = "one number"

        def reset(self, options=None):
            return {"count": options}, {"is_new": True}

    envs = SubprocVectorEnv([Counter] * 2)
    obs, infos = envs.reset(options=3)
    assert (obs.tolist(), infos) == ([{"count": 3}] * 2, [{"is_new": True}] * 2)
    assert envs.action_space == ["one number"] * 2


def test_a_short_list_seeds_the_first_envs():
    envs, alone = DummyVectorEnv([make_env] * 2), make_env()
    envs.seed([5])
    alone.seed(5)
    np.testing.assert_array_equal(envs.reset()[0]["object-state"], alone.reset()["object-state"])


def test_a_vector_env_speaks_to_workers_that_a_library_starts_itself(starts):
    """As RLinf's do, but in threads."""

    def serve(pipe, env):
        while (message := pipe.recv())[0] != "close":
            command, data = message
            pipe.send(env.reset(**data) if command == "reset" else getattr(env, command)(data))
        pipe.send(None)

    class Worker(venv.SubprocEnvWorker):
        def __init__(self, env_fn):
            self.parent_remote, other = multiprocessing.Pipe()
            self.process = threading.Thread(target=serve, args=(other, env_fn()), daemon=True)
            self.process.start()
            venv.EnvWorker.__init__(self, env_fn)

    class Own(SubprocVectorEnv):
        def __init__(self, env_fns):
            venv.BaseVectorEnv.__init__(self, env_fns, Worker)

    ends = []
    for envs in (Own([make_env] * 2), DummyVectorEnv([make_env] * 2)):
        envs.seed(0)
        envs.reset()
        envs.set_init_state(init_state=starts[:1], id=[1])
        ends.append([obs["object-state"] for obs in envs.step([TURN_AND_CLOSE] * 2)[0]])
        envs.close()
    np.testing.assert_array_equal(*ends)


def test_a_vector_env_refuses_bad_input_before_it_steps_any_env():
    envs = DummyVectorEnv([make_env] * 2)
    before = envs.get_sim_state()
    for actions, ids, message in [
        ([HOLD], None, "2 envs need as many actions, not 1"),
        ([HOLD, [np.nan] * 7], None, "An action holds NaN"),
        ([HOLD], 2, "run from 0 to 1, not 2"),
    ]:
        with pytest.raises(lm.LiberoError, match=message):
            envs.step(actions, ids)
    np.testing.assert_array_equal(envs.get_sim_state(), before)


@pytest.mark.slow
def test_a_task_file_of_ones_own_runs_beside_a_stock_task(tmp_path):
    (file := tmp_path / "mine.bddl").write_text(TASK)
    envs = DummyVectorEnv(
        [make_env, lambda: OffScreenRenderEnv(bddl_file_name=file, use_camera_obs=False)]
    )
    envs.reset()
    envs.set_init_state(envs.get_sim_state())
    assert [len(obs["object-state"]) for obs in envs.step([HOLD] * 2)[0]] == [56, 28]


@pytest.mark.slow
def test_pictures_are_upstreams_way_up_with_its_depths_and_labels(starts):
    file = SUITE.get_task_bddl_file_path(INDEX)
    env = SegmentationRenderEnv(
        bddl_file_name=file, camera_heights=48, camera_widths=64, camera_depths=True
    )
    obs = env.set_init_state(starts[0])
    after(env, [[1, 1, 1, 0, 0, 0, 0]] * 5)  # a picture that is read late is still of its moment
    ours = lm.make(BOWL_ON_PLATE, engine="fused", protocol="raw")
    state = ours.reset_to(0)
    np.testing.assert_array_equal(obs["agentview_image"], ours.render(state, size=(48, 64))[::-1])

    model = env.sim.model
    near, far = model.stat.extent * np.array([model.vis.map.znear, model.vis.map.zfar])
    metres = near / (1 - obs["agentview_depth"][::-1, :, 0] * (1 - near / far))
    np.testing.assert_allclose(metres, ours.render(state, size=(48, 64), output="depth"), rtol=1e-3)

    labels = obs["agentview_segmentation_instance"]
    names = np.array(ours.instance_names)[ours.render(state, size=(48, 64), output="segmentation")]
    masks = env.get_segmentation_instances(labels)
    for name in ("robot", "plate_1", "flat_stove_1"):
        np.testing.assert_array_equal(masks[name][::-1, :, 0] > 0, names == name)
    marks = env.get_segmentation_of_interest(labels)[::-1, :, 0]
    np.testing.assert_array_equal(marks == 1, np.isin(names, env.obj_of_interest))


@pytest.mark.parametrize(
    "read",
    [
        *(dict, OrderedDict, copy.copy, copy.deepcopy, LazyObservation.copy),
        lambda obs: {**obs},
        lambda obs: {} | obs,
        lambda obs: obs | {},
        lambda obs: dict(obs.items()),
        lambda obs: dict(zip(obs, obs.values(), strict=True)),
        lambda obs: {"image": obs.get("image")},
        lambda obs: {"image": obs.pop("image")},
        lambda obs: {"image": obs.setdefault("image")},
        lambda obs: dict([obs.popitem()]),
        lambda obs: pickle.loads(pickle.dumps(obs)),
        lambda obs: jax.tree.map(int, obs),
    ],
)
def test_a_picture_is_drawn_once_however_it_is_read(read):
    drawn = []
    obs = LazyObservation(image=Pending(lambda: drawn.append(1) or 5))
    assert not drawn
    assert dict.get(read(obs), "image") == obs.get("image", 5) == 5
    assert drawn == [1]


@pytest.mark.slow
def test_labels_do_not_depend_on_what_an_earlier_picture_left_out_of_view(opengl):
    env = shared_env("libero_object/0", renderer="opengl")
    cameras = RawCameras(env.simulator.scenes, "opengl", 1)
    cameras.raw(env.reset_to(0), "eye_in_hand", (8, 8), "rgb")
    labels = cameras.raw(env.reset_to(0), "agentview", (64, 64), "instance")
    plain = np.asarray(env.render(env.reset_to(0), size=64, output="segmentation"))[::-1]
    for label, name in enumerate(env.object_names, start=1):
        np.testing.assert_array_equal(labels == label, plain == env.instance_names.index(name))
