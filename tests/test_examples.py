"""Each example for a few steps: it learns something, resumes exactly, and `eval` loads it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import assert_same_bits

from libero_mjx import training

EXAMPLES = Path(__file__).parents[1] / "examples"
BRIEF = {
    "bc_state": ("libero_object/0", "--demos 2 --updates 20 --episodes 0"),
    "bc_pixels": ("libero_90/9", "--demos 1 --updates 2"),
    "ppo": ("libero_90/0", "--num-envs 8 --iterations 1 --episodes 0"),
    "lifelong": ("libero_goal/8", "--demos 1 --updates 20 --episodes 1 --max-steps 4"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BRIEF)
def test_an_example_resumes_exactly_and_eval_loads_it(name, run, tmp_path, opengl):
    (task, flags), script = BRIEF[name], EXAMPLES / f"{name}.py"
    command = [sys.executable, script, tmp_path, "--rounds", "2", *flags.split()]
    folder, last = (tmp_path / "replay", "6") if name == "lifelong" else (tmp_path, "2")
    subprocess.run(command, check=True)
    whole = training.load_params(folder / last)
    shutil.rmtree(folder / last)
    with pytest.raises(AssertionError):
        assert_same_bits(training.load_params(folder), whole)
    subprocess.run(command, check=True)
    assert_same_bits(training.load_params(folder), whole)
    words = "--policy", f"{script}:policy", "--checkpoint", folder, "--episodes", 1
    assert run("eval", "--task", task, *words, "--max-steps", 5)["total"]["scored"] == 1
