import dataclasses

import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, assert_same_bits, episode_of, pick, random_actions, shared_env

import libero_mjx as lm

Fault = lm.Fault
every_engine = pytest.mark.parametrize(
    "engine", ["fused", "cpu", pytest.param("mjx", marks=pytest.mark.slow)]
)


@every_engine
def test_nan_faults_one_env_until_reset(engine):
    env, episode = shared_env(engine=engine), episode_of(BOWL_ON_PLATE)
    flat, actions = np.tile(episode.states[-1], (4, 1)), np.zeros((4, 7), np.float32)
    reset, step = (
        jax.vmap(lambda f: env.reset_from(f, episode.fixture_poses)),
        jax.jit(jax.vmap(env.step)),
    )
    clean = step(step(reset(flat), actions), actions)

    bad_actions = actions.copy()
    bad_actions[0, 2], flat[1, -1], flat[2, 1 + env.mj_model.nq] = np.nan, np.nan, 1e9
    assert reset(flat).fault.tolist() == [False, True, False, False]
    state = step(step(reset(flat), bad_actions), actions)
    assert state.fault.tolist() == [True, True, True, False]
    assert state.fault_cause.tolist() == [Fault.NOT_FINITE] * 3 + [Fault.NONE]
    assert state.success.tolist() == [False, False, False, True]
    assert_same_bits(pick(state, 3), pick(clean, 3))
    assert not step(reset(np.tile(flat[3], (4, 1))), actions).fault.any()


@pytest.mark.parametrize(
    "engine", ["fused", *(pytest.param(name, marks=pytest.mark.slow) for name in ("cpu", "mjx"))]
)
def test_a_full_contact_buffer_faults_and_max_contacts_raises_it(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log
    monkeypatch.setattr("libero_mjx.scene.compiler.LEAST_CONTACTS", 40)
    for max_contacts, cause in ((40, Fault.NO_ROOM_FOR_CONTACTS), (400, Fault.NONE)):
        env = lm.make("libero_object/0", engine=engine, protocol="raw", max_contacts=max_contacts)
        # These starts have some 200 contacts, with their objects sunk into the floor.
        state = jax.vmap(env.step)(jax.vmap(env.reset_to)(np.arange(2)), np.zeros((2, 7)))
        assert state.fault_cause.tolist() == [cause] * 2
        assert state.fault.tolist() == [cause != Fault.NONE] * 2


def test_bad_ids_and_factors_under_a_trace_say_so_and_the_first_cause_stays():
    env = shared_env()
    state = jax.vmap(env.reset_to)(np.array([0, 0, 50]))
    state = jax.vmap(lambda state, mass: env.vary(state, mass=mass))(state, np.array([1, -1, -1]))
    assert state.fault_cause.tolist() == [Fault.NONE, Fault.BAD_FACTOR, Fault.BAD_ID]
    state = jax.vmap(env.step)(state, np.full((3, 7), np.nan))
    assert state.fault_cause.tolist() == [Fault.NOT_FINITE, Fault.BAD_FACTOR, Fault.BAD_ID]


def test_an_env_that_the_caller_marks_as_faulted_stands_still():
    env = shared_env()
    state = env.step(dataclasses.replace(env.reset_to(0), fault=np.True_), random_actions())
    assert state.fault and state.fault_cause == Fault.UNKNOWN
    assert_same_bits(state.qpos, env.reset_to(0).qpos)


@every_engine
def test_a_skipped_env_stays_as_it_is_and_does_not_fault(engine):
    env, actions = shared_env(engine=engine), random_actions(3)
    state, actions[2] = jax.vmap(env.reset_to)(np.arange(3)), np.nan
    step = jax.vmap(lambda is_due, *inputs: env.simulator.step(*inputs, is_due=is_due))
    moved = step(np.array([False, True, False]), state, actions)
    assert_same_bits(pick(moved, np.array([0, 2])), pick(state, np.array([0, 2])))
    assert moved.steps.tolist() == [0, 1, 0] and not moved.fault.any()
    assert abs(moved.qpos[1] - state.qpos[1]).max() > 1e-3
