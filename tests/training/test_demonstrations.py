import dataclasses
import json
import random
import shutil

import h5py
import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, DATA, assert_same_bits, shared_env

import libero_mjx as lm
from libero_mjx import training

STORED = DATA / "stored/demonstrations-1.hdf5"


@pytest.fixture(scope="module")
def demos():
    return training.collect_demonstrations(shared_env(), 2, noise=0.1)


@pytest.fixture
def file(demos, tmp_path):
    training.save_demonstrations(path := tmp_path / f"{BOWL_ON_PLATE}_demo.hdf5", demos)
    return path


def test_a_file_of_format_1_opens():
    """The file stays as it is: every later release must read it."""
    (demo,) = training.load_demonstrations(STORED)
    assert (demo.task.name, demo.states.shape) == ("bowl", (3, 51))
    assert demo.obs["agentview_rgb"].shape == (3, 8, 8, 3) and "cabinet_1" in demo.fixture_poses


def test_demonstrations_begin_at_no_official_start(demos):
    official = jax.vmap(shared_env().reset_to)(np.arange(50)).qpos
    assert all(abs(official - demo.states[0, 1:42]).max(1).min() > 1e-3 for demo in demos)


def test_a_file_has_liberos_layout_and_loads_as_it_was_saved(demos, file):
    with h5py.File(file) as content:
        data, first = content["data"], content["data/demo_0"]
        assert (data.attrs["num_demos"], first.attrs["num_samples"]) == (2, len(demos[0].actions))
        assert json.loads(data.attrs["problem_info"])["language_instruction"]
        assert {"actions", "states", "robot_states", "rewards", "dones", "obs"} <= set(first)
        assert {"ee_states", "gripper_states", "joint_states"} <= set(first["obs"])
        assert "wooden_cabinet_1_main" in first.attrs["model_file"]
    for saved, loaded in zip(demos, training.load_demonstrations(file), strict=True):
        assert loaded.task == saved.task
        for name in ("actions", "states", "labels", "fixture_poses", "obs"):
            jax.tree.map(np.testing.assert_allclose, getattr(loaded, name), getattr(saved, name))
    with pytest.raises(lm.LiberoError, match="already exists"):
        training.save_demonstrations(file, demos)


def test_pictures_are_stored_upside_down_as_liberos_are(demos, tmp_path):
    pictures = np.arange(len(demos[0].actions) * 12, dtype=np.uint8).reshape(-1, 2, 2, 3)
    demo = dataclasses.replace(demos[0], obs={"agentview_rgb": pictures})
    training.save_demonstrations(path := tmp_path / "a.hdf5", [demo])
    with h5py.File(path) as content:
        assert_same_bits(content["data/demo_0/obs/agentview_rgb"][:], pictures[:, ::-1])
    assert_same_bits(training.load_demonstrations(path)[0].obs["agentview_rgb"], pictures)


def test_a_replay_reaches_the_recorded_success(file, run):
    rows = run("replay", file, "--engine", "fused")["episodes"]
    assert [row["success"] for row in rows] == [True, True]
    assert max(row["object_drift"] for row in rows) < 1e-3


def test_stacked_steps_pair_each_state_with_the_labels_that_follow(demos):
    states, chunks = training.stack_demonstrations(shared_env(), demos, chunk=2)
    last = len(demos[0].actions) - 1
    assert len(chunks) == sum(len(demo.actions) for demo in demos)
    assert_same_bits(chunks[[0, last]], demos[0].labels[[[0, 1], [last, last]]])
    np.testing.assert_allclose(states.obs["eef_pos"][last], demos[0].obs["ee_pos"][-1], atol=2e-3)
    assert (demos[0].labels != demos[0].actions).any()


def test_damaged_files_fail_only_with_our_error(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(60):
        shutil.copy(STORED, path := tmp_path / "a.hdf5")
        with h5py.File(path, "r+") as content:
            names = []
            content.visit(names.append)
            node = content[rng.choice(["data", "data/demo_0"] * 4 + names)]
            value = rng.choice(["", "<a", 1.5, [], [[1, 2]], [np.nan]])
            if node.attrs:
                node.attrs[rng.choice(list(node.attrs))] = value
            else:
                name = node.name
                del content[name]
                content[name] = value
        try:
            training.load_demonstrations(path)
        except lm.LiberoError:
            refused += 1
    assert 10 < refused < 60
    path.write_bytes(STORED.read_bytes()[:5000])
    with pytest.raises(lm.LiberoError, match="not a file of LIBERO demonstrations"):
        training.load_demonstrations(path)


@pytest.mark.slow
def test_collect_writes_pictures(run, tmp_path, opengl):
    words = "--episodes", 1, "--cameras", "--image-size", 32, "-o", tmp_path
    (written,) = run("collect", "--task", "libero_90/0", *words)["files"]
    (demo,) = training.load_demonstrations(written["file"])
    for name in ("agentview_rgb", "eye_in_hand_rgb"):
        assert demo.obs[name].shape == (written["steps"], 32, 32, 3)
        assert (demo.obs[name][0] != demo.obs[name][-1]).mean() > 0.05
