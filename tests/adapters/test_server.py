import base64
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, episode_of

import libero_mjx as lm
from libero_mjx.adapters.server import Session, serve

TASK = {"spec": {"id": f"libero/libero_goal/{BOWL_ON_PLATE}", "max_steps": 300}, "seed": 50}


def packed(values, dtype="<f8"):
    data = base64.b64encode(np.array(values, dtype).tobytes()).decode()
    return {"__nd__": True, "dtype": dtype, "shape": list(np.shape(values)), "b64": data}


def unpacked(value):
    if "__nd__" not in value:
        return value
    return np.frombuffer(base64.b64decode(value["b64"]), value["dtype"]).reshape(value["shape"])


def lines(*requests):
    for number, request in enumerate(requests, start=1):
        if not isinstance(request, bytes):
            request = json.dumps({"id": number, "method": request[0], "args": request[1]}).encode()
        yield request + b"\n"


def parsed(output):
    hello, *replies = (json.loads(line, object_hook=unpacked) for line in output.splitlines())
    assert hello == {"hello": "hylo.envserver/v0.1"}
    return replies


def talk(*requests):
    serve(Session(None, {"engine": "fused"}), lines(*requests), output := io.StringIO())
    return parsed(output.getvalue())


def test_a_client_plays_an_episode_to_its_success():
    steps = [("step", {"action": {"data": packed(a)}}) for a in episode_of(BOWL_ON_PLATE).actions]
    ending = ("privileged_state", {}), ("close", {}), ("spec", {})
    replies = talk(("spec", {}), ("reset", {"task": TASK}), *steps[10:], *ending)
    assert [(r["id"], r["ok"]) for r in replies] == [(i + 1, True) for i in range(len(steps) - 6)]
    spec, first, *moves, privileged, closed = (reply["result"] for reply in replies)
    shapes = {key: list(value.shape) for key, value in first["state"].items()}
    assert shapes == spec["observation"]["state"]
    assert (first["instruction"], first["time"], closed) == ("put the bowl on the plate", 0.5, None)
    assert first["state"]["eef_axis_angle"][0] == pytest.approx(np.pi, abs=0.1)
    outcomes = {(m["reward"], m["terminated"], m["success"], m["truncated"]) for m in moves}
    assert outcomes == {(0, False, False, False), (1, True, True, False)}
    bowl, *_, plate = privileged["object_state"].reshape(4, 14)
    assert np.linalg.norm(bowl[:2] - plate[:2]) < 0.03
    reach = np.linalg.norm(bowl[:3] - privileged["eef_pos"])
    assert np.linalg.norm(bowl[7:10]) == pytest.approx(reach)


def test_the_seed_picks_the_start():
    tasks = [TASK, "libero_goal/8", {"id": BOWL_ON_PLATE, "seed": 1}]
    replies = talk(*(("reset", {"task": task}) for task in tasks))
    fiftieth, first, second = (reply["result"]["state"]["joint_pos"].tolist() for reply in replies)
    assert fiftieth == first != second


def test_a_bad_request_gets_an_error_and_the_episode_goes_on():
    bad = [
        (b"{", "JSON"),
        (b"\xff\xfe\xfd", "JSON"),
        (b"[1]", "an object"),
        (("render", {}), "Unknown method"),
        (("_episode", {}), "Unknown method"),
        (("step", {}), "action"),
        (("close", {"now": True}), "keys"),
        (("step", {"action": [0] * 6}), "shape"),
        (("step", {"action": "left"}), "numbers"),
        (("step", {"action": packed([np.nan] * 7)}), "NaN"),
        (("step", {"action": packed([0] * 7) | {"dtype": "O"}}), "object is not"),
        (("step", {"action": packed([0] * 7) | {"shape": [8]}}), "fit each other"),
        (("reset", {"task": 3}), "looks like"),
        (("reset", {"task": "libero/libero_goal/put_the_bowl"}), "Did you mean"),
        (("reset", {"task": TASK | {"seed": 0.5}}), "whole number"),
    ]
    reset, step = ("reset", {"task": TASK}), ("step", {"action": [1] * 7})
    early, _, *errors, moved = talk(step, reset, *(request for request, _ in bad), step)
    assert "Send `reset` first" in early["error"]
    for reply, (_, message) in zip(errors, bad, strict=True):
        assert (reply["ok"], message in reply["error"]) == (False, True), reply
        assert reply["traceback"]
    assert [reply["id"] for reply in errors[2:4]] == [None, 6]
    np.testing.assert_equal(moved["result"], talk(reset, step)[1]["result"])


@pytest.mark.slow
def test_the_command_writes_only_replies_and_turns_pictures_as_lerobot_does():
    command = [
        sys.executable,
        "-m",
        "libero_mjx",
        "serve",
        "--image-size",
        "32",
        "--engine",
        "fused",
    ]
    requests = b"".join(lines(("reset", {"task": TASK}), ("close", {})))
    done = subprocess.run(command, input=requests, capture_output=True, check=True)
    reset, closed = parsed(done.stdout)
    env = lm.make(BOWL_ON_PLATE, engine="fused", protocol="lerobot")
    upright = env.render(env.reset_to(0), "eye_in_hand", 32)
    np.testing.assert_array_equal(reset["result"]["images"]["wrist"], upright[:, ::-1])
    assert closed == {"id": 2, "ok": True, "result": None}
