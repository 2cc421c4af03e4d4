import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import shared_env
from jax.lax import stop_gradient

import libero_mjx as lm
from libero_mjx import training

ACTION = np.full(7, 0.3, np.float32)


@pytest.mark.parametrize("engine", ["fused", "cpu", pytest.param("mjx", marks=pytest.mark.slow)])
def test_a_gradient_through_the_physics_is_refused(engine):
    env = shared_env(engine=engine)
    start = jax.tree.map(jnp.zeros_like, jax.eval_shape(env.sample_start, jax.random.key(0)))
    for loss in (
        lambda x: env.step(start, x).obs["eef_pos"][0],
        lambda x: env.step(start, x).reward,
        lambda x: env.settle(start.replace(qpos=start.qpos.at[:7].add(x))).qpos[0],
        lambda x: training.step_chunk(env, start, jnp.stack([x, x])).qpos[0],
        lambda x: jax.vmap(env.step, (None, 0))(start, jnp.stack([x, x])).qpos.sum(),
    ):
        with pytest.raises(lm.LiberoError, match=r"The physics has no gradient.*stop_gradient"):
            jax.jit(jax.grad(loss))(ACTION)


@pytest.mark.parametrize("stopped", ["action", "result"])
def test_a_policy_gradient_is_that_of_the_recorded_rollout(stopped):
    env = shared_env()
    start, noise = env.reset_to(0), np.random.default_rng(0).normal(size=(2, 3, 7)).astype("f4")

    def step(state, action):
        if stopped == "action":
            return env.step(state, stop_gradient(action))
        return stop_gradient(env.step(state, action))

    def episode(weights, noise):
        def one(state, noise):
            seen = state.obs["eef_pos"][2]
            action = weights * seen + noise
            after = step(state, action)
            log_probability = -0.5 * ((stop_gradient(action) - weights * seen) ** 2).sum()
            reward = after.obs["eef_pos"][0]
            return after, (reward * log_probability, reward * seen * noise)

        return jax.lax.scan(one, start, noise)[1]

    def loss(weights):
        terms, by_hand = jax.vmap(episode, (None, 0))(weights, noise)
        return terms.sum(), by_hand.sum((0, 1))

    gradient, by_hand = jax.jit(jax.grad(loss, has_aux=True))(ACTION)
    assert abs(by_hand).min() > 1e-3
    np.testing.assert_allclose(gradient, by_hand, atol=1e-5)
