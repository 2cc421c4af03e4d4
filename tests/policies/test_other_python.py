import os
import sys

import numpy as np
import pytest

import libero_mjx as lm
from libero_mjx.policies.loading import load_policy

PYTHON = os.environ.get("LIBERO_OPENPI_PYTHON", sys.executable)
POLICY = """
import numpy as np
from utils import GAIN

calls = []

def act(observations):
    print("this must not reach the pipe")
    calls.append(observations["instruction"][0])
    assert len(calls) < 3, "worn out"
    return np.outer(GAIN * observations["steps"] + len(calls), np.ones(7))
"""


def test_a_function_keeps_its_memory_and_its_own_modules_and_its_end_is_explained(tmp_path, capfd):
    (tmp_path / "utils.py").write_text("GAIN = 10")
    (tmp_path / "policy.py").write_text(POLICY)
    name, policy, _ = load_policy(f"{tmp_path}/policy.py:act", PYTHON)
    observations = {"steps": np.array([0, 5]), "instruction": ["é", "b"]}
    with policy.connect() as ask:
        firsts = [[chunk[0, 0] for chunk in ask(observations, None)()] for _ in range(2)]
        assert (name, firsts) == ("policy.py:act", [[1, 51], [2, 52]])
        with pytest.raises(lm.LiberoError, match="ended with status 1"):
            ask(observations, None)
    assert "worn out" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("policy", "python", "message"),
    [("expert", PYTHON, "file.py:name"), ("a:b", "absent", "no Python")],
)
def test_what_cannot_run_there_is_refused(policy, python, message):
    with pytest.raises(lm.LiberoError, match=message):
        lm.evaluate("libero_goal/8", policy, policy_python=python)
