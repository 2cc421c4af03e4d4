import dataclasses

import jax
import mujoco
import numpy as np
import pytest
from helpers import assert_same_bits, shared_env

import libero_mjx as lm
from libero_mjx.physics.scaled_model import ScaledModel


def slide_of_the_plate(engine):
    """How far it slides from a push, with less, equal and more friction."""
    env = shared_env(engine=engine)
    state, joint = env.reset_to(0), env.mj_model.joint("plate_1_joint0")
    pushed = dataclasses.replace(state, qvel=state.qvel.at[joint.dofadr[0]].set(0.3))
    states = jax.vmap(lambda factor: env.vary(pushed, friction=factor))(np.array([0.5, 1, 2]))
    for _ in range(2):
        states = jax.vmap(env.step)(states, np.zeros((3, 7)))
    return np.asarray((states.qpos - state.qpos)[:, joint.qposadr[0]])


def test_friction_shortens_a_slide():
    less, equal, more = slide_of_the_plate("fused")
    assert less > 1.4 * equal and equal > more > 0


@pytest.mark.parametrize("engine", ["cpu", pytest.param("mjx", marks=pytest.mark.slow)])
def test_the_engines_vary_alike(engine):
    np.testing.assert_allclose(slide_of_the_plate(engine), slide_of_the_plate("fused"), rtol=0.1)


@pytest.mark.parametrize("engine", ["fused", "cpu", pytest.param("mjx", marks=pytest.mark.slow)])
def test_a_heavy_object_pushes_a_light_one_further(engine):
    env = shared_env(engine=engine)
    state, names = env.reset_to(0), ("akita_black_bowl_1", "cream_cheese_1")
    bowl, cheese = (env.mj_model.joint(f"{name}_joint0") for name in names)
    # In the air, where nothing else slows them.
    qpos, qvel = np.array(state.qpos), np.array(state.qvel)
    qpos[bowl.qposadr[0] :][:3], qpos[cheese.qposadr[0] :][:3] = (0.3, 0, 1.5), (0.41, 0, 1.53)
    qvel[bowl.dofadr[0]] = 1
    thrown = dataclasses.replace(state, qpos=qpos, qvel=qvel)
    masses = np.where(np.array(env.object_names) == names[0], np.c_[[0.1, 1, 10]], 1)
    states = jax.vmap(lambda mass: env.vary(thrown, mass=mass))(masses)
    for _ in range(2):
        states = jax.vmap(env.step)(states, np.zeros((3, 7)))
    light, equal, heavy = states.qvel[:, cheese.dofadr[0]]
    assert 0 < 1.5 * light < equal < heavy / 1.2


def test_the_fields_are_those_that_mujoco_derives():
    model = shared_env().mj_model.__copy__()
    fields = ScaledModel(model).fields(np.array([[1, 3, 1, 1, 1]]))
    is_first = model.body_rootid == model.body(f"{shared_env().object_names[0]}_main").id
    model.body_mass[is_first] *= 3
    model.body_inertia[is_first] *= 3
    mujoco.mj_setConst(model, mujoco.MjData(model))
    for name, values in fields.items():
        rows = slice(1, None) if name == "body_subtreemass" else ...  # the world's is not used
        np.testing.assert_allclose(values[0][rows], getattr(model, name)[rows], 1e-3, err_msg=name)


@pytest.mark.parametrize("factors", [{"mass": 0}, {"friction": np.nan}, {"mass": [1, 2]}])
def test_impossible_factors_are_refused(factors):
    with pytest.raises(lm.LiberoError, match="factor"):
        shared_env().vary(shared_env().reset_to(0), **factors)


def test_a_second_variation_keeps_what_it_does_not_name():
    env = shared_env()
    state = env.vary(env.vary(env.reset_to(0), mass=2), friction=0.5)
    assert (set(state.mass_scale.tolist()), state.friction_scale) == ({2}, 0.5)
    state = env.vary(state, mass=3)
    assert (set(state.mass_scale.tolist()), state.friction_scale) == ({3}, 0.5)


def test_a_varied_state_mixes_with_a_plain_one_and_a_neutral_factor_changes_no_bit():
    env, action = shared_env(), np.ones(7)
    plain = dataclasses.replace(env.reset_to(0), sleep=0 * env.reset_to(0).sleep)
    chosen = jax.lax.cond(True, lambda: env.vary(plain, mass=2, light=0.5), lambda: plain)
    assert set(chosen.mass_scale.tolist()) == {2}
    neutral = env.vary(plain, mass=1, friction=1, light=1, noise=0)
    assert_same_bits(env.step(neutral, action), env.step(plain, action))


def test_an_unknown_part_of_a_variation_is_refused():
    with pytest.raises(lm.LiberoError, match=r"'lights'\. Did you mean 'light'"):
        shared_env().reset_to(0).variation.changed(lights=0.5)
