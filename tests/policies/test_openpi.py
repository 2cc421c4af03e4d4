import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from policies.mocks import ask_once, observations, openpi_server

import libero_mjx as lm
from libero_mjx.policies.host import state_vector

OPENPI = os.environ.get("LIBERO_OPENPI_PYTHON")


def test_a_request_is_one_observation_with_openpis_keys_and_types():
    seen = observations(1)
    seen["agentview_rgb"][:] = 0
    seen["agentview_rgb"][0, :128, :64] = (10, 20, 30)
    seen["eye_in_hand_rgb"][:] = 7
    with openpi_server() as server:
        ask_once(lm.OpenPiPolicy(server.address), seen)
    (request,) = server.requests
    assert request.pop("prompt") == "task 0"
    assert {key: (x.shape, x.dtype.str) for key, x in request.items()} == {
        "observation/image": ((224, 224, 3), "|u1"),
        "observation/wrist_image": ((224, 224, 3), "|u1"),
        "observation/state": ((8,), "<f8"),
    }
    corners = request["observation/image"][::223, ::223].tolist()
    assert corners == [[[10, 20, 30], [0, 0, 0]], [[0, 0, 0], [0, 0, 0]]]
    assert (request["observation/wrist_image"] == 7).all()
    np.testing.assert_array_equal(request["observation/state"], state_vector(seen)[0])


def test_each_env_gets_the_first_rows_of_its_own_chunk_unchanged():
    with openpi_server() as server:
        chunks = ask_once(lm.OpenPiPolicy(server.address), observations(5))
    rows = np.arange(5)[:, None] + np.arange(5) / 100
    np.testing.assert_allclose(chunks, np.tile(rows[..., None], 7), rtol=1e-6)


@pytest.mark.parametrize(("api_key", "header"), [(None, None), ("word", "Api-Key word")])
def test_the_handshake_has_the_key_and_offers_no_compression(api_key, header):
    with openpi_server() as server:
        ask_once(lm.OpenPiPolicy(f"ws://{server.address}", api_key=api_key), observations(1))
    assert server.headers[0].get("Authorization") == header
    assert "Sec-WebSocket-Extensions" not in server.headers[0]


@pytest.mark.slow
@pytest.mark.skipif(not OPENPI, reason="LIBERO_OPENPI_PYTHON names no Python with openpi-client")
def test_the_real_codec_reads_our_bytes_and_resizes_to_the_same_pixels(tmp_path):
    seen = observations(1)
    np.save(tmp_path / "frames.npy", np.vstack([seen["agentview_rgb"], seen["eye_in_hand_rgb"]]))
    command = [OPENPI, Path(__file__).with_name("scripts") / "openpi_peer.py", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as peer:
        port = int(peer.stdout.readline())
        (chunk,) = ask_once(lm.OpenPiPolicy(f"127.0.0.1:{port}", retries=0), seen)
    np.testing.assert_allclose(chunk, np.arange(70).reshape(7, 10).T[:5] / 100, rtol=1e-6)
    with np.load(tmp_path / "seen.npz") as theirs:
        assert (theirs["is_same"], theirs["prompt"]) == (True, "task 0")
        pictures = [theirs["observation/image"], theirs["observation/wrist_image"]]
        np.testing.assert_array_equal(pictures, theirs["resized"], strict=True)
        np.testing.assert_array_equal(theirs["observation/state"], state_vector(seen)[0])
