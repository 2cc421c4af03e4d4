import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, assert_same_bits, pick, play, random_actions, shared_env

import libero_mjx as lm

TASKS = [BOWL_ON_PLATE, "libero_10/0", "libero_goal/7"]


@pytest.fixture(scope="module")
def suite():
    return lm.make_suite(TASKS, engine="fused")


def test_an_env_in_a_mixed_batch_equals_the_task_alone(suite):
    task_ids, actions = np.array([1, 0, 2, 1, 0]), random_actions(3, 5)
    state = jax.vmap(suite.reset_to)(np.arange(5), task_ids)
    for action in actions:
        state = jax.vmap(suite.step)(state, action)
    assert state.task_id.tolist() == task_ids.tolist()
    for slot in (3, 4):
        env, ours = shared_env(TASKS[task_ids[slot]]), pick(state, slot)
        alone = play(env, env.reset_to(slot), actions[:, slot])
        assert_same_bits(suite.flatten(ours, task_id=task_ids[slot]), env.flatten(alone))
        mask = ours.obs["object_mask"]
        np.testing.assert_array_equal(ours.obs["object_pos"][mask], alone.obs["object_pos"])
        assert not ours.obs["object_pos"][~mask].any()
        assert ours.goal.tolist() == [*alone.goal.tolist(), True][:2]


@pytest.mark.slow
def test_mjx_steps_an_uneven_mix_of_scenes(suite):
    on_mjx = lm.make_suite(TASKS, engine="mjx")
    state, actions = jax.vmap(suite.reset_to)(np.arange(3), np.array([1, 0, 1])), random_actions(3)
    ours, expected = (jax.vmap(s.step)(state, actions) for s in (on_mjx, suite))
    assert not ours.fault.any()
    np.testing.assert_allclose(ours.qpos, expected.qpos, atol=1e-4)


def test_reset_draws_every_task_or_the_one_given(suite):
    keys = jax.random.split(jax.random.key(0), 40)
    assert set(jax.vmap(suite.reset)(keys).task_id.tolist()) == {0, 1, 2}
    assert suite.reset(keys[0], 2).task_id == 2


def test_an_unknown_task_id_raises_or_faults(suite):
    with pytest.raises(IndexError, match="0 to 2"):
        suite.reset_to(0, 3)
    state = jax.vmap(suite.reset_to, (None, 0))(0, np.array([2, 3, -1]))
    assert state.fault.tolist() == [False, True, True]


def test_tasks_that_share_a_scene_share_one_model():
    suite = lm.make_suite("libero_goal", engine="fused", protocol="raw")
    assert (suite.num_tasks, len(suite.simulator.scenes.models)) == (10, 1)


def test_sampled_starts_are_sound_where_tasks_have_unequal_numbers_of_fixtures():
    suite = lm.make_suite(["libero_object/0", "libero_goal/8"], protocol="raw")
    state = jax.vmap(suite.sample_start, (None, 0))(jax.random.key(0), np.arange(2))
    assert not state.fixture_poses[0].any() and state.fixture_poses[1].any()
    assert not jax.vmap(suite.step)(state, np.zeros((2, 7))).fault.any()
