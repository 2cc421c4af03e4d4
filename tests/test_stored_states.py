"""States as a release stored them. The files stay as they are: every later one must read them."""

import pickle

import flax.serialization
import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, DATA, assert_same_bits, pick, shared_env

import libero_mjx as lm
from libero_mjx import training

STORED = DATA / "stored"
READERS = {
    "flax": lambda like: flax.serialization.from_bytes(
        like, (STORED / "states-1.msgpack").read_bytes()
    ),
    "pickle": lambda like: pickle.loads((STORED / "states-1.pickle").read_bytes()),
    "checkpoint": lambda like: training.load_checkpoint(
        STORED / "checkpoint-with-states-1", {"w": np.zeros(2, np.float32)}, like
    )[2],
}


@pytest.mark.parametrize("reader", READERS)
def test_states_without_a_fault_cause_open_whole_and_step(reader):
    env = shared_env()
    plain = jax.vmap(env.reset_to)(np.arange(3))
    like = {"plain": plain, "varied": jax.vmap(env.vary)(plain)}
    stored = READERS[reader](like)
    assert jax.tree.structure(stored) == jax.tree.structure(like)
    assert stored["varied"].friction_scale.tolist() == [0.5] * 3

    raw = flax.serialization.msgpack_restore((STORED / "states-1.msgpack").read_bytes())
    for kind, state in stored.items():
        assert_same_bits({name: getattr(state, name) for name in raw[kind]}, raw[kind])
        assert state.fault_cause.tolist() == [lm.Fault.NONE, lm.Fault.NONE, lm.Fault.UNKNOWN]
        moved = jax.vmap(env.step)(state, np.zeros((3, 7)))
        assert moved.fault.tolist() == [False, False, True]
        np.testing.assert_allclose(moved.obs["object_pos"], state.obs["object_pos"], atol=0.1)


@pytest.mark.filterwarnings("ignore:.*simulates differently")
def test_a_suites_snapshots_of_format_1_mix_with_todays_states():
    suite = lm.make_suite(["libero_object/0", "libero_goal/8"], protocol="raw")
    plain, varied = (lm.load_snapshot(STORED / f"snapshot-1-suite{x}.npz") for x in ("", "-varied"))
    today = suite.vary(suite.reset_to(4, 1), mass=np.arange(1, 8), friction=2)
    assert plain.obs["agentview_rgb"].shape == (2, 4, 4, 3)
    assert_same_bits((varied.variation, varied.qpos), (today.variation, today.qpos))
    assert_same_bits(pick(plain, 1).variation, suite.reset_to(4, 1).variation)


def test_varied_episodes_of_a_task_without_fixtures_open_from_a_checkpoint():
    auto = training.AutoReset(shared_env("libero_object/0", protocol="raw"))
    like, params = auto.reset_batch(jax.random.key(0), 2), {"w": np.zeros(2, np.float32)}
    _, _, stored = training.load_checkpoint(STORED / "checkpoint-with-episodes-1", params, like)
    assert stored.state.mass_scale.tolist() == [list(range(1, 8))] * 2
    assert_same_bits(
        (stored.key == like.key, stored.state.qpos), ([np.ones(2, bool)], like.state.qpos)
    )


def test_a_kept_episode_of_format_1_replays(run):
    (replayed,) = run("replay", STORED / "episode-1.npz")["episodes"]
    assert (replayed["task"], replayed["steps"], replayed["fault"]) == (BOWL_ON_PLATE, 5, False)
    assert replayed["object_drift"] < 1e-4


def test_a_stored_event_opens_and_is_the_one_that_is_drawn_today():
    event = lm.draw_event(shared_env(), "illumination_switch", draw=1)
    stored = flax.serialization.from_bytes(event, (STORED / "event-1.msgpack").read_bytes())
    assert_same_bits(stored, event)
