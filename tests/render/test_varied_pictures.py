import dataclasses

import jax
import numpy as np
import pytest
from helpers import assert_same_bits, pick, shared_env

import libero_mjx as lm
from libero_mjx import training

pytestmark = pytest.mark.slow  # these compile many programs

HOLD = np.zeros(7)


@pytest.fixture
def env(opengl):
    return shared_env(cameras=("agentview",), image_size=16)


def test_observed_pictures_follow_the_variation_from_step_to_step(env):
    plain = env.reset_to(0)
    camera = env.camera(plain).replace(pos=env.camera(plain).pos + 0.1, fovy=60.0)
    looks = {"light": [1, 0.5, 0.2], "tint": {"plate_1": 0.3}}
    varied = env.vary(plain, camera=camera, **looks)
    for _ in range(2):
        expected = env.render(plain, camera, 16, **looks)
        np.testing.assert_allclose(varied.obs["agentview_rgb"], expected, atol=1)
        assert (varied.obs["agentview_rgb"] != plain.obs["agentview_rgb"]).mean() > 0.5
        assert_same_bits(varied.qpos, plain.qpos)
        plain, varied = env.step(plain, HOLD), env.step(varied, HOLD)
    assert env.camera(varied).fovy == 60
    assert_same_bits(env.camera(varied, "eye_in_hand"), env.camera(plain, "eye_in_hand"))


def test_noise_follows_its_seed_and_the_step_and_spares_other_envs(env):
    plain = env.reset_to(0)
    vary = jax.vmap(lambda noise, seed: env.vary(plain, noise=noise, noise_seed=seed))
    states = vary(np.array([0, 10, 10, 10]), np.uint32([7, 7, 7, 2**32 - 1]))
    clean, first, same, other = states.obs["agentview_rgb"] - plain.obs["agentview_rgb"].astype(int)
    assert not clean.any() and (first == same).all() and (first != other).mean() > 0.8
    assert first.std() == pytest.approx(10, rel=0.15)
    later = env.observe(dataclasses.replace(pick(states, 1), steps=plain.steps + 1))
    assert (later.obs["agentview_rgb"] != states.obs["agentview_rgb"][1]).mean() > 0.8


def test_an_event_adds_to_the_episodes_own_variation(env):
    dim = env.vary(env.reset_to(0), light=0.5, friction=2)
    event, before = lm.draw_event(env, "illumination_switch").begin(env, dim)
    after = env.step(event.apply(env, before), HOLD)
    assert_same_bits(before.obs, dim.obs)
    assert_same_bits(after.obs["agentview_rgb"], event.render(env, after, True, size=16))
    assert_same_bits(
        event.render(env, after, False, size=16), env.step(dim, HOLD).obs["agentview_rgb"]
    )
    assert after.obs["agentview_rgb"].mean() < 0.8 * dim.obs["agentview_rgb"].mean()
    assert after.friction_scale == 2


def test_an_event_undoes_neither_vary_nor_another_event():
    env = shared_env()
    move, state = lm.draw_event(env, "target_relocation").begin(env, env.reset_to(0))
    state = lm.draw_event(env, "illumination_switch").apply(env, state)
    state = env.vary(state, light=0.3, noise=9, camera=env.camera(state, "frontview"))
    assert state.variation.lamps == pytest.approx(0.2)
    later = move.hold(env, move.apply(env, move.hold(env, state, False)), True)
    assert_same_bits(later.variation, state.variation)


def test_a_key_can_seed_the_noise():
    env, keys = shared_env(), jax.random.split(jax.random.key(0), 2)
    states = jax.vmap(lambda key: env.vary(env.reset_to(0), noise_seed=key))(keys)
    first, second = states.variation.noise_seed
    assert (first != second).all()


def test_under_a_trace_a_bad_camera_or_a_tint_in_another_task_faults():
    env = shared_env()
    state = env.reset_to(0)
    zoomed = jax.vmap(lambda fovy: env.vary(state, camera=env.camera(state).replace(fovy=fovy)))
    assert zoomed(np.float32([-10, 60, 500])).fault.tolist() == [True, False, True]
    foreign = env.vary(state.replace(task_id=state.task_id + 1), tint={"plate_1": 0.5})
    assert foreign.fault_cause == lm.Fault.BAD_ID


def test_auto_reset_shows_each_new_variation(env):
    auto = training.AutoReset(env, max_steps=1, randomise=lambda s, _: env.vary(s, light=0.3))
    episodes = auto.reset_batch(jax.random.key(0), 2)
    state = pick(jax.vmap(auto.step)(episodes, np.zeros((2, 7)))[0].state, 1)
    assert_same_bits(state.obs, env.vary(env.reset_to(state.init_id), light=0.3).obs)


@pytest.mark.parametrize(
    ("looks", "message"),
    [
        ({"light": -1}, "not below 0"),
        ({"noise": np.nan}, "must be finite"),
        ({"noise": [1, 2]}, "noise is one"),
        ({"noise_seed": 0.5}, "noise_seed must be one integer"),
        ({"tint": {"plate": 1}}, "Did you mean 'plate_1'"),
        ({"tint": 0.5}, "tint is a dict of factors by name, not float"),
        ({"camera": lm.Camera(np.zeros(3), np.zeros(4), 45)}, "a camera must be valid"),
        ({"camera": "frontview"}, "must be a Camera"),
    ],
)
def test_impossible_looks_are_refused(looks, message):
    with pytest.raises(lm.LiberoError, match=message):
        shared_env().vary(shared_env().reset_to(0), **looks)
