"""A policy that is a function in another Python, which may have any NumPy and no libero_mjx."""

import contextlib
import runpy
import shutil
import subprocess
import weakref
from pathlib import Path
from typing import Any

from libero_mjx._util.files import shipped
from libero_mjx.errors import MissingFileError, UnavailableError
from libero_mjx.policies.host import CallablePolicy, Observations

_CLIENT = shipped("client") / "libero" / "libero"


class OtherPythonPolicy(CallablePolicy):
    """Its process starts at the first query, and ends with this object or with this process."""

    def __init__(self, python: str | Path, source: str, attribute: str, name: str) -> None:
        if not (program := shutil.which(Path(python).expanduser())):
            raise MissingFileError(f"There is no Python {python}.")
        self._arguments = program, source, attribute, name
        super().__init__(
            _Worker([program, str(_CLIENT / "_policy_worker.py"), source, attribute]), name
        )

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        return OtherPythonPolicy, self._arguments


class _Worker:
    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._wire = runpy.run_path(str(_CLIENT / "_wire.py"))

    def __call__(self, observations: Observations) -> Any:
        process = self._process = self._process or self._started()
        try:
            self._wire["send"](process.stdin, observations)
            return self._wire["receive"](process.stdout)
        except (EOFError, BrokenPipeError):
            raise UnavailableError(
                f"The policy's process, {self._command[0]}, ended with status {process.wait()}. "
                "What it printed is above."
            ) from None

    def _started(self) -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        # Ctrl-C is for the evaluation.
        process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, start_new_session=True)
        weakref.finalize(self, _stop, process)
        return process


def _stop(process: subprocess.Popen[bytes]) -> None:
    """The policy gets a moment to write its own logs."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=10)
    process.kill()
    process.wait()
