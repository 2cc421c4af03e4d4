import jax
import numpy as np
import pytest
from helpers import shared_env

from libero_mjx.cli import main, smoke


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
