import gc
import json
import os
from pathlib import Path

import jax
import pytest

from libero_mjx.cli import main
from libero_mjx.render import gl_context
from libero_mjx.scene import objects


def pytest_configure(config):
    """Compiling is most of the quick tests' time, so XLA leaves their code unoptimised."""
    if config.option.markexpr == "not slow":
        flags = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
        if jax.__version_info__ < (0, 11):  # later versions stop at this flag
            flags += " --xla_cpu_use_fusion_emitters=false"
        os.environ.setdefault("XLA_FLAGS", flags)


def pytest_sessionfinish():
    """xdist interrupts a worker that takes 5 s to end, as collecting JAX's traces would."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def _free_compiled_programs():
    """Each takes memory mappings. Linux gives a process 65,530, and XLA aborts without them."""
    yield
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def own_registry():
    before = objects.registered()
    yield
    objects.restore(before)


@pytest.fixture
def opengl():
    if not gl_context.backend():
        pytest.skip("There is no OpenGL")


@pytest.fixture
def run(capsys):
    """Runs a command, and gives its JSON."""

    def run(*words):
        capsys.readouterr()
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run
