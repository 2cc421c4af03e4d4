import subprocess
import sys

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from helpers import BOWL_ON_PLATE, episode_of, random_actions

import libero_mjx as lm
import libero_mjx.adapters.gym

pytestmark = pytest.mark.slow  # these compile many programs

ID = f"libero_mjx/{BOWL_ON_PLATE}-v0"
STILL = np.zeros((2, 7), np.float32)


def make_envs(**keywords):
    return gymnasium.make_vec(ID, 2, engine="fused", **keywords)


def test_every_task_and_suite_has_an_id():
    specs = [spec for spec in gymnasium.registry.values() if spec.namespace == "libero_mjx"]
    assert len(specs) == 2 * 130 + 6 + 1  # the last takes any task
    assert gymnasium.spec("libero_mjx/libero_goal-8-v0").kwargs == {"task": BOWL_ON_PLATE}


@pytest.mark.filterwarnings("error", "ignore:.*infinity")
def test_the_env_passes_check_env():
    check_env(gymnasium.make(ID, engine="fused").unwrapped, skip_render_check=True)


@pytest.mark.filterwarnings("error", "ignore:.*infinity")
def test_the_env_passes_check_env_with_cameras():
    keywords = {"cameras": True, "image_size": (24, 32), "render_mode": "rgb_array"}
    env = gymnasium.make(ID, engine="fused", **keywords).unwrapped
    check_env(env)
    obs, _ = env.reset(options={"init_id": 3})
    ours = lm.make(BOWL_ON_PLATE, engine="fused")
    np.testing.assert_array_equal(env.render(), ours.render(ours.reset_to(3), size=(24, 32)))
    np.testing.assert_array_equal(env.render(), obs["agentview_rgb"])


def test_a_success_terminates_and_is_rewarded_once():
    env = gymnasium.make(ID, engine="fused")
    env.reset(options={"init_id": 0})
    results = [env.step(action)[1:] for action in episode_of(BOWL_ON_PLATE).actions[5:]]
    results.append(env.step(STILL[0])[1:])
    assert sum(reward for reward, *_ in results) == 1
    assert results[-1] == (0, True, False, {"is_success": True, "fault": False, "init_id": 0})


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_batch_does_what_gymnasiums_own_vector_env_does(mode):
    ours = make_envs(autoreset_mode=mode, max_episode_steps=3)
    theirs = gymnasium.vector.SyncVectorEnv(
        [lambda: gymnasium.make(ID, engine="fused", max_episode_steps=3)] * 2, autoreset_mode=mode
    )

    def check(call):
        (*mine, info), (*expected, their_info) = call(ours), call(theirs)
        np.testing.assert_equal(mine, expected)
        assert mine[0] in ours.observation_space
        assert info.keys() == their_info.keys()
        if (ended := info.get("_final_obs")) is not None:
            np.testing.assert_equal(list(info["final_obs"]), list(their_info["final_obs"]))
            np.testing.assert_equal(ended, their_info["_final_info"])
            last_starts = (each["final_info"]["init_id"][ended] for each in (info, their_info))
            np.testing.assert_equal(*last_starts)
        return mine

    def reset(mask):
        check(lambda envs: envs.reset(options={"reset_mask": np.array(mask)}))

    check(lambda envs: envs.reset(seed=4))
    endings = 0
    for step, actions in enumerate(random_actions(9, 2)):
        truncated = check(lambda envs, actions=actions: envs.step(actions))[3]
        endings += truncated.sum()
        if step == 0:
            reset([False, True])  # from here on they end at different steps
        if mode is AutoresetMode.DISABLED and truncated.any():
            reset(truncated)
    assert endings >= 4


def test_an_envs_starts_do_not_depend_on_when_others_finish():
    def starts_of_the_second(interruptions):
        envs = make_envs(autoreset_mode="SameStep", max_episode_steps=2)
        envs.reset(seed=0)
        starts = []
        for step in range(8):
            if step in interruptions:
                envs.reset(options={"reset_mask": np.array([True, False])})
            starts.append(envs.step(STILL)[4]["init_id"][1])
        return starts

    assert len(set(alone := starts_of_the_second(()))) > 2
    assert starts_of_the_second((1, 2, 5)) == alone


def test_nothing_of_an_episode_reaches_the_next():
    envs = make_envs()

    def hold_from_start():
        envs.reset(options={"init_id": [7, 8]})
        return [envs.step(STILL)[0] for _ in range(3)]

    first = hold_from_start()
    envs.step(np.ones((2, 7)))
    np.testing.assert_equal(hold_from_start(), first)


def test_jax_arrays_go_in_and_out():
    envs = make_envs(arrays="jax", autoreset_mode="SameStep", max_episode_steps=1)
    envs.reset(seed=0)
    *results, info = envs.step(jax.numpy.asarray(STILL))
    assert all(isinstance(x, jax.Array) for x in jax.tree.leaves([results, info["final_obs"]]))


def test_arrays_reach_torch_through_dlpack():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    envs, plain = make_envs(arrays="torch"), make_envs()
    for each in (envs, plain):
        each.reset(seed=0)
    obs, reward, terminated, *_ = envs.step(torch.ones(2, 7, requires_grad=True))
    assert (reward.dtype, terminated.dtype) == (torch.float32, torch.bool)
    expected = plain.step(np.ones((2, 7)))[0]["eef_pos"]
    np.testing.assert_array_equal(obs["eef_pos"].numpy(), expected)
    obs["eef_pos"].zero_()
    obs, _ = envs.reset(options={"reset_mask": torch.tensor([True, False])})
    np.testing.assert_array_equal(obs["eef_pos"][1].numpy(), expected[1])


def test_a_batch_mixes_tasks_and_redraws_only_what_moved():
    tasks = [BOWL_ON_PLATE, "libero_object/0"]
    envs = make_envs(task=tasks, cameras="eye_in_hand", image_size=16)
    first, _ = envs.reset(options={"init_id": 1})
    assert first in envs.observation_space
    assert first["object_mask"].sum(1).tolist() == [4, 7]
    assert envs.instructions[0] == "put the bowl on the plate"
    moved = envs.step(np.ones((2, 7)))[0]["eye_in_hand_rgb"]
    obs, _ = envs.reset(options={"init_id": 1, "reset_mask": np.array([False, True])})
    assert (moved != first["eye_in_hand_rgb"]).any((1, 2, 3)).all()
    np.testing.assert_array_equal(obs["eye_in_hand_rgb"], [moved[0], first["eye_in_hand_rgb"][1]])


def test_bad_input_is_refused_and_leaves_the_batch_as_it_was():
    envs, twin = make_envs(), make_envs()
    with pytest.raises(lm.LiberoError, match="Reset every env first"):
        envs.step(STILL)
    for each in (envs, twin):
        each.reset(seed=1)
    for bad, message in [
        (lambda: envs.step(STILL[0]), r"\(2, 7\)"),
        (lambda: envs.step(STILL + np.nan), "NaN"),
        (lambda: envs.reset(seed=[1]), "one number or 2"),
        (lambda: envs.reset(seed=9, options={"init_id": [None, 50]}), "no start 50"),
        (lambda: envs.reset(options={"reset_mask": [0, 1]}), "booleans"),
        (lambda: envs.reset(options={"mask": [True, True]}), "reset_mask"),
        (lambda: make_envs(autoreset_mode="next"), "NextStep"),
        (lambda: make_envs(arrays="pytorch"), "'torch'"),
        (lambda: make_envs(camera=["agentview"]), "cameras"),
    ]:
        with pytest.raises(lm.LiberoError, match=message):
            bad()
    np.testing.assert_equal(envs.step(STILL), twin.step(STILL))
    np.testing.assert_equal(envs.reset(), twin.reset())


def test_a_missing_gymnasium_names_its_extra():
    source = "import sys; sys.modules['gymnasium'] = None; import libero_mjx.adapters.gym"
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert "extra `gym`" in done.stderr
