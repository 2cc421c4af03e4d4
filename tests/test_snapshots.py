import dataclasses

import jax
import numpy as np
import pytest
from helpers import DATA, assert_same_bits, pick, play, random_actions, shared_env

import libero_mjx as lm

SAMPLE = DATA / "stored/snapshot-2.npz"
pytestmark = pytest.mark.filterwarnings("ignore:.*simulates differently")


@pytest.fixture
def load_changed(tmp_path):
    def load(**changes):
        arrays = dict(np.load(SAMPLE)) | changes
        np.savez(tmp_path / "a.npz", **{k: v for k, v in arrays.items() if v is not None})
        return lm.load_snapshot(tmp_path / "a.npz")

    return load


def test_a_restored_state_has_the_same_future(tmp_path):
    env, actions = shared_env(), random_actions(6)
    state = play(env, env.reset_to(3), actions[:3])
    lm.save_snapshot(tmp_path / "no suffix", state)
    restored = lm.load_snapshot(str(tmp_path / "no suffix"))
    assert jax.tree.structure(restored) == jax.tree.structure(state)
    assert_same_bits(play(env, restored, actions[3:]), play(env, state, actions[3:]))


def test_batches_pictures_and_odd_bits_are_kept(tmp_path):
    rng = np.random.default_rng(0)

    def noise(leaf):
        if leaf.dtype == bool:
            return rng.random((3, *leaf.shape)) < 0.5
        return np.frombuffer(rng.bytes(3 * leaf.nbytes), leaf.dtype).reshape(3, *leaf.shape)

    sample = lm.load_snapshot(SAMPLE)
    pictures = {"agentview_rgb": np.zeros((2, 4, 4, 3), np.uint8)}
    state = jax.tree.map(noise, dataclasses.replace(sample, obs=sample.obs | pictures))
    assert np.isnan(state.qpos).any() or np.isnan(state.qvel).any()
    lm.save_snapshot(tmp_path / "a", state)
    restored = lm.load_snapshot(tmp_path / "a")
    assert_same_bits(restored, state)
    described = [jax.tree.map(lambda x: (x.shape, x.dtype), tree) for tree in (restored, state)]
    assert described[0] == described[1]


@pytest.mark.parametrize(
    ("version", "cause"), [(1, lm.Fault.NONE), (2, lm.Fault.BAD_FACTOR), (3, lm.Fault.BAD_FACTOR)]
)
def test_a_snapshot_of_each_format_opens(version, cause):
    """The files stay as they are: every later release must read them."""
    state, env = lm.load_snapshot(DATA / f"stored/snapshot-{version}.npz"), shared_env()
    assert state.fault_cause.tolist() == [lm.Fault.NONE, cause]
    assert state.init_id.tolist() == [0, 7]
    assert state.friction_scale.tolist() == [0.5, 0.5]
    np.testing.assert_allclose(state.obs["eef_pos"], [[-0.21, 0, 1.17]] * 2, atol=0.03)
    shapes = jax.eval_shape(env.step, pick(state, 1), np.zeros(7))
    assert jax.tree.structure(shapes) == jax.tree.structure(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4}, "'format_version' is 4, and this release reads 1 to 3"),
        ({"format_version": None}, "not a snapshot"),
        ({"qvel": None}, "lacks the key 'qvel'"),
        ({"colour": [0, 0]}, "unknown key 'colour'"),
        ({"qpos": np.zeros((3, 41))}, r"'qpos' must be numbers with the leading axes \(2,\)"),
        ({"time": ["a", "b"]}, "'time' must be numbers"),
        ({"time": np.array([0, None])}, "'time' cannot be read"),
    ],
)
def test_a_wrong_file_names_the_key(load_changed, change, message):
    with pytest.raises(lm.LiberoError, match=f"a.npz.*{message}"):
        load_changed(**change)


def test_a_snapshot_from_other_physics_warns(load_changed):
    with pytest.warns(UserWarning, match="simulates differently"):
        load_changed(behaviour_version=0)


def test_only_a_state_is_saved(tmp_path):
    with pytest.raises(TypeError, match="a path and then a State"):
        lm.save_snapshot(lm.load_snapshot(SAMPLE), tmp_path / "a")


def test_each_part_of_a_stored_variation_keeps_its_meaning():
    """A variation is stored as one array, so moving or adding a part needs an upgrade."""
    env, stored = shared_env(), pick(lm.load_snapshot(SAMPLE), 0)
    looks = {"light": 0.8, "noise": 3, "noise_seed": 70000, "tint": {"plate_1": [1, 0.5, 0.25]}}
    today = env.vary(env.reset_to(0), mass=2, friction=0.5, **looks)
    assert_same_bits(stored.variation, today.variation)
