import json
from typing import NamedTuple

import jax
import numpy as np
import optax
import pytest
from helpers import DATA, assert_same_bits, shared_env

import libero_mjx as lm
from libero_mjx import training

PARAMS = {"layer": {"weights": np.arange(6, dtype=np.float32).reshape(2, 3)}}


def test_a_checkpoint_of_format_1_opens():
    """The files stay as they are: every later release must read them."""
    folder, like = DATA / "stored/checkpoints-1", {"key": jax.random.key(0), "count": np.int32(0)}
    step, params, rest = training.load_checkpoint(folder, PARAMS, like)
    assert (step, rest["count"], rest["key"]) == (7, 3, jax.random.key(5))
    assert_same_bits([params, training.load_params(folder)], [PARAMS, PARAMS])


def test_the_latest_step_comes_back_with_optimiser_and_env(tmp_path):
    env, moments = shared_env(), optax.adam(1).init(PARAMS)
    assert training.load_checkpoint(tmp_path, PARAMS, moments) == (0, PARAMS, moments)
    later = jax.tree.map(lambda x: x + 1, (PARAMS, moments))
    training.save_checkpoint(tmp_path, 9, PARAMS, (moments, env.reset_to(0)))
    training.save_checkpoint(tmp_path, 10, later[0], (later[1], env.reset_to(1)))
    step, *loaded = training.load_checkpoint(tmp_path, PARAMS, (moments, env.reset_to(0)))
    assert step == 10
    assert_same_bits(loaded, [later[0], (later[1], env.reset_to(1))])
    assert_same_bits(training.load_params(tmp_path / "9"), PARAMS)


def test_what_does_not_fit_is_named(tmp_path):
    with pytest.raises(lm.LiberoError, match="no checkpoint"):
        training.load_params(tmp_path)
    training.save_checkpoint(tmp_path, 1, PARAMS)
    with pytest.raises(lm.LiberoError, match="already"):
        training.save_checkpoint(tmp_path, 1, PARAMS)
    with pytest.raises(lm.LiberoError, match="another network"):
        training.load_checkpoint(tmp_path, {"weights": np.zeros(2)})
    (tmp_path / "2").mkdir()
    with pytest.raises(lm.LiberoError, match="cannot be read"):
        training.load_params(tmp_path)
    (tmp_path / "checkpoints.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(lm.LiberoError, match="'format_version' is 2"):
        training.load_params(tmp_path / "1")


def test_parameters_come_back_to_their_own_fields(tmp_path):
    class Fields(NamedTuple):
        scale: np.ndarray
        mean: np.ndarray

    params = [Fields(np.ones(2), np.zeros(2)), {2: np.float32([2]), 10: np.float32([10])}]
    for step in (5, 6):
        training.save_checkpoint(tmp_path, step, params)
    step, loaded, _ = training.load_checkpoint(tmp_path / "5", jax.tree.map(np.zeros_like, params))
    assert step == 5
    assert_same_bits(loaded, params)


def test_each_leaf_comes_back_as_the_kind_that_it_was(tmp_path):
    params = {"jax": jax.numpy.ones(2, "bfloat16"), "numpy": np.ones(2), "number": 0.5}
    rest = params | {"count": 3, "flag": True, "scalar": np.int32(4), "text": "naïve", "none": ""}
    training.save_checkpoint(tmp_path, 1, params, rest)
    _, *loaded = training.load_checkpoint(tmp_path, params, rest | {"text": "other"})
    assert jax.tree.map(type, loaded) == jax.tree.map(type, [params, rest])
    assert_same_bits(loaded, [params, rest])


@pytest.mark.parametrize(("params", "rest"), [({"a": "text"}, None), (PARAMS, {"a": object()})])
def test_a_leaf_that_cannot_be_stored_is_named_before_anything_is_written(tmp_path, params, rest):
    with pytest.raises(lm.LiberoError, match=r"\['a'\] is"):
        training.save_checkpoint(tmp_path, 1, params, rest)
    assert not list(tmp_path.iterdir())
