"""Finds the simulator: in this process if it is installed here, or else as a command."""

from __future__ import annotations

import os
import shutil
import sys
import threading
from typing import Any

from libero.libero._child import Child
from libero.libero._errors import HAS_SIMULATOR, UnavailableError

COMMAND_VARIABLE = "LIBERO_MJX_COMMAND"
# They are meant for the script's Python, and could break the simulator's.
_OF_THIS_PYTHON = ("PYTHONPATH", "PYTHONHOME")


class InProcess:
    is_usable = True

    def __init__(self) -> None:
        from libero_mjx.adapters.upstream import backend

        self.backend: Any = backend
        self.open_task = backend.open_task

    def disown(self) -> None:
        self.is_usable = False


_host: InProcess | Child | None = None
_lock = threading.Lock()


def host() -> InProcess | Child:
    global _host
    with _lock:
        if _host is None or not _host.is_usable:
            _host = _connect()
        return _host


def backend() -> Any:
    """The functions of `libero_mjx.adapters.upstream.backend`."""
    return host().backend


def _connect() -> InProcess | Child:
    named = os.environ.get(COMMAND_VARIABLE)
    if HAS_SIMULATOR and not named:
        from libero_mjx._util.forks import has_lost_threads

        if has_lost_threads():
            return Child([sys.executable, "-m", "libero_mjx"], os.environ)
        return InProcess()
    if command := shutil.which(os.path.expanduser(named or "libero-mjx")):  # noqa: PTH111
        return Child([command], {k: v for k, v in os.environ.items() if k not in _OF_THIS_PYTHON})
    problem = (
        f"{COMMAND_VARIABLE} is {named!r}, which is no program" if named else "It is not on PATH"
    )
    raise UnavailableError(
        f"Cannot start the simulator, `libero-mjx`. {problem}. Install libero-mjx with Python 3.11 "
        f"or newer, and put its command on PATH or its path in {COMMAND_VARIABLE}."
    )


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()  # another thread may have held it
    if _host is not None:
        _host.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
