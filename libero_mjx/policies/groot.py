"""A client of GR00T's ZeroMQ server: N1.5's, or a later one with `--use-sim-policy-wrapper`."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.errors import require_extra, unknown
from libero_mjx.policies import wire
from libero_mjx.policies.host import Answers, Ask, HostPolicy, Observations, state_vector
from libero_mjx.policies.servers import (
    BadReplyError,
    ServerPool,
    addresses_of,
    check_patience,
    checked_chunks,
)

_ENCODINGS = ("msgpack_numpy", "npy", "n1.5")
# The three angles are axis-angle components, despite their names.
_PARTS = ("x", "y", "z", "roll", "pitch", "yaw", "gripper")


class Gr00tPolicy(HostPolicy):
    """Asks one or more GR00T servers. Each gets its share of a batch in one request.

    Args:
        servers: Each `host:port`. They must hold the same model.
        encoding: Of the requests: `"msgpack_numpy"`, `"npy"` for early servers of N1.6, or
            `"n1.5"`.
        api_key: Sent as `api_token`.
        timeout: Seconds to wait for a reply.
        retries: Further tries of a request that fails.
        name: What results call the policy.
    """

    cameras = ("agentview", "eye_in_hand")
    protocol = "groot"
    batches_in_flight = 2

    def __init__(
        self,
        servers: str | Sequence[str] = "localhost:5555",
        *,
        encoding: str = "msgpack_numpy",
        api_key: str | None = None,
        timeout: float = 15.0,
        retries: int = 3,
        name: str = "groot",
    ) -> None:
        for module in ("msgpack", "zmq"):
            require_extra(module, "remote")
        if encoding not in _ENCODINGS:
            raise unknown("encoding", encoding, _ENCODINGS)
        check_patience(timeout, retries)
        self._addresses = addresses_of(servers, ("tcp",), 5555)
        self._encoding, self._api_key = encoding, api_key
        self._timeout, self._retries, self.name = timeout, retries, name

    @contextlib.contextmanager
    def connect(self, action_size: int = ACTION_SIZE) -> Iterator[Ask]:
        """Opens the connections for one run. Only the evaluation calls this."""
        connections = [_Connection(address) for address in self._addresses]

        def ask(observations: Observations, wanted: int | None) -> Callable[[], Answers]:
            envs = np.arange(len(observations["steps"]))
            shares = np.array_split(envs, min(len(connections), len(envs)))
            futures = [
                pool.submit(
                    functools.partial(self._request, observations, share),
                    functools.partial(self._actions, len(share), wanted or 1),
                )
                for share in shares
            ]

            def answers() -> Answers:
                replies = zip(shares, (future.result() for future in futures), strict=True)
                return [
                    answer
                    for share, reply in replies
                    for answer in ([reply] * len(share) if isinstance(reply, str) else reply)
                ]

            return answers

        with ServerPool(connections, self._timeout, self._retries) as pool:
            yield ask

    def _request(self, observations: Observations, envs: np.ndarray) -> bytes:
        state = state_vector(observations)[envs, None].astype(np.float32)
        parts = zip(_PARTS, np.split(state, range(1, len(_PARTS)), axis=2), strict=True)
        observation = {
            "video.image": observations["agentview_rgb"][envs, None],
            "video.wrist_image": observations["eye_in_hand_rgb"][envs, None],
            **{f"state.{name}": values for name, values in parts},
            "annotation.human.action.task_description": [
                observations["instruction"][env] for env in envs
            ],
        }
        message = {"endpoint": "get_action"} | (
            {"api_token": self._api_key} if self._api_key else {}
        )
        if self._encoding == "n1.5":
            return wire.pack(message | {"data": observation}, "npy")
        data = {"observation": observation, "options": None}
        return wire.pack(message | {"data": data}, self._encoding)

    def _actions(self, count: int, wanted: int, reply: Any) -> np.ndarray:
        if isinstance(reply, dict) and "error" in reply:
            problem = f"the server reports: {reply['error']}"
            if self._encoding != "n1.5":
                problem += " (a server of GR00T N1.5 needs the encoding 'n1.5')"
            raise BadReplyError(problem)
        # From N1.6 on, the actions come in a list with an info.
        actions = reply[0] if isinstance(reply, list) and reply else reply
        if not isinstance(actions, dict):
            raise BadReplyError("the reply is not a list of actions and info")
        if "action.x" not in actions:
            raise BadReplyError(
                "there is no action.x: start the server with --use-sim-policy-wrapper, or for N1.5 "
                "with LIBERO's data config"
            )
        *moves, gripper = (
            checked_chunks(actions.get(f"action.{name}"), (count,), wanted, 1) for name in _PARTS
        )
        # The model's gripper runs from 0, shut, to 1, open.
        gripper = np.where(np.isfinite(gripper), -np.sign(gripper - 0.5), gripper)
        return np.concatenate([*moves, gripper], axis=2)


class _Connection:
    def __init__(self, address: str) -> None:
        self.address = address
        self._socket: Any = None

    async def request(self, message: bytes) -> Any:
        import zmq.asyncio

        if self._socket is None:
            self._socket = zmq.asyncio.Context.instance().socket(zmq.REQ)
            self._socket.linger, self._socket.ipv6 = 0, "[" in self.address
            self._socket.connect(self.address)
        await self._socket.send(message)
        frame = await self._socket.recv()
        if frame == b"ERROR":
            raise BadReplyError("the server reports an error")
        return wire.unpack(frame)

    async def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = None
