"""Each example learns, resumes exactly, and can be loaded by `eval`."""

import re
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


def printed(name, flags, pattern, folder):
    """The numbers that an example prints."""
    command = [sys.executable, EXAMPLES / f"{name}.py", folder, *flags.split()]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return list(map(float, re.findall(pattern, output)))


@pytest.mark.slow
def test_ppo_learns_to_close_the_drawer(tmp_path):
    at_first, *_, official = printed(
        "ppo", "--rounds 8 --episodes 10", r"(\d+)(?: of \d+ training|%)", tmp_path
    )
    assert at_first <= 3 and official >= 80


@pytest.mark.slow
def test_cloning_from_the_state_solves_official_starts(tmp_path):
    flags = "--demos 64 --rounds 1 --episodes 20"
    (successes,) = printed("bc_state", flags, r"(\d+) of 20 official", tmp_path)
    assert successes >= 10


@pytest.mark.slow
def test_cloning_from_pictures_fits_its_demonstrations(tmp_path, opengl):
    flags = "--demos 1 --rounds 10 --updates 10"
    first, *_, last = printed("bc_pixels", flags, r"loss (\S+)", tmp_path)
    assert last < first / 2


@pytest.mark.slow
def test_replay_forgets_less_than_sequential_learning(tmp_path):
    flags = "--demos 32 --rounds 1 --episodes 10"
    sequential, replay = printed("lifelong", flags, r"NBT (\S+),", tmp_path)
    assert sequential > 0.3 and replay < sequential / 2
