import os
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, TASK

import libero_mjx as lm
import libero_mjx.adapters.gym
from libero.libero import benchmark, get_libero_path
from libero.libero.envs import OffScreenRenderEnv
from libero_mjx.adapters import lerobot
from libero_mjx.adapters.upstream.task_files import spec_in
from libero_mjx.protocols import HOLD_OPEN

pytestmark = pytest.mark.filterwarnings("ignore:.*tasks cannot be run")


@pytest.fixture
def plus_on_the_path(tmp_path, monkeypatch):
    (tmp_path / "libero/libero/benchmark").mkdir(parents=True)
    (tmp_path / "libero/libero/benchmark/task_classification.json").write_text("{}")
    (tmp_path / "libero/libero/__init__.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)


def env_of(task):
    """As the usual scripts make it."""
    path = os.path.join(get_libero_path("bddl_files"), task.problem_folder, task.bddl_file)  # noqa: PTH118
    return OffScreenRenderEnv(bddl_file_name=path, camera_heights=64, camera_widths=64)


def test_a_script_gets_the_suites_of_the_fork_that_is_installed(plus_on_the_path, monkeypatch):
    suite = benchmark.get_benchmark_dict()["libero_goal"]()
    assert suite.n_tasks == 2591 == len(benchmark.libero_task_map["libero_goal"])
    assert suite.get_task(455).language == suite.get_task(455).name.replace("_", " ")
    assert [len(suite.get_task_init_states(i)) for i in (0, 455, 1887, 2311)] == [50, 50, 1, 1]
    with pytest.raises(FileNotFoundError, match=r"assets\.zip"):
        env_of(suite.get_task(0))
    monkeypatch.setenv("LIBERO_MJX_FORK", "stock")
    assert benchmark.get_benchmark("libero_goal")().n_tasks == 10


@pytest.mark.filterwarnings("ignore:.*has a stock task's name")
def test_pros_files_are_found_while_plus_is_served(plus_on_the_path):
    file = Path(benchmark.get_benchmark("libero_goal_task")().get_task_bddl_file_path(8))
    assert spec_in(file).goal == lm.get_task_spec("pro:libero_goal_task/8").goal


def test_a_script_ignores_a_configuration_that_could_not_be_applied(tmp_path):
    config = "(:perturbation_config (:lighting (:mode glare))) (:domain"
    (file := tmp_path / "a.bddl").write_text(TASK.replace("(:domain", config))
    with pytest.warns(UserWarning, match="ignores the :perturbation_config"):
        assert not spec_in(file).perturbation.config


@pytest.mark.slow
def test_a_script_for_plus_gets_its_robot_starts_cameras_and_noise(plus_on_the_path):
    suite = benchmark.get_benchmark("libero_goal")()

    def started(suffix):
        name = f"{BOWL_ON_PLATE}_view_{suffix}"
        env = env_of(suite.get_task(0)._replace(bddl_file=f"{name}.bddl"))
        env.reset()
        index = next(i for i, x in enumerate(suite.get_task_names()) if x.startswith(BOWL_ON_PLATE))
        return env, env.set_init_state(suite.get_task_init_states(index)[0])

    env, _ = started("30_15_100_0_0_initstate_250_noise_20")
    for _ in range(10):
        obs, *_ = env.step(HOLD_OPEN)
    np.testing.assert_allclose(obs["robot0_eef_pos"], (-0.1803, 0.0294, 1.2194), atol=2e-4)
    camera = env.sim.model.cam_pos[env.sim.model.camera_name2id("agentview")]
    np.testing.assert_allclose(camera, (0.3693, 0.2132, 1.7532))
    sharp = env.set_init_state(env.get_sim_state())["agentview_image"]
    edges = [abs(np.diff(x.astype(int), axis=0)).max() for x in (obs["agentview_image"], sharp)]
    assert edges[0] < 15 < 80 < edges[1]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*has a stock task's name")
def test_a_script_for_pro_gets_its_suites_and_objects():
    assert "libero_goal_object" not in benchmark.get_benchmark_dict()
    suite = benchmark.get_benchmark_dict()["libero_goal_object"]()
    env, state = env_of(suite.get_task(7)), suite.get_task_init_states(7)[3]
    env.reset()
    env.set_init_state(state)
    np.testing.assert_allclose(env.get_sim_state(), state, atol=1e-6)
    assert "yellow_stove" in env.env.parsed_problem["fixtures"]


@pytest.mark.slow
def test_gymnasium_takes_a_forks_task_or_suite():
    env = gymnasium.make(
        "libero_mjx/Task-v0", task="plus:libero_goal/455", language="without_suffix"
    )
    env.reset(seed=0)
    assert not env.step(np.zeros(7, np.float32))[4]["fault"]
    assert "view" not in env.unwrapped.instruction
    envs = gymnasium.make_vec("libero_mjx/Task-v0", 2, task="pro:libero_goal_lan")
    assert envs.instructions[1] == lm.get_task_spec("pro:libero_goal_lan/1").instruction


@pytest.mark.slow
def test_lerobot_gets_plus_by_its_type_and_compiles_once_for_a_family():
    config = SimpleNamespace(type="libero_plus", task="libero_goal", observation_height=64)
    with pytest.warns(UserWarning, match="800 of 2,591 tasks cannot be run"):
        envs = lerobot.make_env(1, cfg=config)["libero_goal"]
    assert len(envs) == 1791 and envs[690].task == lm.get_task_spec("plus:libero_goal/690").name
    first, second = (envs[i].reset()[0]["pixels"] for i in (690, 691))
    assert envs[690]._episodes.scenario is envs[691]._episodes.scenario
    assert (first["image"] != second["image"]).any() and (first["image2"] == second["image2"]).all()
    with pytest.raises(FileNotFoundError, match=r"assets\.zip"):
        lerobot.make_env(1, task="plus:libero_goal", task_ids=[0])
