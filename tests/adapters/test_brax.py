import functools

import jax
import numpy as np
import pytest
from helpers import shared_env

pytest.importorskip("brax", reason="The extra brax is not installed")

from libero_mjx.adapters.brax import BraxEnv, wrap_for_training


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
