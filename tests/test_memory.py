import gc

import jax
import numpy as np
import pytest
from helpers import shared_env

import libero_mjx as lm
from libero_mjx.cli import main, smoke
from libero_mjx.scene.scenes import Scenes


def test_a_batch_that_cannot_fit_is_refused_before_it_is_made():
    env = shared_env()
    ids = jax.ShapeDtypeStruct((2_000_000, 1000), np.int32)
    with pytest.raises(MemoryError, match=r"2,000,000,000 envs needs at least [\d,.]+ GB"):
        jax.jit(jax.vmap(jax.vmap(env.reset_to))).lower(ids)
    assert not env.step(env.reset_to(0), np.zeros(7)).fault


@pytest.mark.parametrize("command", ["smoke", "bench"])
def test_commands_say_so(capsys, command):
    assert main([command, "--task", "libero_goal/8", "--num-envs", "2000000000"]) == 2
    assert "Use fewer envs" in capsys.readouterr().err


@pytest.mark.parametrize("library", [np, jax.numpy])
def test_an_allocation_that_fails_gets_advice(capsys, monkeypatch, library):
    monkeypatch.setattr(smoke, "run", lambda args: library.ones((2**25, 2**25)).sum().item())
    assert main(["smoke"]) == 2
    assert "Out of memory. Use fewer envs" in capsys.readouterr().err


def step_a_batch():
    env = lm.make("libero_goal/8", protocol="raw")
    states = jax.vmap(env.sample_start)(jax.random.split(jax.random.key(0), 2))
    jax.jit(jax.vmap(env.step))(jax.vmap(env.settle)(states), np.zeros((2, 7)))


def evaluate_the_expert():
    lm.evaluate("libero_goal/8", "expert", episodes=1, max_steps=1)


@pytest.mark.parametrize(
    "use", [step_a_batch, pytest.param(evaluate_the_expert, marks=pytest.mark.slow)]
)
def test_jaxs_caches_keep_nothing_of_a_dropped_env(use):
    def scenes_alive():
        while gc.collect():  # what one cache lets go of can free the key of another
            pass
        return sum(type(thing) is Scenes for thing in gc.get_objects())

    before = scenes_alive()
    use()
    assert scenes_alive() == before
