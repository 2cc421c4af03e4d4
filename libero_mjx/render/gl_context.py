"""Finds a headless OpenGL, and keeps the one thread that may talk to it."""

import functools
import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import mujoco

from libero_mjx.errors import UnavailableError

HOW_TO_INSTALL = "On Debian or Ubuntu, install libosmesa6, or libegl1 if there is a GPU."
_PROBE = """
import mujoco
context = mujoco.GLContext(1, 1)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 50).free()
from OpenGL import GL
print(GL.glGetString(GL.GL_RENDERER).decode())
"""


def backend() -> str | None:
    return _probed()[0]


def driver() -> str:
    """What OpenGL calls its renderer, such as the name of a GPU."""
    return _probed()[1]


def draws_on_gpu() -> bool:
    """EGL falls back on Mesa's software without a word, as in a container with no graphics."""
    return bool(backend()) and not any(name in driver() for name in ("llvmpipe", "softpipe"))


@functools.cache
def _probed() -> tuple[str | None, str]:
    """The first backend that works. Each is tried in a child, since a process can load only one."""
    chosen = (
        os.environ.get("MUJOCO_GL", "").lower() or os.environ.get("PYOPENGL_PLATFORM", "").lower()
    )
    for name in [chosen] if chosen else ["egl", "osmesa"] if sys.platform == "linux" else ["on"]:
        environment = os.environ | {"MUJOCO_GL": name}
        probe = subprocess.run([sys.executable, "-c", _PROBE], env=environment, capture_output=True)
        if probe.returncode == 0:
            return name, probe.stdout.decode(errors="replace").strip()
    return None, ""


def require() -> None:
    if backend() is None:
        chosen = os.environ.get("MUJOCO_GL")
        raise UnavailableError(
            f"OpenGL does not work here{f' with MUJOCO_GL={chosen}' if chosen else ''}. "
            f"{HOW_TO_INSTALL} The renderer 'raster' needs neither."
        )


@functools.cache
def thread() -> ThreadPoolExecutor:
    """A context belongs to one thread, and XLA calls back from any."""
    return ThreadPoolExecutor(1, "libero-mjx-opengl")


@functools.cache
def context() -> Any:
    """For calls on `thread()`. Pictures go to offscreen buffers, so its size does not matter."""
    name = backend()
    was_set = "PYOPENGL_PLATFORM" in os.environ
    module: Any = importlib.import_module(f"mujoco.{name}") if name in ("egl", "osmesa") else mujoco
    if not was_set:
        # The import sets it, which would break a child process that uses another backend.
        os.environ.pop("PYOPENGL_PLATFORM", None)
    return module.GLContext(1, 1)
