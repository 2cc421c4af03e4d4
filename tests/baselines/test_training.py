import json
import shutil
from unittest import mock

import jax
import numpy as np
import pytest
from baselines import made_up
from baselines.made_up import TASKS
from helpers import DATA, shared_env

import libero_mjx as lm
from libero_mjx import training
from libero_mjx.baselines import load_policy, train
from libero_mjx.baselines.acting import no_memory, respond
from libero_mjx.baselines.architecture import Architecture
from libero_mjx.baselines.folder import Description, TrainingFolder
from libero_mjx.baselines.learning import Objective
from libero_mjx.baselines.networks.network import Inputs, new_variables
from libero_mjx.baselines.progress import Progress
from libero_mjx.baselines.windows import Batch

STORED = DATA / "stored/training-1"


@pytest.fixture
def demos(tmp_path):
    for task in TASKS:
        made_up.write_demonstrations(tmp_path / "demos", task)
    return tmp_path / "demos"


@pytest.fixture
def without_rollouts(monkeypatch):
    """An episode succeeds by a bit of its seed."""

    def evaluate(self, params, task, seed):
        return mock.Mock(records=[mock.Mock(success=bool(seed >> bit & 1)) for bit in range(8)])

    monkeypatch.setattr("libero_mjx.baselines.run._Evaluation.__call__", evaluate)


def stopped_at_every(count):
    """As if it were killed while it saves."""
    save, calls = Progress.save, []

    def stop(progress, file):
        calls.append(file)
        if len(calls) % count == 0:
            raise KeyboardInterrupt
        save(progress, file)

    return mock.patch.object(Progress, "save", stop)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "policy"),
    [
        ("er", "bc_resnet_t"),
        ("agem", "bc_resnet_rnn"),
        ("ewc", "bc_vit_t"),
        ("packnet", "bc_resnet_t"),
        ("multitask", "bc_vit_t"),
        ("skills", "bc_resnet_rnn"),
    ],
)
def test_a_run_that_is_stopped_again_and_again_ends_with_the_same_bits(
    algorithm, policy, tiny, demos, tmp_path, without_rollouts
):
    settings = tiny | {"algorithm": algorithm, "policy": policy, "cameras": "agentview"}
    whole, stops = train(TASKS, tmp_path / "whole", demonstrations=demos, **settings), 0
    with stopped_at_every(4):
        while True:
            try:
                resumed = train(TASKS, tmp_path / "parts", demonstrations=demos, **settings)
                break
            except KeyboardInterrupt:
                stops += 1
    assert stops and resumed.to_json() == whole.to_json()
    params = (load_policy(tmp_path / name).params for name in ("whole", "parts"))
    jax.tree.map(np.testing.assert_array_equal, *params)
    assert (whole.forward_transfer is None) == (algorithm in ("multitask", "skills"))
    assert not np.isnan(whole.matrix[-1]).any()


@pytest.mark.slow
def test_the_command_trains_on_the_experts_demonstrations_and_eval_takes_its_folder(
    tiny, tmp_path, run
):
    folder, tasks = tmp_path / "run", ["--task", *TASKS]
    flags = ["--size", "small", "--epochs", 1, "--demos-per-task", 1, "--algorithm", "packnet"]
    short = ["--episodes", 2, "--max-steps", 3]
    results = run("train", *tasks, *flags, *short, "-o", folder)
    assert results["matrix"] == [[0, None], [0, 0]] and results["curves"] == [[0, 0], [0, 0]]
    assert json.loads((folder / "results.json").read_text()) == results | {"format_version": 1}
    assert (folder / "results.png").read_bytes().startswith(b"\x89PNG")
    assert run("train", *tasks, *flags, *short, "-o", folder) == results

    evaluated = run("eval", *tasks, "--policy", folder, *short, "--renderer", "raster")
    assert evaluated["settings"]["policy"] == "BC-RESNET-T"
    with pytest.raises(lm.LiberoError, match=f"none for {TASKS[1]}"):
        lm.evaluate(TASKS, load_policy(folder / "checkpoints/0"), renderer="raster", episodes=1)


@pytest.mark.slow
def test_skills_learn_from_augmented_demonstrations_and_run_in_bosss_studies(tiny, tmp_path):
    skills = [lm.get_suite_task_names("libero_90")[index] for index in (9, 7)]
    for skill in skills:
        made_up.write_demonstrations(tmp_path, skill)
    made_up.write_demonstrations(tmp_path, skills[1], lengths=[5], name=f"{skills[1]}_0")
    settings = tiny | {"algorithm": "skills", "demonstrations": tmp_path}
    with mock.patch("libero_mjx.baselines.run._Evaluation.__call__") as evaluate:
        evaluate.return_value.records = [mock.Mock(success=True)]
        plain = train(skills, tmp_path / "plain", **settings)
        more = train(skills, tmp_path / "more", augmented=tmp_path, **settings)
    assert plain.losses[0] == more.losses[0] and plain.losses[1] != more.losses[1]

    policy, short = load_policy(tmp_path / "more"), {"episodes": 1, "max_steps": 2}
    assert policy.cameras == ("agentview",)
    chains = lm.evaluate_chains(policy, [skills], renderer="raster", **short)
    changed = lm.evaluate_boss(policy, skills[1], variants="changes_1", renderer="raster", **short)
    assert [record.status for record in (*chains.records, *changed.records)] == ["failure"] * 5


def test_a_run_of_format_1_loads_resumes_and_refuses_other_settings(
    tiny, demos, tmp_path, without_rollouts
):
    folder = shutil.copytree(STORED, tmp_path / "run")
    settings = tiny | {"cameras": "agentview", "algorithm": "packnet", "demonstrations": demos}
    assert load_policy(folder).params.keys() == {"network", "owners"}
    results = train(TASKS[0], folder, **settings).to_json() | {"format_version": 1}
    assert json.loads(json.dumps(results)) == json.loads((STORED / "results.json").read_text())

    with pytest.raises(lm.LiberoError, match=r"settings\.epochs is 2, not 3"):
        train(TASKS[0], folder, **settings | {"epochs": 3})
    other = made_up.write_demonstrations(tmp_path / "other", TASKS[0], lengths=[4])
    with pytest.raises(lm.LiberoError, match=f"demonstrations.{TASKS[0]} is"):
        train(TASKS[0], folder, **settings | {"demonstrations": other})
    (folder / "progress.msgpack").write_bytes((folder / "progress.msgpack").read_bytes()[:999])
    with pytest.raises(lm.LiberoError, match=r"progress\.msgpack is damaged"):
        train(TASKS[0], folder, **settings)
    (folder / "progress.msgpack").unlink()
    with pytest.raises(lm.LiberoError, match="cannot resume without"):
        train(TASKS[0], folder, **settings)
    (folder / "training.json").unlink()
    with pytest.raises(lm.LiberoError, match="is not of a training run"):
        train(TASKS[0], folder, **settings)


def test_a_run_that_wrote_nothing_leaves_its_folder_free(tmp_path):
    folder = TrainingFolder(tmp_path)
    for camera in ("misspelt", "agentview"):
        folder.claim_for(Description({"task": "digest"}, {"cameras": [camera]}))
    assert folder.description().settings == {"cameras": ["agentview"]}


@pytest.mark.slow
def test_a_policy_sees_the_scene_as_the_files_show_it():
    env, policy, key = (
        shared_env(TASKS[0], renderer="raster"),
        load_policy(STORED),
        jax.random.key(0),
    )
    state, architecture = env.reset_to(0), policy.act.args[0]
    picture = env.render(state, "agentview", 16)
    params = policy.for_tasks(policy.params, [env.spec])
    seen = state.replace(obs=state.obs | {"agentview_rgb": picture})
    memory, action = policy.act(params, policy.init(params, seen, key), seen, key)

    robot = state.obs["arm_joint_pos"], state.obs["gripper_joint_pos"]
    inputs = Inputs(picture[None, ::-1] / 255, *robot, params.embeddings[0])
    variables = jax.tree.map(lambda x: x[0], params.networks)
    wanted, mixture = respond(architecture, variables, no_memory(architecture), inputs)
    np.testing.assert_array_equal(memory.encoded, wanted.encoded)
    np.testing.assert_allclose(action, mixture.sample(key), atol=1e-6)
    assert np.isfinite(training.rollout(env, policy, state, key, 3).actions).all()
    with pytest.raises(lm.LiberoError, match="for_tasks"):
        policy.act(policy.params, memory, seen, key)


@pytest.mark.slow
def test_the_windows_that_fill_up_a_batch_change_nothing():
    architecture = Architecture("bc_resnet_t", ("agentview",), **made_up.TINY, dropout=0)
    rng, key = np.random.default_rng(0), jax.random.key(0)
    shapes = (3, 2, 1, 16, 16, 3), (3, 2, 7), (3, 2, 2), (3, 768), (3, 2, 7)
    *inputs, actions = (rng.uniform(0, 1, shape).astype(np.float32) for shape in shapes)
    padded = Batch(Inputs(255 * inputs[0], *inputs[1:]), actions, np.array([True, True, False]))
    variables = new_variables(architecture, key)
    loss = jax.jit(Objective(architecture, augments=False, trains_norms=True).loss)
    results = [
        loss(variables["params"], variables["statistics"], batch, key)
        for batch in (padded, jax.tree.map(lambda x: x[:2], padded))
    ]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *results)
