import numpy as np
import pytest
from policies.mocks import GROOT_CODECS, PARTS, ask_once, groot_echo, groot_server, observations

import libero_mjx as lm
from libero_mjx.policies.host import state_vector


@pytest.mark.parametrize("encoding", GROOT_CODECS)
def test_a_request_is_the_whole_batch_with_groots_keys_and_types(encoding):
    seen = observations(3)
    with groot_server(encoding=encoding) as server:
        chunks = ask_once(lm.Gr00tPolicy(server.address, encoding=encoding), seen, wanted=8)
    (request,) = server.requests
    sent = request["data"].pop("observation")
    assert request == {"endpoint": "get_action", "data": {"options": None}}
    assert sent.pop("annotation.human.action.task_description") == ["task 0", "task 1", "task 2"]
    state = state_vector(seen).astype(np.float32)[:, None]
    expected = {f"state.{part}": state[..., i : i + 1] for i, part in enumerate(PARTS[:6])}
    expected["state.gripper"] = seen["gripper_joint_pos"][:, None]
    expected["video.image"] = seen["agentview_rgb"][:, None]
    expected["video.wrist_image"] = seen["eye_in_hand_rgb"][:, None]
    assert sent.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_array_equal(sent[key], value, strict=True)
    rows = np.arange(3)[:, None] + np.arange(8) / 100
    np.testing.assert_allclose(np.array(chunks)[..., 0], rows, rtol=1e-6)


@pytest.mark.parametrize("encoding", GROOT_CODECS)
def test_replies_are_joined_in_order_and_the_gripper_is_remapped(encoding):
    actions = {f"action.{part}": np.full((1, 5, 1), i, np.float32) for i, part in enumerate(PARTS)}
    actions["action.gripper"][0, :, 0] = 0, 0.4, 0.5, 0.6, 1
    reply = [dict(reversed(actions.items())), {"score": np.float32(0.5)}]
    with groot_server(lambda _: reply, encoding) as server:
        # Replies are read in either encoding, whichever is sent.
        (chunk,) = ask_once(lm.Gr00tPolicy(server.address, api_key="word"), observations(1))
    assert chunk.tolist() == [[0, 1, 2, 3, 4, 5, gripper] for gripper in (1, 1, 0, -1, -1)]
    assert server.requests[0]["api_token"] == "word"


def test_an_unknown_encoding_is_refused():
    with pytest.raises(lm.LiberoError, match="msgpack_numpy"):
        lm.Gr00tPolicy("127.0.0.1:1", encoding="pickle")


def n1_5(request):
    """Its policy is called with `data` itself, and its reply is the actions alone."""
    if "state.x" not in request["data"]:
        return {"error": "'dict' object has no attribute 'shape'"}
    return groot_echo({"data": {"observation": request["data"]}})[0]


def test_a_server_of_n1_5_gets_the_observation_as_data():
    seen = observations(3)
    with groot_server(n1_5, "npy") as server:
        chunks = ask_once(lm.Gr00tPolicy(server.address, encoding="n1.5"), seen)
        (problem,) = ask_once(lm.Gr00tPolicy(server.address, retries=0), observations(1))
    sent = server.requests[0]["data"]
    np.testing.assert_array_equal(sent["video.image"], seen["agentview_rgb"][:, None], strict=True)
    np.testing.assert_allclose(np.array(chunks)[:, 0, [0, 6]], [[0, -1], [1, -1], [2, -1]])
    assert "needs the encoding 'n1.5'" in problem


def test_an_infinite_gripper_is_not_taken_for_an_open_one():
    actions = {f"action.{part}": np.zeros((1, 5, 1)) for part in PARTS}
    actions["action.gripper"] += np.inf
    with groot_server(lambda _: [actions, {}]) as server:
        (chunk,) = ask_once(lm.Gr00tPolicy(server.address), observations(1))
    assert np.isinf(chunk[:, 6]).all()
