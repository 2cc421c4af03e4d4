import json

import pytest

from libero_mjx.cli import main
from libero_mjx.render import gl_context
from libero_mjx.scene import objects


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
