"""Policy servers on loopback, which share no code with the clients."""

import contextlib
import dataclasses
import io
import socket
import threading
from collections.abc import Callable

import msgpack
import msgpack_numpy
import numpy as np
import zmq
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

PARTS = ("x", "y", "z", "roll", "pitch", "yaw", "gripper")
DROP, SILENCE = object(), object()
PATIENCE = 60  # seconds after which a test that waits for another thread has failed


@dataclasses.dataclass
class Server:
    """`answer` takes a request, and gives a reply, raw bytes, text, `DROP` or `SILENCE`."""

    answer: Callable
    address: str = ""
    requests: list = dataclasses.field(default_factory=list)
    headers: list = dataclasses.field(default_factory=list)

    def reply_to(self, request):
        self.requests.append(request)
        return self.answer(request)


def observations(count, seed=0):
    """Env i has x = i."""
    rng = np.random.default_rng(seed)
    quats = rng.normal(size=(count, 4))
    numbers = {
        "eef_pos": np.column_stack([np.arange(count), rng.random((count, 2))]),
        "eef_quat": quats / np.linalg.norm(quats, axis=1, keepdims=True),
        "gripper_joint_pos": rng.random((count, 2)) * (0.04, -0.04),
    }
    return {name: values.astype(np.float32) for name, values in numbers.items()} | {
        "agentview_rgb": rng.integers(256, size=(count, 256, 256, 3), dtype=np.uint8),
        "eye_in_hand_rgb": rng.integers(256, size=(count, 256, 256, 3), dtype=np.uint8),
        "instruction": [f"task {env}" for env in range(count)],
        "steps": np.zeros(count, np.int32),
    }


def ask_once(policy, seen, wanted=5):
    with policy.connect() as ask:
        return ask(seen, wanted)()


def in_turn(*first, then):
    """Gives these replies to the first requests."""
    replies = list(first)
    return lambda request: replies.pop(0) if replies else then(request)


def openpi_echo(request):
    """Row t of the chunk is x + t / 100."""
    rows = request["observation/state"][0] + np.arange(10) / 100
    return {"actions": np.tile(rows[:, None], 7), "server_timing": {"infer_ms": 1.5}}


def groot_echo(request):
    """As `openpi_echo`, with the gripper open."""
    x = request["data"]["observation"]["state.x"]
    rows = (x + np.arange(16)[:, None] / 100).astype(np.float32)
    actions = {f"action.{part}": rows for part in PARTS}
    return [actions | {"action.gripper": np.ones_like(rows)}, {}]


@contextlib.contextmanager
def openpi_server(answer=openpi_echo, greeting=None):
    def encode(array):
        fields = {b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}
        return {b"__ndarray__": True, **fields}

    def decode(fields):
        if b"__ndarray__" not in fields:
            return fields
        return np.ndarray(fields[b"shape"], fields[b"dtype"], fields[b"data"])

    def talk(connection):
        server.headers.append(connection.request.headers)
        with contextlib.suppress(ConnectionClosed):
            connection.send(msgpack.packb(greeting or {}))
            for frame in connection:
                reply = server.reply_to(msgpack.unpackb(frame, object_hook=decode))
                if reply is DROP:
                    connection.socket.shutdown(socket.SHUT_RDWR)
                elif isinstance(reply, bytes | str):
                    connection.send(reply)
                elif reply is not SILENCE:
                    connection.send(msgpack.packb(reply, default=encode))

    with serve(talk, "127.0.0.1", 0, max_size=None) as listener:
        server = Server(answer, f"127.0.0.1:{listener.socket.getsockname()[1]}")
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield server


def _to_npy(array):
    np.save(file := io.BytesIO(), array)
    return {"__ndarray_class__": True, "as_npy": file.getvalue()}


def _from_npy(fields):
    return np.load(io.BytesIO(fields["as_npy"])) if "__ndarray_class__" in fields else fields


GROOT_CODECS = {
    "msgpack_numpy": (msgpack_numpy.encode, msgpack_numpy.decode),
    "npy": (_to_npy, _from_npy),
}


@contextlib.contextmanager
def groot_server(answer=groot_echo, encoding="msgpack_numpy"):
    encode, decode = GROOT_CODECS[encoding]
    is_over = threading.Event()

    def talk():
        while not is_over.is_set():
            if router.poll(10):
                *sender, frame = router.recv_multipart()
                reply = server.reply_to(msgpack.unpackb(frame, object_hook=decode))
                if reply is not SILENCE:
                    is_raw = isinstance(reply, bytes)
                    frame = reply if is_raw else msgpack.packb(reply, default=encode)
                    router.send_multipart([*sender, frame])

    # To a client, ROUTER is a REP socket that can leave a request unanswered.
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.linger = 0
        server = Server(answer, f"127.0.0.1:{router.bind_to_random_port('tcp://127.0.0.1')}")
        (thread := threading.Thread(target=talk)).start()
        try:
            yield server
        finally:
            is_over.set()
            thread.join()


@contextlib.contextmanager
def dead_port(is_listening=False):
    """A port of ours that refuses connections, or accepts them and says nothing."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        if is_listening:
            holder.listen()
        yield f"127.0.0.1:{holder.getsockname()[1]}"
