import subprocess
import sys
import textwrap

import pytest

from libero_mjx.evaluation.fingerprint import Fingerprint
from libero_mjx.evaluation.fingerprinting import read_parts

IMPORTS = "import argparse, dataclasses, functools, threading, time, jax, numpy as np\n"
# Each holds a 1, and is another policy with a 2 in its place.
POLICIES = {
    "constant": "def policy(obs): return obs * 1",
    "inner function": "def policy(obs): return [x * 1 for x in map(lambda y: y, obs)]",
    "default": "def policy(obs, gain=1): return obs * gain",
    "global": "GAIN = 1\ndef policy(obs): return obs * GAIN",
    "helper": "def helper(): return 1\ndef policy(obs): return helper()",
    "closure": "policy = (lambda gain: lambda obs: obs * gain)(np.full(9999, 1))",
    "partial": "policy = functools.partial(np.add, {'a': [jax.numpy.full(3, 1)]})",
    "jit": "policy = jax.jit(jax.vmap(functools.partial(lambda x, k: x * k, k=1)))",
    "arguments": "args = argparse.Namespace(gain=1, at=time.time())\npolicy = lambda o: args.gain",
    "method": """
        class Model:
            def __init__(self, gain):
                self.gain, self.made_at, self.me = gain, time.time(), self
            def act(self, obs):
                return self.me.scaled(obs)
            def scaled(self, obs):
                return obs * self.gain
        policy = Model(1).act
    """,
    "slots": """
        @dataclasses.dataclass(slots=True)
        class Model:
            gain: int
            def __call__(self, obs):
                return self.gain if obs in {"a", "b", "c"} else None
        policy = Model(1)
    """,
    "linen": """
        import flax.linen as nn
        model = nn.Dense(1)
        policy = lambda obs: model.apply({}, obs)
    """,
    "pytree": """
        from jax.experimental import sparse
        weights = sparse.BCOO((np.full(3, 1.0), np.zeros((3, 0), int)), shape=())
        policy = lambda obs: weights * obs
    """,
    "torch": """
        import torch
        torch.manual_seed(1)
        policy = torch.nn.Sequential(torch.nn.Linear(3, 3)).bfloat16()
    """,
}


def fingerprint(source):
    exec(IMPORTS + textwrap.dedent(source), names := {"__name__": "mine"})
    parts, unread = read_parts({"policy": names["policy"]})
    return Fingerprint(parts).without(unread)


@pytest.mark.parametrize("kind", POLICIES)
def test_a_policy_is_itself_and_not_one_with_another_value(kind):
    if kind == "torch":
        pytest.importorskip("torch")
    source = textwrap.dedent(POLICIES[kind])
    assert not fingerprint(source).differences(fingerprint("\n\n" + source + "  # a remark"))
    assert fingerprint(source).differences(fingerprint(source.replace("1", "2")))


def test_another_process_reads_the_same():
    script = "from evaluation.test_fingerprinting import *\n"
    script += "print([fingerprint(POLICIES[kind]) for kind in POLICIES if kind != 'torch'])"
    command = [sys.executable, "-c", f"import sys; sys.path[:0] = {sys.path}\n{script}"]
    here = [fingerprint(POLICIES[kind]) for kind in POLICIES if kind != "torch"]
    assert subprocess.check_output(command, text=True).strip() == str(here)


def test_what_cannot_be_read_is_named():
    source = """
        class Broken(dict):
            def __len__(self):
                raise OSError
        lock, broken = threading.Lock(), Broken()
        policy = lambda obs: (lock, broken, np.zeros)
    """
    assert fingerprint(source).unchecked == ("policy.broken", "policy.lock")
