import functools

import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, shared_env, with_goal

pytest.importorskip("brax", reason="The extra brax is not installed")

from brax.envs.wrappers import training

import libero_mjx as lm
from libero_mjx.adapters.brax import BraxEnv, wrap_for_training
from libero_mjx.bddl.parser import parse_task
from libero_mjx.training import flat_observation

TINY_RUN = {
    "num_timesteps": 16, "episode_length": 3, "unroll_length": 4, "num_envs": 2,
    "num_eval_envs": 2, "batch_size": 2, "num_minibatches": 1,
}  # fmt: skip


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


def test_the_users_entries_of_obs_are_in_the_observation():
    env = lm.make(BOWL_ON_PLATE, engine="fused", extra_obs=lambda *_: {"mine": np.ones((2, 2))})
    assert BraxEnv(env).observation_size == BraxEnv(shared_env()).observation_size + 4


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


def test_a_reward_function_gets_both_states_and_randomise_each_start():
    ours = shared_env()
    env = BraxEnv(
        ours,
        reward=lambda before, after: 10 * before.steps + after.steps,
        randomise=lambda state, key: ours.vary(state, friction=0.5),
    )
    state = env.step(env.step(env.reset(jax.random.key(0)), np.zeros(7)), np.zeros(7))
    assert (state.reward, state.reward.dtype) == (12, np.float32)
    assert state.pipeline_state.friction_scale == 0.5
    np.testing.assert_array_equal(state.obs, flat_observation(state.pipeline_state))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": 1.0}, r"or a function \(before, after\)"),
        ({"observe": "rgb"}, "Unknown observe 'rgb'"),
        ({"observe": "pixels"}, "made with `cameras`"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(lm.LiberoError, match=message):
        BraxEnv(shared_env(), **options)


def test_the_observation_of_a_suite_ends_with_its_task():
    env = BraxEnv(lm.make_suite([BOWL_ON_PLATE, "turn_on_the_stove"], protocol="raw"))
    state = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 8))
    ours = state.pipeline_state
    assert set(ours.task_id.tolist()) == {0, 1}
    expected = np.hstack([flat_observation(ours), np.eye(2)[ours.task_id]])
    np.testing.assert_array_equal(state.obs, expected)
    assert env.observation_size == expected.shape[1]


@pytest.mark.slow
def test_braxs_vision_networks_train_on_the_pictures():
    from brax.training.agents.ppo import networks_vision, train

    ours = shared_env(cameras=True, image_size=16)
    assert isinstance(BraxEnv(ours).observation_size, int)
    env = BraxEnv(ours, observe="pixels", reward="dense")
    state = env.reset(jax.random.key(0))
    drawn = ours.render(state.pipeline_state, "eye_in_hand", 16)
    np.testing.assert_allclose(state.obs["pixels/eye_in_hand"], drawn / 255, rtol=1e-6)
    assert env.observation_size["state"] == (25,)
    make_policy, params, metrics = train.train(
        env,
        network_factory=functools.partial(
            networks_vision.make_ppo_networks_vision,
            policy_obs_key="state",
            value_obs_key="privileged_state",
        ),
        vision=True,
        augment_pixels=True,
        normalize_observations=True,
        wrap_env_fn=wrap_for_training,
        **TINY_RUN,
    )
    assert np.isfinite(metrics["training/total_loss"])
    policy = functools.partial(make_policy(params, deterministic=True), key_sample=None)
    in_the_dark = state.obs | {"pixels/agentview": 0 * state.obs["pixels/agentview"]}
    assert (policy(state.obs)[0] != policy(in_the_dark)[0]).any()


@pytest.fixture
def playgrounds_wrapper():
    playground = pytest.importorskip("mujoco_playground", reason="Playground is not installed")
    return playground.wrapper.wrap_for_brax_training


@pytest.mark.slow
@pytest.mark.parametrize("full_reset", [False, True])
def test_playgrounds_wrapper_resets_the_whole_state(playgrounds_wrapper, full_reset):
    env = playgrounds_wrapper(BraxEnv(shared_env()), episode_length=2, full_reset=full_reset)
    state, step = env.reset(jax.random.split(jax.random.PRNGKey(0), 2)), jax.jit(env.step)
    starts = set()
    for count in range(1, 9):
        state = step(state, np.ones((2, 7), np.float32))
        assert state.done.all() == (count % 2 == 0) != state.data.gripper_command.any()
        np.testing.assert_array_equal(state.obs, flat_observation(state.pipeline_state))
        starts |= set(state.data.init_id.tolist())
    assert len(starts) > 4 if full_reset else len(starts) == 2


@pytest.mark.slow
def test_ppo_trains_under_playgrounds_wrapper_but_not_with_its_randomisation(playgrounds_wrapper):
    from brax.training.agents.ppo import train

    env = BraxEnv(shared_env(), reward="dense")
    *_, metrics = train.train(env, wrap_env_fn=playgrounds_wrapper, **TINY_RUN)
    assert metrics["eval/episode_reward"] > 0
    with pytest.raises(lm.LiberoError, match=r"wrap_for_brax_training.*BraxEnv\(randomise="):
        playgrounds_wrapper(env, randomization_fn=lambda model: (model, None))
