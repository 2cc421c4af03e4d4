import json
import pickle
import random
import shutil
import zipfile

import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, DATA, shared_env

import libero_mjx as lm
from libero_mjx import catalog
from libero_mjx.assets.pruned_init import read_pruned_init
from libero_mjx.assets.store import fetch
from libero_mjx.scene.scenes import Scenes
from libero_mjx.starts.stored import convert_init_file, load_starts, task_folder

POS = "entity/plate_1/root_pos_world"


@pytest.fixture
def copy(tmp_path):
    """A copy of a shipped bundle under `tmp_path`, and a function that edits it."""
    spec = lm.get_task_spec(BOWL_ON_PLATE)
    folder = task_folder(spec, tmp_path) / "state-bundle"
    shutil.copytree(task_folder(spec) / "state-bundle", folder)

    def edit(change):
        description, arrays = (
            json.loads((folder / "task.json").read_text()),
            dict(np.load(folder / "states.npz")),
        )
        change(description, arrays)
        (folder / "task.json").write_text(json.dumps(description))
        np.savez(folder / "states.npz", **arrays)

    return folder, edit


def load(root):
    env = shared_env()
    return load_starts(env.spec, env.mj_model, task_folder(env.spec, root), corrected=True)


def test_every_task_ships_fifty_starts_that_begin_with_upstreams():
    scenes = Scenes(catalog.resolve_tasks(lm.get_task_names()))
    for task_id, spec in enumerate(scenes.specs):
        starts = load_starts(spec, scenes.model_of(task_id), task_folder(spec), corrected=False)
        recorded = np.load(DATA / "tasks" / spec.suite_name / f"{spec.name}.npz")
        assert starts.init_ids.tolist() == list(range(50))
        np.testing.assert_array_equal(starts.flat_states()[0], recorded["init_state"])


def test_converting_upstreams_file_gives_the_shipped_bundle(tmp_path):
    env = shared_env()
    (source,) = fetch([catalog.init_file(BOWL_ON_PLATE)])
    convert_init_file(env.spec, env.mj_model, source, task_folder(env.spec, tmp_path))
    ours, shipped = (
        lm.load_state_bundle(task_folder(env.spec, root) / "state-bundle")
        for root in (tmp_path, None)
    )
    assert ours.entities == shipped.entities
    for key, array in shipped.arrays.items():
        np.testing.assert_allclose(ours.arrays[key], array, atol=1e-12)


def test_a_users_bundle_keeps_its_own_ids(tmp_path, copy):
    def keep_two(description, arrays):
        description["init_ids"] = [70, 3]
        arrays.update({key: array[[7, 3]] for key, array in arrays.items()})

    copy[1](keep_two)
    env = lm.make(BOWL_ON_PLATE, engine="fused", protocol="raw", bundle_root=tmp_path)
    assert env.init_ids == (70, 3)
    assert env.reset_to(70).init_id == 70
    np.testing.assert_array_equal(
        env.reset_to(70).qpos, shared_env(protocol="raw").reset_to(7).qpos
    )
    with pytest.raises(KeyError, match="70, 3"):
        env.reset_to(0)


def test_fingers_that_both_count_positive_are_understood(tmp_path, copy):
    expected = load(tmp_path)
    key = "entity/robot/joint/finger_joint2/qpos"
    copy[1](lambda _, arrays: arrays.update({key: -arrays[key]}))
    np.testing.assert_array_equal(load(tmp_path).qpos, expected.qpos)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda d, a: a.pop(POS), ValueError, POS),
        (lambda d, a: a.update(extra=a[POS]), ValueError, "'extra'"),
        (lambda d, a: a.update({POS: np.float32(a[POS])}), TypeError, POS),
        (lambda d, a: a.update({POS: a[POS][:9]}), ValueError, POS),
        (lambda d, a: a.update({POS: a[POS].astype(object)}), ValueError, POS),
        (lambda d, a: a[POS].fill(np.nan), ValueError, POS),
        (
            lambda d, a: a["entity/plate_1/root_quat_wxyz_world"].fill(1),
            ValueError,
            "plate_1/root_quat",
        ),
        (lambda d, a: a["entity/robot/root_pos_world"].fill(0), ValueError, "robot/root_pos_world"),
        (lambda d, a: d.update(task_name="other"), ValueError, "task_name"),
        (lambda d, a: d.update(init_ids=[0] * 50), ValueError, "init_ids"),
        (lambda d, a: d.update(init_ids=[[0]]), ValueError, "init_ids"),
        (
            lambda d, a: d.update(init_ids=list(range(10**6 + 1))),
            ValueError,
            "<= 1000000.*init_ids",
        ),
        (lambda d, a: d.update(entities=d["entities"][:1] * 1001), ValueError, "<= 1000 "),
        (lambda d, a: d["entities"].append(d["entities"][1]), ValueError, "semantic_name.*twice"),
        (lambda d, a: d.update(format_version=2), ValueError, "format_version"),
        (lambda d, a: d.pop("entities"), ValueError, "entities"),
        (lambda d, a: d["entities"][0]["joint_names"].reverse(), ValueError, "joint_names"),
        (lambda d, a: d["entities"][1].update(semantic_name="a/b"), ValueError, "semantic_name"),
        (lambda d, a: d["entities"][1].pop("root_link_name"), ValueError, "root_link_name"),
    ],
)
def test_a_damaged_bundle_names_the_key(tmp_path, copy, change, error, message):
    copy[1](change)
    with pytest.raises(error, match=message) as caught:
        load(tmp_path)
    assert isinstance(caught.value, lm.LiberoError)


@pytest.mark.parametrize("name", ["task.json", "states.npz"])
def test_a_cut_or_missing_file_is_named(tmp_path, copy, name):
    path = copy[0] / name
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match=name):
        load(tmp_path)
    path.unlink()
    with pytest.raises(FileNotFoundError, match=name):
        load(tmp_path)


@pytest.mark.parametrize(
    "objects", [{"nobody": {"0": [0] * 7}}, {"plate_1": {"0": [0] * 7}}, {"plate_1": 3}]
)
def test_damaged_corrections_are_named(tmp_path, copy, objects):
    (copy[0].parent / "corrections.json").write_text(json.dumps({"objects": objects}))
    with pytest.raises(ValueError, match=r"corrections\.json"):
        load(tmp_path)


def saved_like_torch(path, value, protocol=2):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(value, protocol))
    return path


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, list])
def test_init_files_are_read_however_the_array_was_saved(tmp_path, protocol, form):
    states = np.arange(12.0).reshape(3, 4)
    np.testing.assert_array_equal(
        read_pruned_init(saved_like_torch(tmp_path / "a", form(states), protocol)), states
    )


def test_an_init_file_of_one_flat_state_is_one_start(tmp_path):
    file = saved_like_torch(tmp_path / "a", np.arange(3.0))
    assert read_pruned_init(file).tolist() == [[0, 1, 2]]


def test_an_init_file_cannot_run_code(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(tmp_path / "made"), "w")

    with pytest.raises(ValueError, match=r"asks for .*open"):
        read_pruned_init(saved_like_torch(tmp_path / "a", MakesAFile()))
    assert not (tmp_path / "made").exists()


def test_an_init_file_of_tensors_is_read_without_torch(tmp_path):
    # What torch.save writes for a 2 x 3 view that skips one value and has rows of 4.
    tensor = (
        b"ctorch._utils\n_rebuild_tensor_v2\n("
        b"(Vstorage\nctorch\nDoubleStorage\nV0\nVcpu\nI9\ntQ"
        b"I1\n(I2\nI3\nt(I4\nI1\ntI00\nccollections\nOrderedDict\n)RtR."
    )
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("a/data.pkl", tensor)
        archive.writestr("a/data/0", np.arange(9.0).tobytes())
    assert read_pruned_init(tmp_path / "a").tolist() == [[1, 2, 3], [5, 6, 7]]


def test_a_bundle_of_format_1_opens():
    """The files stay as they are: every later release must read them."""
    starts = load(DATA / "stored/bundles-1")
    assert starts.init_ids.tolist() == [70, 3]
    recorded = np.load(DATA / "tasks/libero_goal" / f"{BOWL_ON_PLATE}.npz")
    np.testing.assert_array_equal(starts.flat_states()[0], recorded["init_state"])
    assert starts.qpos[1, 9:16].tolist() == [0.1, 0.2, 1, 0, 0, 0, 1]  # from its corrections


@pytest.mark.parametrize(
    ("pickled", "message"),
    [
        (pickle.dumps([np.zeros(1 << 15)] * 1025, 4), "limit of 256 MB"),
        (pickle.dumps(np.array([[0, np.nan]]), 4), "NaN"),
        (b"]r\xff\xff\xff\x7f.", "damaged"),  # keeps a list as entry two billion of the memo
    ],
    ids=["repeats", "nan", "memo"],
)
def test_an_init_file_past_the_limits_is_refused(tmp_path, pickled, message):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("a/data.pkl", pickled)
    with pytest.raises(ValueError, match=message):
        read_pruned_init(tmp_path / "a")


def test_mutated_descriptions_fail_only_with_our_error(tmp_path):
    shutil.copytree(DATA / "stored/bundles-1", tmp_path, dirs_exist_ok=True)
    rng, refused = random.Random(0), 0
    values = [None, -1, 1.5, 10**400, "", "robot", [], [[]], [1], {}, {"a": {}}, True]

    def mutate(node):
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if node[key] and isinstance(node[key], dict | list) and rng.random() < 0.8:
            return mutate(node[key])
        node[key] = rng.choice(values)

    for path in sorted(tmp_path.rglob("*.json")) * 75:
        text = path.read_text()
        mutate(content := json.loads(text))
        path.write_text(json.dumps(content))
        try:
            load(tmp_path)
        except lm.LiberoError:
            refused += 1
        path.write_text(text)
    assert 75 < refused < 150
