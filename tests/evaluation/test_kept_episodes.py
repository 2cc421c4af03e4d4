"""A run that grows, and what can be done with its episodes afterwards."""

import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, share_programs

import libero_mjx as lm
from libero_mjx import training

pytestmark = pytest.mark.slow  # these compile many programs

# Of two scenes, so that the states of the first are padded. The expert is too slow for the second.
TASKS = ["turn_on_the_stove", "libero_10/0"]
SHORT = {"max_steps": 110, "batch_size": 2, "engine": "fused"}
_compiled = {}


@pytest.fixture(scope="module", autouse=True)
def _compile_once():
    with pytest.MonkeyPatch.context() as monkeypatch:
        share_programs(monkeypatch, _compiled)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    lm.evaluate(
        TASKS, "expert", episodes=2, **SHORT, output=(path := tmp_path_factory.mktemp("run"))
    )
    return path


def test_a_run_grows_into_what_it_would_have_been_at_once(folder, tmp_path):
    options = SHORT | {"output": tmp_path, "videos": 0}
    lm.evaluate(TASKS[1], "expert", episodes=1, **options)
    grown = lm.evaluate(TASKS, "expert", episodes=2, **options)
    assert (grown.reused, grown.unchecked) == (1, ("each task's task_id",))
    assert grown == lm.load_results(tmp_path) == lm.load_results(folder)
    with pytest.raises(lm.LiberoError, match="cannot be resumed"):
        lm.evaluate(TASKS[0], "expert", episodes=3, **options)


def test_every_episode_replays_to_the_same_end(folder, run, tmp_path):
    replayed = run("replay", folder)["episodes"]
    records = sorted(lm.load_results(folder).records, key=lambda record: record.task)
    assert [(x["task"], x["steps"], x["success"], x["object_drift"]) for x in replayed] == [
        (record.task, record.step, record.success, 0) for record in records
    ]
    assert [record.success for record in records] == [False, False, True, True]
    one = folder / "episodes" / TASKS[0] / "seed_1.npz"
    run("replay", one, "--video", tmp_path / "a.gif", "--camera", "sideview", "--size", 32)
    assert (tmp_path / "a.gif").stat().st_size > 1000


def test_successes_are_exported_as_demonstrations(folder, run, tmp_path):
    (written,) = run("export", folder, "-o", tmp_path, "--cameras", "birdview", "--image-size", 16)[
        "files"
    ]
    demos = training.load_demonstrations(written["file"])
    steps = [record.step for record in lm.load_results(folder).records if record.success]
    assert [demo.obs["birdview_rgb"].shape for demo in demos] == [(n, 16, 16, 3) for n in steps]
    assert demos[0].task == lm.get_task_spec(TASKS[0])


def test_the_report_films_each_task_and_names_the_atoms_that_failures_lack(folder):
    html = (folder / "report.html").read_text("utf-8")
    assert html.count("<figcaption>Success") == html.count("<figcaption>Failure") == 1
    assert "(In tomato_sauce_1 basket_1_contain_region)" in html and "(Turnon" not in html


def test_absolute_actions_are_poses_of_the_hand_and_replay_as_such(run, tmp_path):
    target, seen = np.array([-0.1, 0.1, 1.1]), []

    def policy(observations):
        seen.append(observations["eef_pos"][0])
        return np.array([[*target, 2.2, 2.2, 0, -1]])

    options = {"episodes": 1, "max_steps": 40, "videos": 0, "output": tmp_path}
    assert lm.evaluate(BOWL_ON_PLATE, policy, absolute=True, **options).settings["absolute"]
    np.testing.assert_allclose(seen[-1], target, atol=3e-3)
    assert run("replay", tmp_path)["episodes"][0]["object_drift"] == 0
    with pytest.raises(lm.LiberoError, match="absolute is true, not null"):
        lm.evaluate(BOWL_ON_PLATE, policy, **options)
    training.save_demonstrations(
        tmp_path / "a.hdf5", training.replay_episodes(tmp_path, successes_only=False)
    )
    assert training.load_demonstrations(tmp_path / "a.hdf5")[0].absolute
    assert run("replay", tmp_path / "a.hdf5")["episodes"][0]["arm_drift"] < 1e-3
