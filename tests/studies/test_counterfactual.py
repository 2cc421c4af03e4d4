import dataclasses
import hashlib
import json
import random
import shutil

import jax
import numpy as np
import pytest
from helpers import TASK, assert_same_bits, pick, play, random_actions, shared_env
from PIL import Image

import libero_mjx as lm
from libero_mjx.cli import main
from libero_mjx.errors import InvalidValueError
from libero_mjx.render import gl_context
from libero_mjx.studies.counterfactual import artifacts
from libero_mjx.studies.counterfactual.experiment import PROTOCOL, Experiment, metrics_of
from libero_mjx.studies.counterfactual.manifest import DEFAULT_MANIFEST, read_manifest
from libero_mjx.studies.counterfactual.pilot import ARTIFACT, Pilot

pytestmark = pytest.mark.slow  # these compile many programs

KEY = "goal-task0"
# LIBERO-CF-Mini's run of 2026-07-15: the separation of the hands, and of the objects.
PUBLISHED = {
    "spatial-task0": (0.03959487, 0.09790672),
    "object-task0": (0.03957810, 0.11350345),
    "goal-task0": (0.03959152, 0.08730144),
    "long-horizon-task0": (0.03962586, 0.12343427),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pilot")
    lm.run_counterfactual(folder, task_keys=[KEY], pictures=False)
    return folder


@pytest.fixture
def copy(finished, tmp_path, monkeypatch):
    """A finished run, in which a task that is not cached fails at once."""

    def refuse(*_):
        raise InvalidValueError("regenerated")

    monkeypatch.setattr(Pilot, "generate", refuse)
    return shutil.copytree(finished, tmp_path / "run")


def read(path):
    return json.loads(path.read_text())


def statuses(folder, **options):
    try:
        lm.run_counterfactual(folder, **{"task_keys": [KEY], "pictures": False} | options)
    except lm.LiberoError as error:
        assert "tasks failed" in str(error)
    return [
        record.get("error", record["status"]) for record in read(folder / "index.json")["tasks"]
    ]


def manifest_with(folder, change):
    content = read(DEFAULT_MANIFEST)
    change(content, content["tasks"][2])
    (folder / "manifest.json").write_text(json.dumps(content))
    return folder / "manifest.json"


def assert_meets_the_published_run(record):
    metrics, (hands, objects) = record["metrics"], PUBLISHED[record["key"]]
    assert metrics["mean_final_eef_pairwise_distance"] == pytest.approx(hands, rel=0.01)
    assert metrics["mean_final_object_pairwise_distance"] == pytest.approx(objects, rel=0.02)
    assert 0 < metrics["noop_final_eef_drift"] < 2e-4
    assert metrics["return_spread"] == metrics["success_rate"] == 0
    assert record["validation"]["passed"] and record["validation"]["max_state_abs_error"] == 0


def test_a_branch_is_what_stepping_alone_gives():
    env, actions = shared_env(), random_actions(3, 2)
    state = env.reset_to(0)
    futures = lm.branch(env, state, actions)
    assert futures.qpos.shape[:2] == (3, 2)
    for index in range(3):
        assert_same_bits(pick(futures, (index, -1)), play(env, state, actions[index]))
    for wrong in (actions[0], actions[:, :0], actions[..., :6]):
        with pytest.raises(ValueError, match=r"\(branches, steps, 7\)"):
            lm.branch(env, state, wrong)


def test_metrics_on_a_case_worked_by_hand():
    hands, flags = np.zeros((4, 3, 3)), np.zeros((4, 3), bool)
    hands[:, -1, 0] = 0, 3, -3, 0
    hands[0, 0, 1] = 0.5
    flags[1, 1:], flags[2, 1], flags[3, 0] = True, True, True  # frame 0 does not count
    frames = {"eef_position": hands, "object_state": 2 * hands, "success": flags}
    assert list(metrics_of(frames | {"reward": 1.0 * flags}).values()) == [3, 6, 0.5, 2, 0.5]


def test_one_task_meets_the_published_run(finished):
    (record,) = read(finished / "index.json")["tasks"]
    assert record["status"] == "generated"
    assert_meets_the_published_run(record)


def test_the_files_have_the_published_layout_and_hashes(finished):
    artifact = read(finished / KEY / ARTIFACT)
    claimed = artifact.pop("artifact_sha256")
    text = json.dumps(artifact, sort_keys=True, separators=(",", ":"))
    assert claimed == hashlib.sha256(text.encode()).hexdigest()
    assert set(artifact) == {"schema_version", "group", "group_sha256", "metrics", "validation"}
    group = artifact["group"]
    assert group["context_id"] == "libero-goal-task0-init0-wait30-seed44"
    futures = {one["branch_id"]: one["future"] for one in group["branches"]}
    first, last = futures["noop"]["initial_frame"], futures["move-x-positive"]["frames"][-1]
    assert (first["step_index"], last["step_index"], len(last["object_state"])) == (0, 8, 4 * 14)
    assert last["simulation_time_seconds"] == pytest.approx(38 * 0.05, abs=1e-5)
    assert last["eef_position"][0] - first["eef_position"][0] == pytest.approx(0.04, abs=0.003)
    assert futures["gripper-close"]["frames"][-1]["gripper_qpos"][0] < first["gripper_qpos"][0] / 2
    state = lm.load_snapshot(finished / KEY / "snapshots/state.npz")
    assert state.obs["eef_pos"].tolist() == first["eef_position"]
    vector = np.load(finished / KEY / "snapshots/integration_state.npy")
    np.testing.assert_array_equal(vector[1:][: len(state.qpos)], state.qpos)


def test_an_intact_task_is_reused_only_for_the_same_settings(copy):
    assert statuses(copy) == ["cache-hit"]
    reseeded = manifest_with(copy, lambda _, task: task.update(seed=1))
    for options in ({"force": True}, {"horizon": 7}, {"pictures": True}, {"manifest": reseeded}):
        assert statuses(copy, **options) == ["regenerated"]


@pytest.mark.parametrize(
    "name",
    [
        *(ARTIFACT, "validation.json", "branches/noop.json", "snapshots/state.npz"),
        *("snapshots/integration_state.npy", "snapshots/runtime_state.json"),
    ],
)
def test_a_changed_or_missing_file_regenerates_its_task(copy, name):
    path = copy / KEY / name
    path.write_bytes(path.read_bytes().replace(b"0", b"1", 1) + b" ")
    assert statuses(copy) == ["regenerated"]
    path.unlink()
    assert statuses(copy) == ["regenerated"]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda a: None, "cache-hit"),
        (lambda a: a["group"]["snapshot"].update(state_uri="../outside.npy"), "regenerated"),
        (lambda a: a["group"]["branches"].pop(), "regenerated"),
        (lambda a: a["validation"].update(passed=False), "regenerated"),
        (lambda a: a.update(group=[]), "regenerated"),
    ],
)
def test_a_right_hash_is_not_enough(copy, change, status):
    shutil.copy(copy / KEY / "snapshots/integration_state.npy", copy / "outside.npy")
    artifact = read(copy / KEY / ARTIFACT)
    del artifact["artifact_sha256"]
    change(artifact)
    artifacts.write_sealed(copy / KEY / ARTIFACT, artifact)
    (copy / KEY / "validation.json").write_text(json.dumps(artifact["validation"]))
    assert statuses(copy) == [status]


def test_one_failure_stops_no_other_task_and_ends_in_an_error(copy, capsys):
    keys = ["--task-key", "object-task0", "--task-key", KEY]
    assert main(["counterfactual", "--run-dir", str(copy), "--no-pictures", *keys]) == 2
    index, printed = read(copy / "index.json"), capsys.readouterr()
    assert (index["completed"], index["failed"]) == (1, 1)
    assert index["tasks"][0]["error_type"] == "InvalidValueError"
    assert "cache-hit" in printed.out and "object-task0: regenerated" in printed.err


@pytest.mark.parametrize(
    "change",
    [
        *({"task": "open it"}, {"bddl_sha256": "0" * 64}, {"init_states_sha256": "0" * 64}),
        *({"init_states_shape": [50, 80]}, {"init_states_dtype": "float32"}),
        *({"bddl_file": "a.bddl"}, {"init_state_index": 50}),
    ],
)
def test_a_task_that_is_not_the_manifests_fails_even_if_cached(copy, change):
    (error,) = statuses(copy, manifest=manifest_with(copy, lambda _, task: task.update(change)))
    assert next(iter(change)) in error


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, t: m.update(libero_revision="main"), "'libero_revision' must be '8f1084e"),
        (lambda m, t: m.update(note=""), "unknown field `note`"),
        (lambda m, t: m.update(tasks=m["tasks"][:2]), ">= 3.*tasks"),
        (lambda m, t: m.update(upstream_license=" " * (1 << 20)), "limit of 1 MB"),
        (lambda m, t: t.pop("seed"), r"missing .* `seed`.*tasks\[2\]"),
        (lambda m, t: t.update(seed=True), "`int`, got `bool`.*seed"),
        (lambda m, t: t.update(wait_steps=10**6), "<= 10000.*wait_steps"),
        (lambda m, t: t.update(key="../up"), r"matching regex.*\.key"),
        (lambda m, t: t.update(key="Object-task0"), "a key of its own"),
        (lambda m, t: t.update(task_family="object-identity"), "a task_family of its own"),
        (lambda m, t: t.update(task_suite="libero_10", seed=45), "a context_id of its own"),
    ],
)
def test_a_wrong_manifest_is_refused(tmp_path, change, message):
    with pytest.raises(InvalidValueError, match=f"manifest.json.*{message}"):
        read_manifest(manifest_with(tmp_path, change))


def test_mutated_manifests_fail_only_with_our_error(tmp_path):
    rng, refused = random.Random(0), 0
    values = [None, -1, 3, 1.5, 10**30, "", "a/b", "libero_90", [], [[]], {}, True, "\ud800"]

    def mutate(*parts):
        part = rng.choice(parts)
        part[rng.choice(list(part))] = rng.choice(values)

    for _ in range(200):
        try:
            read_manifest(manifest_with(tmp_path, mutate))[2].checked_spec()
        except lm.LiberoError:
            refused += 1
    assert 100 < refused < 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task_keys": ["goal-task"]}, "Did you mean 'goal-task0'"),
        ({"task_keys": [KEY, KEY]}, "given twice"),
        ({"tasks": "libero_goal", "task_keys": [KEY]}, "not both"),
        ({"num_starts": 2}, "one start"),
        ({"horizon": 0}, "horizon must be"),
    ],
)
def test_wrong_arguments_write_nothing(tmp_path, options, message):
    with pytest.raises(lm.LiberoError, match=message):
        lm.run_counterfactual(tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_validation_catches_a_snapshot_without_the_gripper_command():
    env = shared_env(protocol="raw")
    experiment = Experiment(env, horizon=2)
    states = experiment.wait(jax.device_get(pick(env.reset_to(0), None)), 3)
    assert states.steps.tolist() == [3]
    forgetful = dataclasses.replace(states, gripper_command=0 * states.gripper_command)
    restores = iter([forgetful, states])
    (validation,) = experiment.run(states, lambda: next(restores)).validation
    failed = {name for name, value in validation.items() if value is False}
    assert failed == {
        *("restored_initial_state_exact", "repeated_branch_exact", "branch_order_invariant"),
        "passed",
    }
    assert validation["max_state_abs_error"] > 0


def test_the_other_tasks_meet_the_published_run(tmp_path):
    keys = [key for key in PUBLISHED if key != KEY]
    index = lm.run_counterfactual(tmp_path, task_keys=keys, pictures=False)
    assert index["completed"] == 3
    for record in index["tasks"]:
        assert_meets_the_published_run(record)


def test_pictures_are_robosuites_raw_frames_and_are_checked(tmp_path):
    if not gl_context.backend():
        pytest.skip("There is no OpenGL here.")
    options = {"pictures": True, "horizon": 1, "renderer": "opengl"}
    assert statuses(tmp_path, **options) == ["generated"]
    assert len(list(tmp_path.rglob("*.png"))) == 2 * (1 + 4)
    path = tmp_path / KEY / "images/initial/step-000-wrist.png"
    env = lm.make("libero_goal/0", engine="fused", protocol=PROTOCOL, renderer="opengl")
    upright = env.render(
        lm.load_snapshot(tmp_path / KEY / "snapshots/state.npz"), "eye_in_hand", 256
    )
    np.testing.assert_array_equal(Image.open(path), upright[::-1])
    assert artifacts.read_sealed(tmp_path / KEY / ARTIFACT)
    path.write_bytes(path.read_bytes()[::-1])
    assert not artifacts.read_sealed(tmp_path / KEY / ARTIFACT)


def test_a_survey_of_mixed_tasks_agrees_with_the_pilot_and_resumes(tmp_path, finished):
    tasks = ["libero_object/1", "libero_goal/0"]
    index = lm.run_counterfactual(tmp_path, tasks, num_starts=2)
    folder = tmp_path / index["tasks"][1]["key"]
    first, second = read(folder / "survey.json")["starts"]
    assert first["metrics"] == read(finished / KEY / ARTIFACT)["metrics"] != second["metrics"]
    assert np.load(folder / "futures.npz")["object_state"].shape == (2, 4, 9, 4 * 14)
    again = lm.run_counterfactual(tmp_path, tasks[1], num_starts=2)
    assert again["tasks"] == [index["tasks"][1] | {"status": "cache-hit"}]


def test_a_task_without_its_object_does_not_stop_a_survey(tmp_path):
    (file := tmp_path / "egg.bddl").write_text(TASK.replace("- plate", "- egg"))
    with pytest.raises(lm.LiberoError, match="1 of 2 tasks failed"):
        lm.run_counterfactual(tmp_path / "run", [file, "libero_goal/8"], num_starts=1, horizon=2)
