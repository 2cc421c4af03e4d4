import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same_bits, pick, play, random_actions, shared_env
from scipy.spatial.transform import Rotation

import libero_mjx as lm
from libero_mjx import training

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def solved():
    env = shared_env()
    dense = training.reward_function(env, "dense")
    return training.rollout(env, lm.expert(env), env.reset_to(0), KEY, 130, record=dense)


def test_a_latched_rollout_stops_at_its_first_success(solved):
    first = int(solved.success.argmax())
    assert solved.success[first:].all() and solved.state.steps == first + 1 < 130


def test_the_dense_reward_rises_to_one_at_success(solved):
    rewards = solved.recorded[: solved.state.steps]
    assert 0 < rewards[0] < rewards[len(rewards) // 2] < rewards[-2] < rewards[-1] == 1


def test_a_chunk_goes_on_after_success_unless_it_is_latched(solved):
    env = shared_env()
    latched = training.step_chunk(env, env.reset_to(0), solved.actions)
    assert_same_bits(latched.qpos, solved.state.qpos)
    assert training.step_chunk(env, latched, solved.actions[:2], latch=False).steps > latched.steps


def test_a_policy_is_asked_once_for_each_chunk():
    env, chunks = shared_env(), random_actions(3, 2)
    policy = lm.Policy(
        lambda params, asked, state, key: (asked + 1, params[asked]),
        lambda params, state, key: 0,
        params=jnp.asarray(chunks),
    )
    result, actions = training.rollout(env, policy, env.reset_to(0), KEY, 5), np.vstack(chunks)[:5]
    assert_same_bits(result.actions, actions)
    assert_same_bits(result.state.qpos, play(env, env.reset_to(0), actions).qpos)


def test_the_share_of_atoms_leaves_out_a_suites_padding():
    suite = lm.make_suite(["libero_10/2", "libero_goal/8"], engine="fused")
    reward, state = training.reward_function(suite, "atoms"), suite.reset_to(0, 0)
    one_met = dataclasses.replace(state, goal=jnp.array([False, True]))
    assert [reward(state), reward(one_met), reward(suite.reset_to(0, 1))] == [0, 0.5, 0]


def test_a_flat_observation_of_a_batch_is_that_of_each_env():
    states = jax.vmap(shared_env().reset_to)(np.arange(3))
    flat = training.flat_observation(states)
    assert_same_bits(flat[2], training.flat_observation(pick(states, 2)))
    assert flat.ndim == 2 and (flat[0] != flat[1]).any()


def test_an_absolute_action_takes_the_hand_to_that_pose():
    env, target = shared_env(), np.array([-0.1, 0.1, 1.15])
    state, turn = env.reset_to(0), Rotation.from_euler("xz", [np.pi, 1.9])
    before = Rotation.from_quat(state.obs["eef_quat"])
    for _ in range(40):
        state = env.step(state, np.r_[target, turn.as_rotvec(), 0], absolute=True)
    np.testing.assert_allclose(state.obs["eef_pos"], target, atol=2e-3)
    turned = Rotation.from_quat(state.obs["eef_quat"]) * before.inv()
    assert turned.as_rotvec()[2] == pytest.approx(1.9 - np.pi / 2, abs=0.06)


def test_a_policy_acts_on_what_it_makes_of_its_tasks():
    def for_tasks(params, tasks):
        return jnp.array([params * len(task.instruction) for task in tasks])

    def act(lengths, memory, state, key):
        return None, jnp.full(7, lengths[state.task_id])

    env, policy = shared_env(), lm.Policy(act, params=0.01, for_tasks=for_tasks)
    actions = training.rollout(env, policy, env.reset_to(0), KEY, 1).actions
    np.testing.assert_allclose(actions, 0.01 * len("put the bowl on the plate"))
