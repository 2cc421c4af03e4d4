import re
import subprocess
import sys
import textwrap

import pytest

from libero_mjx.evaluation.run.fingerprinting import fingerprint_of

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
    "getattr": "args = argparse.Namespace(gain=1)\npolicy = lambda o: getattr(args, 'gain')",
    "vars": "args = argparse.Namespace(gain=1)\npolicy = lambda o: dict(**vars(args))",
    "built-in method": "dot = np.full(3, 1).dot\npolicy = lambda obs: dot(obs)",
    "installed class": "import textwrap\npolicy = textwrap.TextWrapper(width=1).fill",
    "second reference": """
        heads = [np.sin, np.cos, np.tan]
        policy = functools.partial(lambda obs, chosen: (heads, chosen), chosen=[heads[1]])
    """,
    "named tuple": """
        import typing
        class Model(typing.NamedTuple):
            gain: int
            def __call__(self, obs):
                return 1
        policy = Model(0)
    """,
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
    return fingerprint_of({"policy": names["policy"]})


@pytest.mark.parametrize("kind", POLICIES)
def test_a_policy_is_itself_and_not_one_with_another_value(kind):
    if kind == "torch":
        pytest.importorskip("torch")
    source = textwrap.dedent(POLICIES[kind])
    assert not fingerprint(source).differences(fingerprint("\n\n" + source + "  # a remark"))
    other = re.sub("(?<!bfloat)1", "2", source)
    assert fingerprint(source).differences(fingerprint(other))


def test_another_process_reads_the_same():
    script = "from evaluation.test_fingerprinting import *\n"
    script += "print([fingerprint(POLICIES[kind]).parts for kind in POLICIES if kind != 'torch'])"
    command = [sys.executable, "-c", f"import sys; sys.path[:0] = {sys.path}\n{script}"]
    here = [fingerprint(POLICIES[kind]).parts for kind in POLICIES if kind != "torch"]
    assert subprocess.check_output(command, text=True).strip() == str(here)


def test_what_cannot_be_read_is_named():
    source = """
        class Broken(dict):
            def __len__(self):
                raise OSError
        lock, broken, tracers = threading.Lock(), Broken(), []
        jax.jit(tracers.append)(0)
        def policy(obs):
            import json, my_model
            return lock, broken, tracers, np.zeros
    """
    named = ("policy.broken", "policy.lock", "policy.tracers", "the module my_model")
    assert fingerprint(source).unchecked == named


def test_a_value_that_no_code_was_seen_to_read_is_a_doubt():
    source = "args = argparse.Namespace(shard=1)\npolicy = lambda obs: print(args)"
    first, second = fingerprint(source), fingerprint(source.replace("1", "2"))
    assert (first.differences(second), first.doubts(second)) == ([], ["policy.args.shard"])
