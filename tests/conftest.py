import pytest

from libero_mjx.render import gl_context


@pytest.fixture
def opengl():
    if not gl_context.backend():
        pytest.skip("There is no OpenGL")
