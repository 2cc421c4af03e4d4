import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow  # these compile many programs

SCRIPT = """
import os, signal, jax, numpy as np, libero_mjx as lm
from libero_mjx import training
import libero_mjx.adapters.as_libero
from libero.libero.envs import ControlEnv

def in_child(use):
    if not (child := os.fork()):
        signal.alarm(120)
        try:
            jax.block_until_ready(use())
            print("ran", flush=True)
        except lm.LiberoError as error:
            print("spawn" in str(error) and "refused", flush=True)
        os._exit(0)
    os.waitpid(child, 0)

make = lambda: lm.make("libero_goal/8", protocol="raw")
in_child(lambda: make().reset_to(0))
env, action, key = make(), np.zeros(7), jax.random.key(0)
state, auto = env.step(env.reset_to(0), action), training.AutoReset(env)
stand_in = ControlEnv(env.spec.problem_location.source, use_camera_obs=False)
stand_in.step(action)
for use in (
    make,
    lambda: env.reset(key),
    lambda: env.step(state, action),
    lambda: jax.jit(jax.vmap(env.reset_to))(np.arange(2)),
    lambda: env.render(state),
    lambda: auto.reset_batch(key, 2),
    lambda: lm.evaluate("libero_goal/8", "expert"),
    lambda: stand_in.step(action)[1],  # these start a simulator of their own
    lambda: len(stand_in.reset()),
):
    in_child(use)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork")
def test_a_child_is_refused_if_it_was_forked_after_jax_started():
    printed = subprocess.check_output([sys.executable, "-W", "ignore", "-c", SCRIPT], text=True)
    assert [line for line in printed.splitlines() if " " not in line] == ["ran"] + [
        "refused"
    ] * 7 + ["ran"] * 2
