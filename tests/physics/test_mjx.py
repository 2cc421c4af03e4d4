import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, episode_of, play, shared_env

from libero_mjx._jax.groups import by_scene, shares_of

IDLE = np.zeros(7, np.float32)


def passes_of(scene, shares, **options):
    """Each pass writes the number of its first env."""

    def mark(_, envs):
        return jnp.full_like(envs, envs[0])

    envs = jnp.arange(len(scene))
    marks = by_scene([mark] * len(shares), shares, jnp.array(scene), envs, envs * 0 - 1, **options)
    assert (scene[marks] == scene).all() and marks.min() >= 0
    return len(set(marks.tolist()))


def test_a_scene_takes_one_pass_when_tasks_are_drawn_at_random():
    scene_of_task = np.array([0, 0, 1, 2])
    scene = np.random.default_rng(0).choice(scene_of_task, 4096)
    assert np.bincount(scene).max() > 2048 or np.bincount(scene)[1:].max() > 1024
    assert passes_of(scene, shares_of(scene_of_task)) == 3


def test_a_batch_of_one_scene_takes_more_passes_unless_that_is_expected():
    scene = np.ones(1000, int)
    assert passes_of(scene, [0.75, 0.25]) == 4
    assert passes_of(scene, [1, 1]) == 1
    assert passes_of(0 * scene, [1], largest_group=300) == 4


@pytest.fixture(scope="module")
def asleep():
    """With the bowl on the cabinet, which is a fixture."""
    env = shared_env("libero_spatial/9", engine="mjx")
    return env, play(env, env.settle(env.reset_to(0)), [IDLE] * 20)


@pytest.mark.slow
def test_what_rests_on_a_fixture_sleeps_and_stays(asleep):
    env, state = asleep
    assert state.sleep[1:].all() and not state.sleep[0]
    later = play(env, state, [IDLE] * 10)
    assert later.sleep[1:].all()
    np.testing.assert_allclose(later.obs["object_pos"], state.obs["object_pos"], atol=1e-6)


@pytest.mark.slow
def test_a_sleeping_bowl_falls_when_its_cabinet_is_moved(asleep):
    env, state = asleep
    moved = state.replace(fixture_poses=state.fixture_poses.at[:, 0].add(2))
    assert env.step(moved, IDLE).obs["object_pos"][0, 2] < state.obs["object_pos"][0, 2] - 0.01


@pytest.mark.slow
def test_the_hand_wakes_what_it_grasps_and_sleep_changes_little():
    episode = episode_of(BOWL_ON_PLATE)
    with_sleep, without = (
        play(env, env.reset_from(episode.init_state, episode.fixture_poses), episode.actions)
        for env in (shared_env(engine="mjx"), shared_env(engine="mjx", sleep=False))
    )
    assert with_sleep.success and with_sleep.sleep.any() and not without.sleep.any()
    objects = jax.device_get([state.obs["object_pos"] for state in (with_sleep, without)])
    np.testing.assert_allclose(*objects, atol=2e-3)
