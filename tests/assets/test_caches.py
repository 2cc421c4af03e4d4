"""The caches of settled starts and compiled programs, damaged or unwritable."""

import os
import subprocess
import sys

import pytest
from helpers import BOWL_ON_PLATE, assert_same_bits, shared_env

from libero_mjx.sim import settling

COMPILE = """
import resource, sys
import jax
from libero_mjx._jax.compile_cache import enable_compilation_cache
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
if sys.argv[1:]:  # a disk that fills up in the middle of a file, for root too
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
enable_compilation_cache()
print(jax.jit(lambda x: 2 * x + 1)(20))
"""


def compile_with(cache, *flags):
    variables = {name: value for name, value in os.environ.items() if "COMPILATION" not in name}
    done = subprocess.run(
        [sys.executable, "-B", "-c", COMPILE, *flags],
        env=variables | {"LIBERO_MJX_CACHE": str(cache)},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "41\n", done.stderr
    return done.stderr


def test_programs_compile_without_a_cache_folder(tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    assert "LIBERO_MJX_CACHE" in compile_with(tmp_path / "cache")


def test_programs_compile_on_a_full_disk_and_after_it(tmp_path):
    assert "Error writing persistent compilation cache" in compile_with(tmp_path, "full")
    assert [path.stat().st_size for path in (tmp_path / "xla").iterdir()] == [100]
    compile_with(tmp_path)


def test_settled_starts_survive_a_damaged_or_full_cache(tmp_path, monkeypatch, full_disk):
    settled = []

    def shift(_simulator, _settings, bank):  # in place of physics, which takes seconds to compile
        settled.append(bank.replace(qpos=bank.qpos + 1))
        return settled[-1]

    def starts():
        simulator = shared_env(BOWL_ON_PLATE).simulator
        return settling.settled_starts(simulator, {0: simulator.starts.unsettled(0)})

    monkeypatch.setattr(settling, "_settle", shift)
    monkeypatch.setattr(settling, "cache_dir", lambda: tmp_path)
    with full_disk(), pytest.warns(UserWarning, match="Cannot cache settled starts.*No space"):
        expected = starts()
    assert not list(tmp_path.rglob("*.*"))
    assert_same_bits(starts(), expected)
    (path,) = tmp_path.rglob("*.npz")
    path.write_bytes(path.read_bytes()[:-100])
    for _ in range(2):  # settled again, and then read
        assert_same_bits(starts(), expected)
    assert len(settled) == 3
