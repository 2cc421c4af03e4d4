"""Spreads requests over servers, and tries a failed one again a bounded number of times."""

import asyncio
import collections
import logging
import numbers
import threading
import urllib.parse
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any, Protocol

import numpy as np

from libero_mjx.errors import InvalidValueError, UnavailableError, whole_number

# After this many requests in a row have used up their retries, the run stops.
_GIVE_UP_AFTER = 3
# After this many failed attempts in a row, a server's work goes to the others.
_DROP_AFTER = 3

_log = logging.getLogger("libero_mjx")


class BadReplyError(Exception):
    """The server answered with an error, or with something that is not actions."""


class Connection(Protocol):
    """It connects when it is first used, and again after `close`."""

    address: str

    async def request(self, message: bytes) -> Any: ...

    async def close(self) -> None: ...


def addresses_of(servers: str | Sequence[str], schemes: Sequence[str], port: int) -> list[str]:
    """Each as `scheme://host:port`, from that or from `host` or `host:port`."""
    addresses = []
    is_many = isinstance(servers, Iterable) and not isinstance(servers, str)
    for server in servers if is_many else [servers]:
        text = server.strip() if isinstance(server, str) else ""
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
    if not (isinstance(timeout, numbers.Real) and 0 < float(timeout) < 1e6):
        raise InvalidValueError(f"timeout must be a number of seconds above 0, not {timeout}.")


def checked_chunks(actions: Any, leading: tuple[int, ...], wanted: int, width: int) -> np.ndarray:
    """The first `wanted` rows of each chunk in a reply. NaN is the model's answer, and stays."""
    if not isinstance(actions, np.ndarray) or actions.dtype.kind not in "fiu":
        raise BadReplyError("the reply holds no array of actions")
    if actions.ndim < 2 or actions.shape != (*leading, actions.shape[-2], width):
        shape = ", ".join(map(str, (*leading, "H", width)))
        raise BadReplyError(f"the actions have shape {actions.shape}, not ({shape})")
    if actions.shape[-2] < wanted:
        raise BadReplyError(f"the chunk has {actions.shape[-2]} actions, and {wanted} are needed")
    with np.errstate(over="ignore"):
        return actions[..., :wanted, :].astype(np.float32)


class ServerPool:
    """Requests run in a thread of their own, as tasks: any wait in them can be cut short."""

    def __init__(self, connections: Sequence[Connection], timeout: float, retries: int) -> None:
        self._connections, self._timeout, self._retries = connections, timeout, retries
        self._idle = list(connections)
        self._addresses = {connection.address for connection in connections}
        self._strikes: collections.Counter[str] = collections.Counter()  # by address
        self._failures: list[str] = []  # since the last good reply
        # A request keeps its turn through its retries, so a dead server is found out early.
        self._turns = asyncio.Semaphore(len(connections))
        self._freed, self._closed = asyncio.Condition(), asyncio.Event()
        self._loop = asyncio.SelectorEventLoop()  # ZeroMQ cannot use Windows' default
        self._thread = threading.Thread(target=self._serve, name="libero-mjx-policy", daemon=True)

    def __enter__(self) -> "ServerPool":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()

    def submit(self, message: Callable[[], bytes], read: Callable[[Any], Any]) -> Future[Any]:
        """The future gives `read(reply)`, or a string that says what went wrong."""
        if self._has_given_up:
            raise UnavailableError(
                f"{_GIVE_UP_AFTER} requests in a row failed, so the run stops. {self._failures[0]}"
            )
        return asyncio.run_coroutine_threadsafe(self._request(message, read), self._loop)

    @property
    def _has_given_up(self) -> bool:
        return len(self._failures) >= _GIVE_UP_AFTER

    def _serve(self) -> None:
        async def until_closed() -> None:
            await self._closed.wait()
            requests = asyncio.all_tasks() - {asyncio.current_task()}
            for request in requests:
                request.cancel()
            await asyncio.gather(*requests, return_exceptions=True)
            await asyncio.gather(*(connection.close() for connection in self._connections))

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until_closed())

    async def _request(self, message: Callable[[], bytes], read: Callable[[Any], Any]) -> Any:
        async with self._turns:
            frame, tried = message(), set[str]()
            for attempt in range(1 + self._retries):
                if self._has_given_up:
                    return self._failures[0]
                await asyncio.sleep(min(0.1 * (2**attempt - 1), 5))
                connection = await self._take(avoid=tried)
                try:
                    result = read(await asyncio.wait_for(connection.request(frame), self._timeout))
                except Exception as error:  # a reply can be wrong in any way
                    cause = self._note_failure(connection.address, error)
                    tried.add(connection.address)
                    await connection.close()  # or a late reply would pass for the next request's
                else:
                    del self._strikes[connection.address]
                    if not self._has_given_up:
                        self._failures.clear()
                    return result
                finally:
                    async with self._freed:
                        self._idle.append(connection)
                        self._freed.notify_all()
            problem = f"Attempt {attempt + 1}, the last, failed at {connection.address}: {cause}"
            self._failures.append(problem)
            return problem

    async def _take(self, avoid: set[str]) -> Connection:
        """The one that has been idle longest, of the servers not yet tried if there are any."""

        def first_fit() -> Any:
            wanted = self._addresses - avoid or self._addresses
            return next((each for each in self._idle if each.address in wanted), None)

        async with self._freed:
            self._idle.remove(connection := await self._freed.wait_for(first_fit))
            return connection

    def _note_failure(self, address: str, error: Exception) -> str:
        # The end, since that is where a traceback names its error.
        cause = " ".join(str(error).split())[-300:] or type(error).__name__
        if isinstance(error, TimeoutError):
            cause = f"no reply within {self._timeout:g} s"
        self._strikes[address] += 1
        has_sound_peer = any(not self._strikes[other] for other in self._addresses)
        if self._strikes[address] >= _DROP_AFTER and address in self._addresses and has_sound_peer:
            self._addresses.remove(address)
            _log.warning("libero_mjx: going on without %s: %s", address, cause)
        return cause
