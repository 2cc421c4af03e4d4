import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, episode_of

import libero_mjx as lm
from libero_mjx.adapters.lerobot import make_env, vector_env_fns

pytestmark = pytest.mark.slow  # these compile many programs

SMALL = {"task_ids": [8], "observation_height": 16, "observation_width": 24, "engine": "fused"}
SCRIPTS = Path(__file__).with_name("scripts")
LEROBOT = os.environ.get("LIBERO_LEROBOT_PYTHON")
needs_lerobot = pytest.mark.skipif(
    not LEROBOT, reason="LIBERO_LEROBOT_PYTHON does not name a Python with lerobot and libero_mjx"
)


def test_envs_come_by_suite_and_task_with_what_lerobot_asks_of_them():
    config = SimpleNamespace(task="libero_spatial, libero_10", task_ids=[2, 0], episode_length=None)
    envs = make_env(3, cfg=config)
    assert {suite: list(tasks) for suite, tasks in envs.items()} == {
        "libero_spatial": [0, 2],
        "libero_10": [0, 2],
    }
    assert envs["libero_spatial"][0].call("_max_episode_steps") == (280,) * 3
    stove = envs["libero_10"][2]
    assert stove.call("task_description")[0] == "turn on the stove and put the moka pot on it"
    assert stove.observation_space["pixels"]["image2"].shape == (3, 360, 360, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "libero"}, "Unknown suite 'libero'"),
        ({"task_ids": [10]}, "A task id must be a whole number from 0 to 9"),
        ({"obs_type": "state"}, "Unknown obs_type 'state'"),
        ({"n_envs": 0}, "n_envs must be a whole number from 1 up"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(lm.LiberoError, match=message):
        make_env(**options)


def test_observations_have_lerobots_two_layouts():
    raw = make_env(2, task="libero_goal", **SMALL)["libero_goal"][8]
    processed = vector_env_fns("libero_goal", 2, **SMALL)["libero_goal"][8]()
    (first, _), (second, _) = raw.reset(seed=[1, 2]), processed.reset(seed=[1, 2])
    assert first in raw.observation_space
    assert second in processed.observation_space
    ours = lm.make(BOWL_ON_PLATE, engine="fused", protocol="lerobot")
    state = ours.reset_to(1)
    upright = ours.render(state, "eye_in_hand", (16, 24))
    np.testing.assert_array_equal(first["pixels"]["image2"][1], upright[::-1])
    np.testing.assert_array_equal(second["pixels"]["image2"][1], upright[:, ::-1])
    np.testing.assert_array_equal(first["robot_state"]["eef"]["pos"][1], state.obs["eef_pos"])
    assert second["agent_pos"][1, 3] == pytest.approx(np.pi, abs=0.1)


def test_the_start_order_does_not_depend_on_when_envs_finish(monkeypatch):
    envs = make_env(2, task="libero_goal", **SMALL)["libero_goal"][8]
    # Hundreds of pictures would take half a minute.
    monkeypatch.setattr(envs, "_observation", lambda: np.array(envs._episodes.batch.state.qpos))
    assert envs.reset()[1]["init_id"].tolist() == [0, 1]
    actions = [*episode_of(BOWL_ON_PLATE).actions[10:], *np.ones((3, 7))]
    results = [envs.step(np.array([action, np.zeros(7)])) for action in actions]
    assert sum(reward for _, reward, *_ in results).tolist() == [1, 0]
    assert results[-1][4]["is_success"].tolist() == results[-1][2].tolist() == [True, False]
    np.testing.assert_array_equal(*(qpos[0] for qpos, *_ in results[-2:]))
    later = [envs.reset()[1]["init_id"].tolist() for _ in range(25)]
    assert later[:2] == [[2, 3], [4, 5]]
    assert later[-1] == [0, 1]


@pytest.fixture
def hub(tmp_path):
    (tmp_path / "env.py").write_text("from libero_mjx.adapters.lerobot import *\n")
    return tmp_path


def run_lerobot(*words):
    variables = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run([LEROBOT, *words], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


@needs_lerobot
def test_lerobots_own_evaluation_runs_an_untrained_policy(hub):
    run_lerobot(SCRIPTS / "untrained_policy.py", hub / "policy")
    size = {"observation_height": 32, "observation_width": 32}
    options = {"task_ids": [8], "episode_length": 4, **size}
    run_lerobot(
        *("-m", "lerobot.scripts.lerobot_eval", f"--output_dir={hub / 'out'}"),
        *("--env.type=envhub", f"--env.hub_path={hub}", "--env.trust_remote_code=true"),
        *("--env.task=libero_goal", f"--env.make_env_kwargs={json.dumps(options)}"),
        *("--eval.batch_size=2", "--eval.n_episodes=4"),
        *(f"--policy.path={hub / 'policy'}", "--policy.device=cpu"),
    )
    results = json.loads((hub / "out" / "eval_info.json").read_text())
    assert (results["overall"]["n_episodes"], results["overall"]["pc_success"]) == (4, 0)
    assert len(list((hub / "out").rglob("*.mp4"))) == 4


@needs_lerobot
def test_lerobot_sees_through_the_hub_what_its_own_libero_env_shows(hub):
    run_lerobot("-m", "libero_mjx", "run", SCRIPTS / "lerobot_two_ways.py", hub)
    with np.load(hub / "libero.npz") as own, np.load(hub / "envhub.npz") as ours:
        assert own.files == ours.files
        assert own["facts"].tolist() == ours["facts"].tolist()
        np.testing.assert_allclose(ours["observation.state"], own["observation.state"], atol=1e-4)
        for key in ("observation.images.image", "observation.images.image2"):
            np.testing.assert_array_equal(ours[key], own[key])
