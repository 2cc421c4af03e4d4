import functools

import jax
import numpy as np
import pytest
from helpers import shared_env, with_goal

pytest.importorskip("brax", reason="The extra brax is not installed")

from brax.envs.wrappers import training

import libero_mjx as lm
from libero_mjx.adapters.brax import BraxEnv, wrap_for_training
from libero_mjx.bddl.parser import parse_task


def test_each_episode_gets_a_new_start_and_a_clean_controller():
    env = wrap_for_training(BraxEnv(shared_env()), episode_length=2)
    state, step = env.reset(jax.random.split(jax.random.key(0), 2)), jax.jit(env.step)
    starts = []
    for count in range(1, 9):
        state = step(state, np.ones((2, 7), np.float32))
        ours, is_end = state.pipeline_state, count % 2 == 0
        assert state.done.all() == state.info["truncation"].all() == is_end
        assert ours.gripper_command.any() != is_end
        starts += ours.init_id.tolist() * is_end
    assert len(set(starts)) > 4


@pytest.mark.slow
def test_braxs_own_ppo_trains():
    from brax.training.agents.ppo import networks, train

    rewards = []
    train.train(
        BraxEnv(shared_env("libero_90/0"), reward="dense"),
        num_timesteps=15_000,
        num_envs=32,
        num_eval_envs=8,
        num_evals=2,
        episode_length=40,
        unroll_length=20,
        batch_size=8,
        num_minibatches=4,
        num_updates_per_batch=8,
        learning_rate=1e-3,
        normalize_observations=True,
        network_factory=functools.partial(networks.make_ppo_networks, init_noise_std=0.5),
        wrap_env_fn=wrap_for_training,
        progress_fn=lambda steps, metrics: rewards.append(metrics["eval/episode_reward"]),
    )
    assert rewards[-1] > 1.1 * rewards[0] > 0


@pytest.mark.parametrize("action_repeat", [1, 2])
def test_an_episode_succeeds_once_however_long_its_goal_holds(action_repeat):
    always = lm.make(parse_task(with_goal("(Not (Up bowl_1))")), protocol="raw", num_starts=2)
    env = BraxEnv(always, end_on_success=False)
    env = training.EvalWrapper(wrap_for_training(env, 4, action_repeat))
    state, step = env.reset(jax.random.split(jax.random.PRNGKey(0), 2)), jax.jit(env.step)
    successes = []
    for _ in range(8 // action_repeat):
        state = step(state, np.zeros((2, 7), np.float32))
        successes.append(state.metrics["success"])
    assert np.sum(successes, 0).tolist() == [2, 2]
    assert state.info["eval_metrics"].episode_metrics["success"].tolist() == [1, 1]
    assert state.info["episode_metrics"]["success"].tolist() == [1, 1]
