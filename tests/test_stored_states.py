"""States as a release stored them. The files stay as they are: every later one must read them."""

import pickle

import flax.serialization
import jax
import numpy as np
import pytest
from helpers import DATA, assert_same_bits, shared_env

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
