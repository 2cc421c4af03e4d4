"""Servers and Python functions, driven by `evaluate`."""

import json
import threading
from functools import partial

import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, episode_of, play, random_actions, share_programs
from PIL import Image
from policies import mocks

import libero_mjx as lm
from libero_mjx.cli import main
from libero_mjx.evaluation.results.display import caveats
from libero_mjx.policies.host import state_vector

pytestmark = pytest.mark.slow  # these compile many programs

# Every run has two envs to a batch, so that all of them share one set of programs.
SHORT = {"episodes": 4, "max_steps": 7, "engine": "fused", "videos": 0}
CHUNK = random_actions(10)
_compiled = {}


@pytest.fixture(autouse=True)
def _compile_once(monkeypatch):
    share_programs(monkeypatch, _compiled)


def suite_of(protocol):
    made = (value for cache in _compiled.values() for value in cache.values())
    return next(x for x in made if isinstance(x, lm.Suite) and x.protocol == protocol)


def evaluate(server, retries=0, **options):
    policy = lm.OpenPiPolicy(server.address, retries=retries)
    return lm.evaluate(BOWL_ON_PLATE, policy, **SHORT, batch_size=4, **options)


def chunk(request):
    return {"actions": CHUNK}


def vla_state(state):
    return state_vector({key: value[None] for key, value in state.obs.items()})[0]


def test_openpi_sees_mirrored_pictures_and_five_of_its_actions_are_run(opengl):
    with mocks.openpi_server(chunk) as server:
        results = evaluate(server)
    assert [(r.start, r.status, r.step) for r in results.records] == [
        (start, "failure", 7) for start in range(4)
    ]
    assert (results.settings["protocol"]["name"], results.settings["renderer"]) == (
        "openpi",
        "opengl",
    )
    assert [r["prompt"] for r in server.requests] == ["put the bowl on the plate"] * 8
    suite = suite_of("openpi")
    first = suite.reset_to(3, 0)
    for state in (first, play(suite, first, CHUNK[:5])):
        (request,) = (
            r for r in server.requests if (r["observation/state"] == vla_state(state)).all()
        )
        for key, camera in (("image", "agentview"), ("wrist_image", "eye_in_hand")):
            raw = np.asarray(suite.render(state, camera, 256))[::-1]
            expected = Image.fromarray(raw[::-1, ::-1]).resize((224, 224), Image.BILINEAR)
            np.testing.assert_array_equal(request[f"observation/{key}"], expected)


def test_one_lane_is_simulated_while_the_other_waits_for_its_reply(opengl):
    numbers, has_moved_on = iter(range(1, 9)), threading.Event()

    def answer(request):
        # Requests 1 to 4 are the two batches' first. The fifth follows five steps of one.
        if (number := next(numbers)) == 5:
            has_moved_on.set()
        return chunk(request) if number != 4 or has_moved_on.wait(mocks.PATIENCE) else None

    with mocks.openpi_server(answer) as server:
        assert {record.status for record in evaluate(server).records} == {"failure"}


def test_an_episode_without_an_answer_is_not_scored_and_is_rerun_alone(opengl, tmp_path):
    with mocks.openpi_server(mocks.in_turn("out of memory", then=chunk)) as server:
        first = evaluate(server, output=tmp_path)
        (lost,) = (record for record in first.records if record.status == "error")
        assert (lost.success, "out of memory" in lost.error) == (None, True)
        assert (first.tasks[0]["scored"], first.tasks[0]["errors"]) == (3, 1)
        server.requests.clear()
        second = evaluate(server, output=tmp_path)
    assert len(server.requests) == 2
    assert [(r.seed, r.status) for r in second.records] == [(seed, "failure") for seed in range(4)]


@pytest.mark.parametrize("value", [np.nan, 1e300])
def test_a_server_that_diverges_fails_its_episodes(opengl, value):
    with mocks.openpi_server(lambda _: {"actions": np.full((10, 7), value)}) as server:
        results = evaluate(server, retries=3)
    assert (results.success_rate, results.total["scored"], len(server.requests)) == (0, 4, 4)
    assert "4 episodes failed because the policy gave NaN or infinity." in caveats(results)


def test_a_server_is_known_by_its_greeting_and_no_further(opengl, tmp_path, caplog):
    with mocks.openpi_server(chunk, {"checkpoint": 1000}) as server:
        evaluate(server, output=tmp_path)
    with mocks.openpi_server(chunk, {"checkpoint": 1000}) as server:
        assert evaluate(server, output=tmp_path).reused == 4
    assert "cannot be checked" in caplog.text and "the model behind the server" in caplog.text
    with (
        mocks.openpi_server(chunk, {"checkpoint": 2000}) as server,
        pytest.raises(lm.LiberoError, match="differ in greeting"),
    ):
        evaluate(server, output=tmp_path)
    assert "greeting" in evaluate(server, output=tmp_path).unchecked  # it has gone


def run_function(policy, **options):
    return lm.evaluate(BOWL_ON_PLATE, policy, **SHORT, batch_size=2, protocol="openpi", **options)


def push(obs, gain, calls):
    calls.append(gain)
    return np.full((len(obs["steps"]), 7), gain)


def test_another_function_never_gets_the_first_ones_scores(tmp_path, caplog):
    calls = []
    first = run_function(partial(push, gain=0, calls=calls), output=tmp_path)
    assert not first.reused and not caplog.text
    with pytest.raises(lm.LiberoError, match=r"another policy.*differ in policy\.gain\."):
        run_function(partial(push, gain=1, calls=calls), output=tmp_path)
    again = run_function(partial(push, gain=0, calls=calls), output=tmp_path)
    assert (again.records, again.unchecked) == (first.records, ("policy.calls",))
    assert "4 of 4 episodes are reused" in caplog.text
    vouched = run_function(partial(push, gain=1, calls=calls), output=tmp_path, same_policy=True)
    assert vouched.reused == 4 and "policy.gain" in vouched.unchecked


def test_shards_of_two_policies_are_not_merged(tmp_path):
    for index in range(2):
        run_function(partial(push, gain=index, calls=[]), output=tmp_path, shard=(index, 2))
    with pytest.raises(lm.LiberoError, match="another policy"):
        lm.merge_results(tmp_path)
    assert main(["merge", str(tmp_path), "--same-policy"]) == 0


@pytest.mark.parametrize(
    "source",
    [
        "def act(obs):\n    raise TimeoutError()",
        "raise TimeoutError()",
        "import libero_mjx\n@libero_mjx.Policy\ndef act(*_):\n    raise TimeoutError()",
    ],
)
def test_an_error_in_a_policy_keeps_its_traceback(tmp_path, source):
    (file := tmp_path / "mine.py").write_text(source)
    words = "--protocol openpi --episodes 4 --max-steps 7 --engine fused --batch-size 2"
    with pytest.raises(TimeoutError) as raised:
        main(["eval", "--task", BOWL_ON_PLATE, "--policy", f"{file}:act", *words.split()])
    assert raised.traceback[-1].path == file


def test_a_server_that_drops_every_request_stops_a_run_that_can_resume(opengl, tmp_path, capsys):
    def command(server):
        words = "--seeds 0,1,2,3,1000,1001,1002 --max-steps 7 --engine cpu --videos 0"
        words += " --batch-size 4 --retries 0"
        where = ["--task-name", BOWL_ON_PLATE, "--server", server.address, "-o", str(tmp_path)]
        return main(["eval", "--policy", "openpi", "--json", *words.split(), *where])

    with mocks.openpi_server(lambda _: mocks.DROP) as server:
        assert command(server) == 2
    assert "3 requests in a row failed" in capsys.readouterr().err
    assert {record.status for record in lm.load_results(tmp_path).records} == {"error"}
    with mocks.openpi_server(chunk) as server:
        assert command(server) == 0
    total = json.loads(capsys.readouterr().out)["total"]
    assert (total["scored"], total["errors"]) == (7, 0)


@pytest.mark.parametrize("client", [lm.OpenPiPolicy, lm.Gr00tPolicy])
@pytest.mark.parametrize("options", [{"image_size": 224}, {"protocol": "upstream"}])
def test_cameras_of_another_size_are_refused(client, options):
    with mocks.dead_port() as address, pytest.raises(lm.LiberoError, match="256 x 256"):
        lm.evaluate(BOWL_ON_PLATE, client(address), **options)


def test_a_function_gets_batches_with_the_protocols_pictures(opengl):
    batches = []

    def policy(obs):
        batches.append(obs)
        return np.tile(CHUNK, (len(obs["steps"]), 1, 1))

    lm.evaluate(BOWL_ON_PLATE, policy, **SHORT, batch_size=2, protocol="openpi", cameras=True)
    columns = [[obs[key].tolist() for key in ("seed", "steps", "is_first")] for obs in batches]
    assert columns == [
        [seeds, [steps] * 2, [steps == 0] * 2] for seeds in ([0, 1], [2, 3]) for steps in (0, 5)
    ]
    assert batches[0]["instruction"] == ["put the bowl on the plate"] * 2
    suite = suite_of("openpi")
    upright = suite.render(suite.reset_to(1, 0), "agentview", 256)
    np.testing.assert_array_equal(batches[0]["agentview_rgb"][1], upright[:, ::-1])


@pytest.mark.parametrize("offsets", ["0", "range(8)"])
def test_a_function_in_a_file_succeeds_with_single_actions_or_chunks(offsets, tmp_path):
    np.save(tmp_path / "actions.npy", episode_of(BOWL_ON_PLATE).actions[5:])
    (tmp_path / "replay.py").write_text(f"""
import pathlib, numpy as np
actions = np.load(pathlib.Path(__file__).with_name("actions.npy"))
def act(obs):
    steps = np.add.outer(obs["steps"], {offsets})
    return (actions.take(steps, axis=0, mode="clip").T * (obs["seed"] == 0)).T
""")
    options = {"episodes": 2, "max_steps": 150, "engine": "fused"}
    replayed, idle = lm.evaluate(BOWL_ON_PLATE, f"{tmp_path / 'replay.py'}:act", **options).records
    assert (replayed.status, idle.status, idle.step) == ("success", "failure", 150)
    assert abs(replayed.step - len(np.load(tmp_path / "actions.npy"))) < 20


def test_groot_gets_sampled_starts_and_eight_of_its_actions_are_run(opengl):
    def reply(request):
        count = len(request["data"]["observation"]["state.x"])
        columns = np.tile(CHUNK.T[:, None, :, None], (1, count, 1, 1))
        return [{f"action.{part}": x for part, x in zip(mocks.PARTS, columns, strict=True)}, {}]

    with mocks.groot_server(reply, "npy") as server:
        words = f"--server {server.address} --encoding npy --episodes 4 --max-steps 9 --engine cpu"
        assert (
            main(["eval", "--task-name", BOWL_ON_PLATE, "--policy", "groot", *words.split()]) == 0
        )
    first, _, second, _ = (request["data"]["observation"] for request in server.requests)
    suite = suite_of("groot")
    start = suite.reset_to(1, 0)
    upright = suite.render(start, "eye_in_hand", 256)
    np.testing.assert_array_equal(first["video.wrist_image"][1, 0], upright[:, ::-1])
    actions = np.column_stack([CHUNK[:8, :6], np.where(CHUNK[:8, 6] > 0.5, -1, 1)])
    sent = np.hstack([second[f"state.{part}"][1, 0] for part in mocks.PARTS])
    np.testing.assert_allclose(sent, vla_state(play(suite, start, actions)), atol=1e-6)
