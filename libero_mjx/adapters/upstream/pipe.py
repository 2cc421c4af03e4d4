"""Answers a client that has started this process, until the client's end of the pipe closes."""

import contextlib
import itertools
import os
import traceback
import warnings
from typing import Any

from libero_mjx.adapters.upstream.imports import install
from libero_mjx.errors import LiberoError, UnavailableError


def serve(client_version: int) -> None:
    install()
    from libero.libero import _wire

    if client_version != _wire.VERSION:
        raise UnavailableError(
            "libero-mjx-client is of another release than libero-mjx. Install both from one clone."
        )
    requests, replies = _wire.take_standard_streams()
    from libero_mjx.adapters.upstream import backend  # only now, since JAX and Warp may print

    opened: dict[int, Any] = {0: backend}
    numbers = itertools.count(1)
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            number, method, arguments, dropped, surroundings = _wire.receive(requests)
            for each in dropped:
                del opened[each]
            result = failure = None
            with warnings.catch_warnings(record=True) as caught:
                try:
                    if surroundings:
                        _adopt(*surroundings)
                    result = getattr(opened[number], method)(*arguments)
                    if method == "open_task":
                        task, result = result, next(numbers)
                        opened[result] = task
                except Exception as error:
                    is_expected = isinstance(error, LiberoError | OSError)
                    message = str(error) if is_expected else traceback.format_exc()
                    bases = _wire.builtin_bases(type(error)) if is_expected else [RuntimeError]
                    failure = type(error).__name__, bases, message
            warned = [(str(x.message), _wire.builtin_bases(x.category)[0]) for x in caught]
            _wire.send(replies, (result, failure, warned))


def _adopt(folder: str, variables: dict[str, str]) -> None:
    os.chdir(folder)
    for name in [name for name in os.environ if name.startswith("LIBERO_")]:
        del os.environ[name]
    os.environ.update(variables)
