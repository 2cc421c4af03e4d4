"""The LIBERO benchmark on JAX and MJX. The names here are the public ones; the rest is private."""

import importlib
from typing import TYPE_CHECKING, Any

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.catalog import get_suite_names, get_suite_task_names, get_task_names, get_task_spec
from libero_mjx.errors import LiberoError

if TYPE_CHECKING:
    from libero_mjx.env import Env, make
    from libero_mjx.goals.check import compile_goal
    from libero_mjx.render.camera import Camera
    from libero_mjx.starts.bundle import load_state_bundle
    from libero_mjx.state import State
    from libero_mjx.suite import Suite, make_suite

__version__ = "0.1.0"
__all__ = [
    "Camera",
    "Env",
    "LiberoError",
    "State",
    "Suite",
    "TaskSpec",
    "compile_goal",
    "get_suite_names",
    "get_suite_task_names",
    "get_task_names",
    "get_task_spec",
    "load_state_bundle",
    "make",
    "make_suite",
]

# Loaded on first use, so that listing tasks imports neither JAX nor MuJoCo.
_MODULE_OF = {
    "Camera": "render.camera",
    "Env": "env",
    "make": "env",
    "compile_goal": "goals.check",
    "load_state_bundle": "starts.bundle",
    "State": "state",
    "Suite": "suite",
    "make_suite": "suite",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
