import gc
import json
from pathlib import Path

import jax
import pytest

from libero_mjx.cli import main
from libero_mjx.render import gl_context
from libero_mjx.scene import objects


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
