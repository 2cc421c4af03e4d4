"""What runs where beside a GPU. Here the GPU is pretended, and its path runs on the CPU."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, assert_same_bits, pretend_gpu, shared_env

import libero_mjx as lm
from libero_mjx import catalog
from libero_mjx._jax.devices import on_cpu, on_host
from libero_mjx.adapters.episodes import scenario_for
from libero_mjx.adapters.gym import LiberoVectorEnv
from libero_mjx.evaluation.results.display import conditions
from libero_mjx.evaluation.results.records import EpisodeKey, Trial
from libero_mjx.evaluation.run import cluster, runner, sweep
from libero_mjx.evaluation.run.job import Job
from libero_mjx.physics.fused.engine import FusedEngine
from libero_mjx.physics.mjx.engine import WarpScene
from libero_mjx.sim import placement
from libero_mjx.sim.placement import place

SHORT = {"episodes": 2, "max_steps": 3}


@pytest.fixture
def traced_on(monkeypatch):
    """Pretends a GPU, and notes each device for which `fused` is traced."""
    pretend_gpu(monkeypatch)
    placement._say_once.cache_clear()
    devices, advance = set(), FusedEngine.advance

    def noted(*arguments):
        devices.add("cpu" if on_cpu() else "gpu")
        return advance(*arguments)

    monkeypatch.setattr(FusedEngine, "advance", noted)
    return devices


@pytest.mark.parametrize(
    ("envs", "settings", "physics_on_host", "all_on_host"),
    [
        (511, {}, True, True),
        (512, {}, False, False),
        (1, {"engine": "mjx"}, False, False),
        (1, {"engine": "fused"}, True, True),
        (4096, {"engine": "fused"}, False, False),
        (4096, {"engine": "cpu"}, True, True),
        (4096, {"on_host": True}, True, True),
        (1, {"renderer": "warp_fast"}, True, False),
    ],
)
def test_small_batches_go_to_the_host(traced_on, envs, settings, physics_on_host, all_on_host):
    assert place(envs, settings)[1:] == (physics_on_host, all_on_host)
    assert place(envs, settings, calls_users_jax=True)[1:] == (physics_on_host, False)


def test_a_gpu_that_warp_cannot_use_is_passed_over_or_named(monkeypatch):
    pretend_gpu(monkeypatch, arch=70)
    assert place(4096, {}).all_on_host
    env = lm.make(BOWL_ON_PLATE, renderer="raster")
    assert env.engine == "fused"
    with pytest.raises(lm.LiberoError, match=r"'raster' cannot run on this GPU.*driver 580"):
        env.render(jax.eval_shape(env.reset_to, 0))
    with pytest.raises(lm.LiberoError, match="'mjx' cannot run on this GPU"):
        lm.make(BOWL_ON_PLATE, engine="mjx")


@pytest.mark.parametrize("settings", [{"on_host": True}, {"engine": "cpu"}])
def test_physics_on_the_host_is_one_call_a_control_step(traced_on, monkeypatch, settings):
    env = lm.make(BOWL_ON_PLATE, **settings)
    states = jax.vmap(env.reset_to)(np.arange(4))
    calls, callback = [], jax.pure_callback

    def counted(function, *arguments):
        return callback(lambda *arrays: calls.append(None) or function(*arrays), *arguments)

    monkeypatch.setattr(jax, "pure_callback", counted)
    assert not jax.vmap(env.step)(states, np.zeros((4, 7))).fault.any()
    assert len(calls) == 1


def test_a_small_evaluation_is_on_the_host_and_the_policy_keeps_the_gpu(traced_on, caplog):
    seen = set()

    def policy(observations):
        seen.add("cpu" if on_cpu() else "gpu")
        return np.zeros((len(observations["slot"]), 7))

    results = lm.evaluate(BOWL_ON_PLATE, policy, cameras=False, **SHORT)
    assert (traced_on, seen) == ({"cpu"}, {"gpu"})
    why = "a batch of 2 in one scene is too small for a GPU, which is used from 512"
    assert conditions(results)["Engine"] == f"fused, on cpu: {why}"
    assert f"simulating with fused, on the CPU: {why}" in caplog.text


@pytest.mark.slow
def test_a_jax_policy_stays_on_the_gpu_and_calls_the_host_for_physics(traced_on):
    seen = set()

    def act(params, memory, state, key):
        seen.add("cpu" if on_cpu() else "gpu")
        return memory, np.zeros(7, np.float32)

    results = lm.evaluate(BOWL_ON_PLATE, lm.Policy(act), **SHORT)
    assert results.settings["engine"] == "fused" and seen == {"gpu"} and "gpu" in traced_on
    assert [record.step for record in results.records] == [3, 3]


def placed_job(tasks, **options):
    job, specs = Job("expert", options), catalog.resolve_any(tasks)
    trials = [Trial(EpisodeKey(s.name, n), i) for n in job.seeds for i, s in enumerate(specs)]
    job, _ = sweep._placed(job, [(job.on(specs), trials)], arms=1)
    return job.engine.chosen_for(specs), job.placement.reason


@pytest.mark.parametrize(
    ("suite", "options", "engine"),
    [
        ("libero_goal", {}, "fused"),
        ("libero_goal", {"episodes": 52}, "mjx"),
        ("libero_10", {"episodes": 52}, "fused"),
        ("libero_goal", {"episodes": 52, "batch_size": 64}, "fused"),
        ("libero_goal", {"episodes": 52, "shard": (1, 2)}, "fused"),
    ],
)
def test_evaluation_goes_by_its_largest_batch_of_one_scene(traced_on, suite, options, engine):
    assert placed_job(suite, **options)[0] == engine


def test_fused_counts_all_scenes_since_it_steps_them_together(traced_on):
    _, reason = placed_job("libero_10", episodes=52, engine="fused")
    assert reason == "a batch of 520 is large enough for a GPU"
    specs = catalog.resolve_tasks(["libero_goal/0", "libero_object/0"])
    assert not scenario_for(specs, 512, {"engine": "fused"}).all_on_host
    assert scenario_for(specs, 512, {}).all_on_host


def test_a_policy_on_the_gpu_gets_no_larger_batch_from_many_cores(traced_on):
    job = Job(lambda _: None, {"num_threads": 64, "cameras": True, "renderer": "raster"})
    assert runner._room(job, is_on_gpu=False) == 256


@pytest.mark.parametrize(("policy", "needs_gpu"), [("expert", False), (lambda _: None, True)])
def test_a_worker_takes_a_gpu_only_if_it_may_use_one(traced_on, policy, needs_gpu):
    job = Job(policy, {"renderer": "raster"})
    assert cluster.needs_gpu(job.placed(job.placement_for(8), None)) == needs_gpu
    assert cluster.needs_gpu(job.placed(job.placement_for(4096), None))


def still(observations):
    return np.zeros((len(observations["slot"]), 7))


def test_resuming_with_another_engine_names_the_engine(tmp_path):
    options = {"output": tmp_path, "videos": 0, "cameras": False} | SHORT
    lm.evaluate(BOWL_ON_PLATE, still, **options)
    with pytest.raises(lm.LiberoError, match='there, engine is "fused", not "cpu"'):
        lm.evaluate(BOWL_ON_PLATE, still, engine="cpu", **options)


@pytest.mark.parametrize(("began_with", "episodes"), [("mjx", 1), ("fused", 600)])
def test_a_run_keeps_the_engine_that_it_began_with(traced_on, monkeypatch, began_with, episodes):
    monkeypatch.setattr(
        "libero_mjx.evaluation.run.job.settings_begun_with", lambda _: {"engine": began_with}
    )
    placed = placed_job(BOWL_ON_PLATE, episodes=episodes, output="begun")
    assert placed == (began_with, "this run began with it")


@pytest.mark.slow
def test_mjx_evaluates_one_scene_at_a_time_in_one_pass(monkeypatch):
    passes = []

    def advance(scene, active, start):
        jax.debug.callback(lambda n: passes.append((scene._mj_model.nq, int(n))), active.sum())
        return start

    monkeypatch.setattr(WarpScene, "advance", advance)
    tasks = ["libero_goal/0", "libero_object/0", "libero_goal/1"]
    results = lm.evaluate(tasks, lm.Policy(lambda *_: (None, np.zeros(7))), engine="mjx", **SHORT)
    jax.effects_barrier()
    assert len(results.records) == 6
    assert passes == [(41, 4)] * 3 + [(58, 2)] * 3


@pytest.mark.slow
def test_gymnasium_on_the_host_gives_a_laptops_bits_and_pictures(traced_on):
    envs = LiberoVectorEnv(BOWL_ON_PLATE, 2, cameras=["agentview"], num_threads=3)
    envs.reset(options={"init_id": 4})
    obs, *_ = envs.step(np.ones((2, 7)))
    assert traced_on == {"cpu"}
    with on_host():
        env = shared_env(protocol="upstream", renderer="raster")
        state = env.step(env.reset_to(4), np.ones(7))
        expected = state.obs | {"agentview_rgb": env.render(state)}
    assert_same_bits({key: obs[key][1] for key in expected}, expected)


@pytest.mark.slow
def test_a_command_says_which_engine_ran_and_why(traced_on, run, caplog):
    assert run("smoke", "--steps", 1)["engine"] == "fused"
    assert traced_on == {"cpu"} and "a batch of 2 in one scene is too small" in caplog.text


@pytest.mark.parametrize(
    ("code", "given", "expected"),
    [
        ("import libero_mjx", {}, "None"),
        ("import libero_mjx.adapters", {}, "false"),
        ("from libero_mjx.cli import main; main(['tasks'])", {}, "false"),
        ("import libero_mjx.adapters", {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, "true"),
        ("import libero_mjx.adapters", {"XLA_PYTHON_CLIENT_MEM_FRACTION": ".9"}, "None"),
    ],
)
def test_commands_and_adapters_leave_the_gpus_memory_unless_told_otherwise(code, given, expected):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("XLA_")}
    code += "; import os; print(os.environ.get('XLA_PYTHON_CLIENT_PREALLOCATE'))"
    printed = subprocess.check_output([sys.executable, "-c", code], env=clean | given, text=True)
    assert printed.split()[-1] == expected
