"""What a run records of its settings, and so what it refuses to be mixed with."""

import dataclasses
import shutil

import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, DATA, shared_env

import libero_mjx as lm
from libero_mjx import catalog
from libero_mjx._util.files import shipped
from libero_mjx.bddl.printer import format_task
from libero_mjx.cli import main
from libero_mjx.evaluation.results import display
from libero_mjx.evaluation.results.fingerprint import Fingerprint
from libero_mjx.evaluation.results.folder import RunFolder, differences
from libero_mjx.evaluation.run import identity, policy_loop, sweep
from libero_mjx.evaluation.run.job import Job
from libero_mjx.render import gl_context

TASKS = (BOWL_ON_PLATE, "turn_on_the_stove")


def settings_of(policy="expert", tasks=TASKS, **options):
    job, specs = Job(policy, options), catalog.resolve_tasks(tasks)
    return identity.settings_of(job, specs) | identity.simulation_of(job, specs)


@pytest.fixture
def stored():
    return lm.load_results(DATA / "stored/results-1")


def test_scored_sampled_starts_are_none_that_training_draws():
    env = shared_env()
    suite = Job("expert", {"protocol": "groot"}).on([env.spec]).scenario().env
    scored = suite.simulator.starts.unsettled(0).qpos
    for seed in (0, 1):
        trained = jax.vmap(env.sample_start)(jax.random.split(jax.random.key(seed), 200)).qpos
        assert abs(scored[:, None] - trained).max(2).min() > 1e-4


def test_policy_files_of_one_name_differ(tmp_path):
    settings = []
    for value in (0, 1):
        (file := tmp_path / "policy.py").write_text(f"def act(obs): return {value}")
        settings.append(settings_of(f"{file}:act"))
    assert list(differences(*settings)) == ["policy_file"]
    assert settings_of(policy_name="mine")["policy"] == "mine"


def test_bundles_may_move_but_not_change(tmp_path):
    task = f"libero_goal/{BOWL_ON_PLATE}"
    shutil.copytree(shipped("bundles") / task, tmp_path / task)
    ours = settings_of(tasks=TASKS[:1], bundle_root=shipped("bundles"))
    assert settings_of(tasks=TASKS[:1], bundle_root=tmp_path) == ours
    (tmp_path / task / "corrections.json").write_text("{}")
    assert settings_of(tasks=TASKS[:1], bundle_root=tmp_path) != ours
    with pytest.raises(lm.LiberoError, match="no bundle"):
        settings_of(bundle_root=tmp_path)


def test_the_order_of_tasks_counts():
    assert list(differences(settings_of(), settings_of(tasks=TASKS[::-1]))) == [
        "the order of tasks"
    ]


def test_sampled_starts_are_shown_and_not_paired_with_official_ones(stored, tmp_path):
    (copy := tmp_path / f"{TASKS[1]}.bddl").write_text(format_task(lm.get_task_spec(TASKS[1])))
    sampled = dataclasses.replace(stored, settings=settings_of(tasks=[copy]))
    assert "sampled starts" in display.conditions(sampled)["Protocol"]
    assert lm.compare_results(stored, sampled)["unpaired"] == [2, 2]


def test_a_folder_without_episodes_takes_other_settings(stored, tmp_path):
    other = dataclasses.replace(stored, settings=settings_of(engine="cpu"))
    for run in (other, stored):
        with RunFolder(tmp_path).opened(run, Fingerprint(), False) as before:
            assert before.settings == run.settings
    RunFolder(tmp_path).append(stored.records)
    refusal = pytest.raises(lm.LiberoError, match="only that release can finish it")
    with refusal, RunFolder(tmp_path).opened(other, Fingerprint(), False):
        pass
    with RunFolder(tmp_path).opened(
        dataclasses.replace(stored, machine={}), Fingerprint(), False
    ) as before:
        assert before.machine == stored.machine


@pytest.mark.parametrize(
    ("protocol", "backend", "renderer", "said"),
    [
        ("openvla", "osmesa", "opengl", ""),
        ("openvla", None, "raster", "drawn with OpenGL, which does not work here"),
        ("raw", "osmesa", "raster", "rendering with 'raster'"),
    ],
)
@pytest.mark.parametrize("asked", [None, "auto"])
def test_published_protocols_keep_opengl_or_say_that_they_do_not(
    monkeypatch, caplog, asked, protocol, backend, renderer, said
):
    monkeypatch.setattr(gl_context, "backend", lambda: backend)
    job = Job(np.zeros_like, {"cameras": True, "protocol": protocol, "renderer": asked})
    assert sweep._placed(job, [], arms=1)[0].renderer == renderer
    assert said in caplog.text and bool(said) == bool(caplog.text)


@pytest.mark.parametrize("shard", ["", "shard-0-of-2"])
def test_auto_keeps_the_renderer_that_a_run_began_with(tmp_path, shard):
    def job(**options):
        return Job(np.zeros_like, {"cameras": True, "output": tmp_path} | options)

    first, specs = job(renderer="warp_fast"), [catalog.resolve_task(BOWL_ON_PLATE)]
    settings = identity.settings_of(first, specs) | identity.simulation_of(first, specs)
    folder = RunFolder(tmp_path / shard)
    with folder.opened(lm.Results(settings, {}, 1, ()), Fingerprint(), same_policy=False):
        assert job(protocol="raw").renderer == "auto"  # nothing has been drawn yet
        folder.append([])
    assert [job().renderer, job(renderer="raster").renderer] == ["warp_fast", "raster"]


def test_a_memory_of_whole_numbers_does_not_swallow_floats():
    with pytest.raises(lm.LiberoError, match="floats in a memory"):
        policy_loop._like(np.int32(0), 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 5}, "seeds must be a list of numbers"),
        ({"shard": "0/2"}, "A shard is .i, n."),
        ({"shard": (0,)}, "A shard is .i, n."),
        ({"cameras": 1}, "cameras is True, a name or a list of names"),
        ({"output": 3}, "output must be a path"),
        ({"checkpoints": []}, "checkpoints must be one or more"),
        ({"checkpoints": {}}, "checkpoints must be one or more"),
    ],
)
def test_an_option_of_the_wrong_kind_is_our_error(options, message):
    with pytest.raises(lm.LiberoError, match=message):
        Job(lm.Policy(print), options)


def test_a_pipe_that_breaks_in_the_policy_is_an_error(tmp_path):
    (file := tmp_path / "policy.py").write_text("raise BrokenPipeError")
    with pytest.raises(BrokenPipeError, match="raised in code that you gave"):
        main(["eval", "--task", BOWL_ON_PLATE, "--policy", f"{file}:act"])
