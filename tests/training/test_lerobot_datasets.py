import dataclasses
import io
import json
import os
import subprocess
import weakref
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import BOWL_ON_PLATE, DATA
from PIL import Image

import libero_mjx as lm
from libero_mjx import training
from libero_mjx.cli import main
from libero_mjx.policies.host import state_vector
from libero_mjx.training import lerobot_layouts

STORED = DATA / "stored/demonstrations-1.hdf5"
READER = Path(__file__).with_name("scripts") / "read_with_lerobot.py"
VARIABLES = {"lerobot": "LIBERO_LEROBOT_PYTHON", "openpi": "LIBERO_LEROBOT_V2_PYTHON"}
# The agent's view, the wrist's, the state and the action.
KEYS = {
    "lerobot": (
        "observation.images.image", "observation.images.image2", "observation.state", "action",
    ),
    "openpi": ("image", "wrist_image", "state", "actions"),
}  # fmt: skip
each_format = pytest.mark.parametrize("format", KEYS)


def made_up(steps, task=BOWL_ON_PLATE, size=(6, 8), **fields):
    rng = np.random.default_rng(steps)
    obs = {
        "agentview_rgb": rng.integers(0, 256, (steps, *size, 3), np.uint8),
        "eye_in_hand_rgb": rng.integers(20, 90, (steps, *size, 3), np.uint8),
        "ee_states": rng.normal(size=(steps, 6)),
        "gripper_states": rng.normal(size=(steps, 2)),
    }
    actions, states = rng.uniform(-1, 1, (steps, 7)), np.zeros((steps, 79))
    demo = training.Demonstration(lm.get_task_spec(task), actions, states, {}, obs)
    return dataclasses.replace(demo, **fields)


@pytest.fixture
def demos():
    return [made_up(4), made_up(2, "turn_on_the_stove"), made_up(5)]


def columns_of(folder):
    files = sorted(folder.glob("data/*/*.parquet"))
    rows = [row for file in files for row in pq.read_table(file).to_pylist()]

    def decoded(cell):
        return np.array(Image.open(io.BytesIO(cell["bytes"]))) if isinstance(cell, dict) else cell

    return {key: np.array([decoded(row[key]) for row in rows]) for key in rows[0]}


def meta(folder, name):
    return json.loads((folder / "meta" / name).read_text())


def expected_of(demos, format):
    def joined(name):
        return np.concatenate([demo.obs[name] for demo in demos])

    robosuites = [joined(name)[:, ::-1] for name in ("agentview_rgb", "eye_in_hand_rgb")]
    state = np.hstack([joined("ee_states"), joined("gripper_states")]).astype("f4")
    actions = np.concatenate([demo.actions for demo in demos]).astype("f4")
    columns = [*(np.rot90(frames, 2, (1, 2)) for frames in robosuites), state, actions]
    return dict(zip(KEYS[format], columns, strict=True))


@each_format
def test_a_dataset_has_the_keys_and_the_conventions_of_its_readers(format, demos, tmp_path):
    training.save_lerobot_dataset(folder := tmp_path / "new/demos", demos, format=format)
    columns, info = columns_of(folder), meta(folder, "info.json")
    for key, values in expected_of(demos, format).items():
        np.testing.assert_array_equal(columns[key], values)
        assert info["features"][key]["shape"] == list(values.shape[1:])
    assert columns.keys() == info["features"].keys()
    assert columns["index"].tolist() == list(range(11))
    assert columns["frame_index"].tolist() == [0, 1, 2, 3, 0, 1, 0, 1, 2, 3, 4]
    assert columns["episode_index"].tolist() == [0] * 4 + [1] * 2 + [2] * 5
    assert columns["task_index"].tolist() == [0] * 4 + [1] * 2 + [0] * 5
    assert info["codebase_version"] == {"lerobot": "v3.0", "openpi": "v2.1"}[format]
    assert [info[f"total_{name}"] for name in ("episodes", "frames", "tasks")] == [3, 11, 2]


def test_the_statistics_are_those_of_all_frames(demos, tmp_path):
    training.save_lerobot_dataset(tmp_path / "a", demos)
    stored = meta(tmp_path / "a", "stats.json")
    for key, values in expected_of(demos, "lerobot").items():
        is_picture = values.ndim == 4
        rows = values.reshape(-1, 3) / 255 if is_picture else values.astype(float)
        method = "inverted_cdf" if is_picture else "linear"
        expected = {name: getattr(rows, name)(0) for name in ("min", "max", "mean", "std")}
        expected |= {f"q{x:02}": np.quantile(rows, x / 100, 0, method=method) for x in (1, 90, 99)}
        for name, value in expected.items():
            shape = (3, 1, 1) if is_picture else value.shape
            np.testing.assert_allclose(stored[key][name], value.reshape(shape), strict=True)
        assert stored[key]["count"] == [11]


def test_labels_are_learnt_and_late_observations_go_with_the_next_action(tmp_path):
    labels = np.arange(28).reshape(4, 7) / 32
    demo = made_up(4, labels=labels, obs_after_action=True)
    training.save_lerobot_dataset(tmp_path / "a", [demo], format="openpi")
    columns, stored = columns_of(tmp_path / "a"), expected_of([demo], "openpi")
    np.testing.assert_array_equal(columns["actions"], labels[1:])
    for key in ("image", "wrist_image", "state"):
        np.testing.assert_array_equal(columns[key], stored[key][:-1])


def test_the_kind_of_action_the_prompt_and_other_cameras_are_kept(tmp_path):
    acting = {"controller": "joint_position", "control_freq": 10, "absolute": True}
    demo = made_up(3, actions=np.zeros((3, 8)), instruction="räum auf", **acting)
    demo.obs["birdview_rgb"] = demo.obs.pop("agentview_rgb")
    training.save_lerobot_dataset(folder := tmp_path / "a", [demo], format="openpi")
    info = meta(folder, "info.json")
    assert (info["fps"], info["features"]["actions"]["shape"]) == (10, [8])
    assert "birdview_image" in info["features"] and "image" not in info["features"]
    np.testing.assert_allclose(columns_of(folder)["timestamp"], [0, 0.1, 0.2])
    assert meta(folder, "tasks.jsonl") == {"task_index": 0, "task": "räum auf"}
    ours = {"format_version": 1, "task_names": [BOWL_ON_PLATE]}
    assert meta(folder, "libero_mjx.json") == acting | ours


@each_format
def test_episodes_go_on_in_a_new_chunk(format, demos, tmp_path, monkeypatch):
    monkeypatch.setattr(lerobot_layouts, "_FILES_IN_A_CHUNK", 2)
    training.save_lerobot_dataset(folder := tmp_path / "a", demos, format=format)
    (last,) = (folder / "data/chunk-001").iterdir()
    assert last.stem == {"lerobot": "file-000", "openpi": "episode_000002"}[format]
    assert columns_of(folder)["index"].tolist() == list(range(11))


def test_pictures_that_are_written_leave_memory(tmp_path):
    pictures, alive = [], []

    def one_by_one():
        for steps in range(2, 8):
            demo = made_up(steps)
            pictures.append(weakref.ref(demo.obs["agentview_rgb"]))
            alive.append(sum(picture() is not None for picture in pictures))
            yield demo

    training.save_lerobot_dataset(tmp_path / "a", one_by_one())
    assert len(alive) == 6 and max(alive) <= 2


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"size": (8, 8)}, "same cameras and sizes, but demonstration 1 has"),
        ({"absolute": True}, "actions of one kind"),
        ({"control_freq": 10}, "actions of one kind"),
        ({"actions": np.full((1, 7), np.nan)}, "NaN"),
        ({"actions": np.zeros((2, 7))}, "it has 2 actions"),
        ({"obs": {}}, "lacks ee_states"),
        ({"obs": made_up(1).obs | {"agentview_rgb": np.zeros((1, 6, 8, 3))}}, "not uint8"),
        ({"obs_after_action": True}, "its only observation"),
    ],
)
def test_a_bad_demonstration_leaves_nothing_behind(second, message, tmp_path):
    with pytest.raises(lm.LiberoError, match=message):
        training.save_lerobot_dataset(tmp_path / "a", [made_up(3), made_up(1, **second)])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("error", [KeyboardInterrupt(), FileNotFoundError("a texture")])
def test_a_generators_error_passes_as_it_is_and_leaves_nothing(error, tmp_path):
    def failing():
        yield made_up(3)
        assert not (tmp_path / "a").exists()
        raise error

    with pytest.raises(type(error)) as caught:
        training.save_lerobot_dataset(tmp_path / "a", failing())
    assert caught.value is error and not list(tmp_path.iterdir())


def test_bad_arguments_are_refused(demos, tmp_path, capsys):
    for arguments, options, message in [
        ((tmp_path, demos), {}, "already exists"),
        ((tmp_path / "a", []), {}, "no demonstrations"),
        ((tmp_path / "a", [demos]), {}, "is a list, not a Demonstration"),
        ((tmp_path / "a", demos), {"format": "v3"}, "Unknown format 'v3'"),
    ]:
        with pytest.raises(lm.LiberoError, match=message):
            training.save_lerobot_dataset(*arguments, **options)
    for words in (["collect", "--task", BOWL_ON_PLATE], ["export", str(STORED)]):
        assert main([*words, "--format", "lerobot", "-o", str(tmp_path)]) == 2
        assert "already exists" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_export_refuses_mixed_actions_before_it_draws(tmp_path, capsys):
    (demo,) = training.load_demonstrations(STORED)
    training.save_demonstrations(tmp_path / "a.hdf5", [dataclasses.replace(demo, absolute=True)])
    words = ["export", STORED, tmp_path / "a.hdf5", "--format", "openpi", "-o", tmp_path / "out"]
    assert main(list(map(str, words))) == 2
    assert "osc_pose at 20 Hz, absolute" in capsys.readouterr().err


@pytest.mark.slow
def test_collect_writes_what_export_makes_of_its_hdf5_files(run, tmp_path):
    collect = "collect", "--task", BOWL_ON_PLATE, "turn_on_the_stove", "--episodes", 1
    dataset = "--format", "lerobot", "--image-size", 16
    run(*collect, "--noise", 0.1, "-o", tmp_path / "hdf5")
    rows = run(*collect, "--noise", 0.1, *dataset, "-o", tmp_path / "direct")["files"]
    assert [row["task"] for row in rows] == [BOWL_ON_PLATE, "turn_on_the_stove"]
    exported = run("export", tmp_path / "hdf5", *dataset, "-o", tmp_path / "exported")["files"]
    assert [(row["successes"], row["written"]) for row in exported] == [(1, 1)] * 2
    direct, redrawn = (columns_of(tmp_path / name) for name in ("direct", "exported"))
    assert direct["observation.images.image2"].shape == (sum(x["steps"] for x in rows), 16, 16, 3)
    np.testing.assert_equal(redrawn, direct)


@pytest.mark.slow
def test_an_exported_run_holds_what_openpis_server_is_sent(run, tmp_path):
    options = {"episodes": 1, "videos": 0, "protocol": "openpi", "output": tmp_path / "run"}
    (record,) = lm.evaluate(BOWL_ON_PLATE, "expert", **options).records
    run("export", tmp_path / "run", "--format", "openpi", "--image-size", 16, "-o", tmp_path / "a")
    columns, env = columns_of(tmp_path / "a"), lm.make(BOWL_ON_PLATE, protocol="openpi")
    first = env.reset_to(0)
    assert len(columns["actions"]) == record.step
    np.testing.assert_allclose(columns["state"][0], state_vector(first.obs), atol=1e-6)
    np.testing.assert_array_equal(columns["image"][0], env.render(first, size=16)[:, ::-1])
    (kept,) = (tmp_path / "run/episodes").rglob("*.npz")
    np.testing.assert_array_equal(columns["actions"], np.load(kept)["actions"])


def run_lerobot(format, home, *words):
    if not (python := os.environ.get(VARIABLES[format])):
        pytest.skip(f"{VARIABLES[format]} names no Python with LeRobot")
    variables = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(home)}
    done = subprocess.run([python, *words], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.slow
@each_format
def test_lerobots_own_loader_reads_it(format, demos, tmp_path):
    training.save_lerobot_dataset(tmp_path / "a", demos, format=format)
    *cameras, state, action = KEYS[format]
    run_lerobot(format, tmp_path, READER, tmp_path / "a", action, tmp_path / "read.npz")
    read, expected = dict(np.load(tmp_path / "read.npz")), expected_of(demos, format)
    for key in cameras:
        np.testing.assert_allclose(read[key], expected[key].transpose(0, 3, 1, 2) / 255, atol=1e-6)
        np.testing.assert_allclose(
            read[f"std of {key}"].ravel(), expected[key].std((0, 1, 2)) / 255
        )
    np.testing.assert_array_equal(read[state], expected[state], strict=True)
    np.testing.assert_allclose(read[f"mean of {state}"], expected[state].mean(0), atol=1e-6)
    np.testing.assert_array_equal(read[action][:, 0], expected[action], strict=True)
    np.testing.assert_array_equal(read[action][2], expected[action][[2, 3, 3]])  # an episode's end
    assert read["task"][[0, 4, 6]].tolist() == [demo.task.instruction for demo in demos]
    assert (read["last_begins"], read["last_length"]) == (6, 5)


@pytest.mark.slow
def test_lerobots_own_trainer_learns_from_it(tmp_path):
    demos = [made_up(steps, size=(32, 32)) for steps in (4, 5)]
    training.save_lerobot_dataset(tmp_path / "a", demos)
    small = {"dim_model": 16, "dim_feedforward": 16, "chunk_size": 2, "n_action_steps": 2}
    run_lerobot(
        *("lerobot", tmp_path, "-m", "lerobot.scripts.lerobot_train"),
        *("--dataset.repo_id=local/demos", f"--dataset.root={tmp_path / 'a'}"),
        *("--policy.type=act", "--policy.device=cpu", "--policy.push_to_hub=false"),
        "--policy.pretrained_backbone_weights=null",
        *(f"--policy.{name}={value}" for name, value in small.items()),
        *("--steps=2", "--batch_size=2", "--num_workers=0", f"--output_dir={tmp_path / 'out'}"),
    )
    config = tmp_path / "out/checkpoints/last/pretrained_model/config.json"
    inputs = json.loads(config.read_text())["input_features"]
    shapes = [inputs[key]["shape"] for key in KEYS["lerobot"][:3]]
    assert shapes == [[3, 32, 32], [3, 32, 32], [8]]
