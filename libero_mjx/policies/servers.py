"""Spreads requests over servers, and tries a failed one again a bounded number of times."""

import queue
import threading
import time
import urllib.parse
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np

from libero_mjx.errors import InvalidValueError, UnavailableError, whole_number

# After this many requests in a row have used up their retries, the run stops.
_GIVE_UP_AFTER = 3


class BadReplyError(Exception):
    """The server answered with an error, or with something that is not actions."""


class Connection(Protocol):
    """It connects when it is first used, and again after `close`."""

    address: str

    def request(self, message: Any) -> Any: ...

    def close(self) -> None: ...


def addresses_of(servers: str | Sequence[str], schemes: Sequence[str], port: int) -> list[str]:
    """Each as `scheme://host:port`, from that or from `host` or `host:port`."""
    addresses = []
    for server in [servers] if isinstance(servers, str) else servers:
        text = server.strip()
        try:
            url = urllib.parse.urlsplit(text if "://" in text else f"{schemes[0]}://{text}")
            if url.port is None and url.scheme != "wss":
                url = url._replace(netloc=f"{url.netloc}:{port}")
            is_valid = url.scheme in schemes and url.hostname
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InvalidValueError(
                f"A server is host:port or {schemes[0]}://host:port, not {server!r}."
            )
        addresses.append(url.geturl())
    if not addresses:
        raise InvalidValueError("Name at least one server.")
    return addresses


def check_patience(timeout: float, retries: int) -> None:
    whole_number("retries", retries, least=0, most=100)
    if not 0 < timeout < 1e6:
        raise InvalidValueError(f"timeout must be a number of seconds above 0, not {timeout}.")


def checked_chunks(actions: Any, leading: tuple[int, ...], wanted: int, width: int) -> np.ndarray:
    """The first `wanted` rows of each chunk in a reply."""
    if not isinstance(actions, np.ndarray) or actions.dtype.kind not in "fiu":
        raise BadReplyError("the reply holds no array of actions")
    if actions.ndim != len(leading) + 2 or (*actions.shape[:-2], actions.shape[-1]) != (
        *leading,
        width,
    ):
        shape = ", ".join(map(str, (*leading, "H", width)))
        raise BadReplyError(f"the actions have shape {actions.shape}, not ({shape})")
    if actions.shape[-2] < wanted:
        raise BadReplyError(f"the chunk has {actions.shape[-2]} actions, and {wanted} are needed")
    if not np.isfinite(actions[..., :wanted, :]).all():
        raise BadReplyError("the actions hold NaN or infinity")
    return actions[..., :wanted, :].astype(np.float32)


class ServerPool:
    def __init__(self, connections: Sequence[Connection], retries: int) -> None:
        self._connections, self._retries = connections, retries
        self._idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        for connection in connections:
            self._idle.put(connection)
        self._threads = ThreadPoolExecutor(len(connections), "libero-mjx-policy")
        self._lock = threading.Lock()
        self._failures: list[str] = []  # since the last good reply
        self._is_closed = False

    def __enter__(self) -> "ServerPool":
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_closed = True
        self._threads.shutdown(cancel_futures=True)
        for connection in self._connections:
            connection.close()

    def submit(self, message: Callable[[], Any], read: Callable[[Any], Any]) -> Future[Any]:
        """The future gives `read(reply)`, or a string that says what went wrong."""
        if len(self._failures) >= _GIVE_UP_AFTER:
            raise UnavailableError(
                f"{_GIVE_UP_AFTER} requests in a row failed, so the run stops. {self._failures[0]}"
            )
        return self._threads.submit(lambda: self._request(message(), read))

    def _request(self, message: Any, read: Callable[[Any], Any]) -> Any:
        problem = "The run was stopped."
        for attempt in range(1 + self._retries):
            if self._is_closed or len(self._failures) >= _GIVE_UP_AFTER:
                return (self._failures or [problem])[0]
            time.sleep(min(0.1 * (2**attempt - 1), 5))
            # The one that has been idle longest, so a retry goes to another server if it can.
            connection = self._idle.get()
            try:
                result = read(connection.request(message))
            except Exception as error:  # a reply can be wrong in any way, and so fail in any way
                connection.close()
                cause = " ".join(str(error).split())[-300:] or type(error).__name__
                problem = f"{connection.address} failed on attempt {attempt + 1}, the last: {cause}"
            else:
                with self._lock:
                    if len(self._failures) < _GIVE_UP_AFTER:
                        self._failures.clear()
                return result
            finally:
                self._idle.put(connection)
        with self._lock:
            self._failures.append(problem)
        return problem
