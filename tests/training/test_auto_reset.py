import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same_bits, pick, random_actions, shared_env

import libero_mjx as lm
from libero_mjx import training
from libero_mjx.render.opengl import _Painter

pytestmark = pytest.mark.slow  # these compile many programs


@pytest.fixture(scope="module")
def pool():
    return training.sample_pool(shared_env(), jax.random.key(0), 4)


@functools.cache
def stepping(**settings):
    auto = training.AutoReset(shared_env(), max_steps=3, **settings)
    return auto, jax.jit(jax.vmap(auto.step, (0, 0, None)))


def index_in(pool, state):
    return np.flatnonzero((pool.qpos == state.qpos).all(1)).item()


def with_bowl_on_plate(state):
    env = shared_env()
    bowl, plate = (
        env.mj_model.joint(f"{name}_1_joint0").qposadr[0] for name in ("akita_black_bowl", "plate")
    )
    above = state.qpos[:, plate : plate + 3] + np.array([0, 0, 0.004])
    return dataclasses.replace(state, qpos=state.qpos.at[:, bowl : bowl + 3].set(above))


def test_a_pool_is_settled_and_holds_no_official_start(pool):
    official = jax.vmap(shared_env().reset_to)(np.arange(50))
    assert abs(pool.qpos[:, None] - official.qpos).max(2).min() > 1e-3
    assert not pool.steps.any() and not pool.fault.any()
    assert abs(pool.qvel[:, 9:]).max() < 0.1 < abs(pool.time).min()


def test_nothing_of_an_episode_survives_its_end(pool):
    auto, step = stepping()
    episodes = auto.reset_batch(jax.random.key(1), 4, pool)
    for count, actions in enumerate(random_actions(3, 4), start=1):
        before = episodes
        episodes, transition = step(episodes, actions, pool)
        assert transition.truncated.tolist() == [count == 3] * 4
    assert not transition.terminated.any() and not episodes.total_reward.any()
    assert_same_bits(transition.final.qpos, jax.vmap(shared_env().step)(before.state, actions).qpos)
    for env in range(4):
        state = pick(episodes.state, env)
        assert_same_bits(state, pick(pool, index_in(pool, state)))


def test_success_terminates_and_a_fault_truncates(pool):
    auto, step = stepping()
    episodes = auto.reset_batch(jax.random.key(1), 4, pool)
    state = with_bowl_on_plate(episodes.state)
    state = dataclasses.replace(state, qvel=state.qvel.at[3].set(jnp.nan))
    episodes, transition = step(episodes._replace(state=state), np.zeros((4, 7)), pool)
    assert transition.terminated.tolist() == [True, True, True, False]
    assert transition.truncated.tolist() == [False, False, False, True]
    assert transition.reward.tolist() == transition.total_reward.tolist() == [1, 1, 1, 0]
    assert not (episodes.state.success | episodes.state.fault).any()


def test_groups_share_every_start_and_a_new_pool_needs_no_compile(pool):
    auto, step = stepping()
    episodes, starts = auto.reset_batch(jax.random.key(2), 4, pool, group_size=2), []
    for actions in random_actions(18, 4):
        episodes, transition = step(episodes, actions, pool)
        if transition.done.all():
            starts.append([index_in(pool, pick(episodes.state, env)) for env in range(4)])
    a, b, c, d = np.transpose(starts).tolist()
    assert a == b != c == d and len(set(a)) > 1
    compiled, fresh = step._cache_size(), training.sample_pool(shared_env(), jax.random.key(9), 4)
    for actions in random_actions(3, 4):
        episodes, _ = step(episodes, actions, fresh)
    assert index_in(fresh, pick(episodes.state, 0)) in range(4)
    assert step._cache_size() == compiled


def test_each_start_is_randomised_anew():
    env = shared_env()

    def randomise(state, key):
        return env.vary(state, friction=jax.random.uniform(key, minval=0.5, maxval=2))

    auto = training.AutoReset(env, randomise=randomise)
    first = auto.reset_batch(jax.random.key(0), 4)
    second = jax.vmap(auto.reset)(first.key)
    assert len({*first.state.friction_scale.tolist(), *second.state.friction_scale.tolist()}) == 8


def test_wrong_arguments_are_named(pool):
    auto, _ = stepping()
    with pytest.raises(lm.LiberoError, match="groups of 4"):
        auto.reset_batch(jax.random.key(0), 6, group_size=4)
    with pytest.raises(lm.LiberoError, match="A pool is a batch"):
        auto.reset(jax.random.key(0), pick(pool, 0))
    with pytest.raises(lm.LiberoError, match="dense"):
        training.AutoReset(shared_env(), reward="denser")


def test_the_final_states_flags_are_the_transitions(pool):
    auto, step = stepping(end_on_success=False)
    episodes = auto.reset_batch(jax.random.key(1), 4, pool)
    episodes = episodes._replace(state=with_bowl_on_plate(episodes.state))
    for _ in range(3):
        episodes, transition = step(episodes, np.zeros((4, 7)), pool)
    final = transition.final
    assert final.success.all() and final.truncated.all() and not final.terminated.any()


def test_a_start_is_drawn_only_for_an_env_that_is_done(opengl, monkeypatch):
    env = shared_env(cameras=("agentview",), image_size=16, renderer="opengl")
    drawn, paint = [], _Painter.paint
    auto = training.AutoReset(env, max_steps=3)
    before = auto.reset_batch(jax.random.key(0), 4)
    late = dataclasses.replace(before.state, steps=np.int32([0, 2, 0, 2]))
    before = jax.block_until_ready(before._replace(state=late))
    monkeypatch.setattr(_Painter, "paint", lambda *args: drawn.append(1) or paint(*args))
    after, transition = jax.block_until_ready(jax.jit(jax.vmap(auto.step))(before, np.ones((4, 7))))
    assert len(drawn) == 4 + 2
    assert_same_bits(pick(after.state, 3), auto.reset(before.key[3]).state)
    assert_same_bits(pick(after.state, 2), pick(transition.final, 2))


def test_what_randomise_moves_is_observed():
    def shifted(state, key):
        return state.replace(qpos=state.qpos.at[9].add(0.1))

    state = training.AutoReset(shared_env(), randomise=shifted).reset(jax.random.key(0)).state
    assert state.obs["object_pos"][0, 0] == state.qpos[9]
    with pytest.raises(TypeError, match="randomise must return a State, not NoneType"):
        training.AutoReset(shared_env(), randomise=lambda *_: None).reset(jax.random.key(0))
