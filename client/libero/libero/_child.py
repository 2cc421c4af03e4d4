"""The simulator in a child process. It talks over its standard streams, and ends when they do."""

from __future__ import annotations

import contextlib
import functools
import os
import subprocess
import threading
import warnings
import weakref
from typing import Any, Callable, Mapping, Sequence

from libero.libero import _wire
from libero.libero._errors import LiberoError, UnavailableError
from libero.libero._script import surroundings

_BACKEND = 0  # the child's number for the module whose functions open everything else


class Child:
    def __init__(self, command: Sequence[str], variables: Mapping[str, str]) -> None:
        self._process = process = subprocess.Popen(
            [*command, "backend", str(_wire.VERSION)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=variables,
            start_new_session=True,  # Ctrl-C is for the script
        )
        assert process.stdin and process.stdout
        self._requests, self._replies = process.stdin, process.stdout
        self._lock = threading.Lock()
        self._dropped: list[int] = []
        self._stop = weakref.finalize(self, _stop, process)

    @property
    def is_usable(self) -> bool:
        return self._stop.alive

    @property
    def backend(self) -> Any:
        return _Remote(self, _BACKEND)

    def open_task(self, recipe: bytes) -> Any:
        task = _Remote(self, number := self.call(_BACKEND, "open_task", recipe))
        weakref.finalize(task, self._dropped.append, number)
        return task

    def call(self, number: int, method: str, *arguments: Any) -> Any:
        script = surroundings() if number == _BACKEND else None
        with self._lock:
            dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
            try:
                _wire.send(self._requests, (number, method, arguments, dropped, script))
                result, error, warned = _wire.receive(self._replies)
            except (EOFError, OSError) as cause:
                raise self._ended(cause) from None
            except BaseException:  # such as Ctrl-C: the reply would be taken for the next one
                self._stop()
                raise
        for message, category in warned:
            warnings.warn(message, category, stacklevel=2)
        if error:
            name, bases, message = error
            raise _error_class(name, *bases)(message)
        return result

    def disown(self) -> None:
        """In a forked copy of the script, whose open pipes would keep this child alive."""
        if self._stop.detach():
            with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
                for pipe in (self._requests, self._replies):
                    os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)
            self._process.poll()  # it learns that there is nothing to wait for

    def _ended(self, cause: Exception) -> UnavailableError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        status = self._process.returncode
        self._stop()
        if status is None:
            how = f"gave an answer that cannot be read ({cause})"
        else:
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return UnavailableError(
            f"The simulator's process {how}. What it printed is above. Envs keep their states, "
            "and the next call starts a new process."
        )


class _Remote:
    """An object in the child. Every attribute is a method."""

    def __init__(self, child: Child, number: int) -> None:
        self._child, self._number = child, number

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._child.call, self._number, method)


@functools.lru_cache(maxsize=None)
def _error_class(name: str, *bases: type[Exception]) -> type[Exception]:
    """Workers pickle their errors, and this class cannot be found by its name."""
    methods = {"__reduce__": lambda error: (_error, (name, bases, str(error)))}
    return type(name, (LiberoError, *bases), methods)


def _error(name: str, bases: Sequence[Any], message: str) -> Exception:
    return _error_class(name, *bases)(message)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """It holds nothing that the script does not have too."""
    process.kill()
    with contextlib.suppress(OSError), process:  # which closes the pipes, and waits
        pass
