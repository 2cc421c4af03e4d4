"""A server made of `openpi-client`'s codec, for one request. It runs where NumPy 1 is installed.

It saves the request, and what that package makes of the pictures in the folder's frames.npy.
"""

import sys
import threading
from pathlib import Path

import numpy as np
from openpi_client import image_tools, msgpack_numpy
from websockets.sync.server import serve

folder, is_over = Path(sys.argv[1]), threading.Event()


def talk(connection):
    try:
        connection.send(msgpack_numpy.packb({"reset_pose": np.zeros(7)}))
        frame = connection.recv()
        request = msgpack_numpy.unpackb(frame)
        resized = image_tools.resize_with_pad(np.load(folder / "frames.npy"), 224, 224)
        is_same = msgpack_numpy.packb(request) == frame
        np.savez(folder / "seen.npz", resized=resized, is_same=is_same, **request)
        actions = np.arange(70.0).reshape(7, 10).T / 100
        timing = {"infer_ms": np.float32(2.5)}
        connection.send(msgpack_numpy.packb({"actions": actions, "policy_timing": timing}))
    finally:
        is_over.set()


with serve(talk, "127.0.0.1", 0, compression=None, max_size=None) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.socket.getsockname()[1], flush=True)
    is_over.wait(60)
