"""A client of OpenPI's WebSocket policy server."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.errors import require_extra
from libero_mjx.policies import wire
from libero_mjx.policies.host import Answers, Ask, HostPolicy, Observations, state_vector
from libero_mjx.policies.servers import (
    BadReplyError,
    ServerPool,
    addresses_of,
    check_patience,
    checked_chunks,
)

_MODEL_SIZE = 224
# One request is on its way while the server works on another.
_CONNECTIONS_PER_SERVER = 2


class OpenPiPolicy(HostPolicy):
    """Asks one or more OpenPI servers for actions.

    Args:
        servers: Each `host:port` or a `ws://` or `wss://` address. They must hold the same model.
        api_key: Sent as `Authorization: Api-Key`.
        timeout: Seconds to wait for a reply. A server's first one includes its compilation.
        retries: Further tries of a request that fails.
        name: What results call the policy.
    """

    cameras = ("agentview", "eye_in_hand")
    protocol = "openpi"
    batches_in_flight = 2

    def __init__(
        self,
        servers: str | Sequence[str] = "localhost:8000",
        *,
        api_key: str | None = None,
        timeout: float = 120.0,
        retries: int = 3,
        name: str = "openpi",
    ) -> None:
        for module in ("msgpack", "websockets"):
            require_extra(module, "remote")
        check_patience(timeout, retries)
        self._addresses = addresses_of(servers, ("ws", "wss"), 8000)
        self._api_key, self._timeout, self._retries, self.name = api_key, timeout, retries, name

    @contextlib.contextmanager
    def connect(self, action_size: int = ACTION_SIZE) -> Iterator[Ask]:
        """Opens the connections for one run. Only the evaluation calls this."""
        addresses = self._addresses * _CONNECTIONS_PER_SERVER
        connections = [_Connection(address, self._api_key) for address in addresses]

        def ask(observations: Observations, wanted: int | None) -> Callable[[], Answers]:
            def read(reply: Any) -> np.ndarray:
                actions = reply.get("actions") if isinstance(reply, dict) else None
                return checked_chunks(actions, (), wanted or 1, ACTION_SIZE)

            futures = [
                pool.submit(functools.partial(_request, observations, env, state), read)
                for env, state in enumerate(state_vector(observations))
            ]
            return lambda: [future.result() for future in futures]

        with ServerPool(connections, self._timeout, self._retries) as pool:
            yield ask

    def greetings(self) -> list[Any]:
        async def greeting(address: str) -> list[Any]:
            connection = _Connection(address, self._api_key)
            try:
                return [await asyncio.wait_for(connection.open(), min(self._timeout, 10))]
            except Exception:  # the run will say what is wrong with this server
                return []
            finally:
                await connection.close()

        # In a thread, since a notebook's has an event loop already.
        with ThreadPoolExecutor() as pool:
            answers = pool.map(lambda address: asyncio.run(greeting(address)), self._addresses)
            return [metadata for answer in answers for metadata in answer]


def _request(observations: Observations, env: int, state: np.ndarray) -> bytes:
    def picture(camera: str) -> np.ndarray:
        image = Image.fromarray(observations[f"{camera}_rgb"][env])
        return np.asarray(image.resize((_MODEL_SIZE,) * 2, Image.Resampling.BILINEAR))

    message = {
        "observation/image": picture("agentview"),
        "observation/wrist_image": picture("eye_in_hand"),
        "observation/state": state,
        "prompt": observations["instruction"][env],
    }
    return wire.pack(message, "openpi")


class _Connection:
    def __init__(self, address: str, api_key: str | None) -> None:
        self.address = address
        self._headers = {"Authorization": f"Api-Key {api_key}"} if api_key else None
        self._socket: Any = None

    async def open(self) -> Any:
        """The server speaks first, with its metadata."""
        from websockets.asyncio.client import connect

        self._socket = await connect(
            self.address,
            compression=None,
            max_size=None,
            additional_headers=self._headers,
            # A server answers neither a handshake nor a ping while its model compiles.
            open_timeout=None,
            ping_interval=None,
        )
        return await self._receive()

    async def request(self, message: bytes) -> Any:
        if self._socket is None:
            await self.open()
        await self._socket.send(message)
        return await self._receive()

    async def close(self) -> None:
        socket, self._socket = self._socket, None
        if socket is not None:
            # Its own `close_timeout` does not cover a write to a server that has stopped reading.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(socket.close(), 0.5)
            socket.transport.abort()

    async def _receive(self) -> Any:
        frame = await self._socket.recv()
        if isinstance(frame, str):
            raise BadReplyError(f"the server reports: {frame}")
        return wire.unpack(frame)
