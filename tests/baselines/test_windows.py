import itertools

import h5py
import numpy as np
import pytest
from baselines import made_up
from baselines.made_up import TASKS

import libero_mjx as lm
from libero_mjx.baselines import sources, train
from libero_mjx.baselines.windows import PictureFiles, Windows


def windows_in(file):
    episodes = sources.read_episodes(file, None, ["agentview"], np.zeros(768))
    return Windows.of(episodes, 3, PictureFiles())


def steps_of(batch):
    return np.rint(10 * batch.inputs.joints[batch.is_real, :, 0]).astype(int).tolist()


def test_every_step_starts_a_window_and_the_last_step_repeats(tmp_path):
    windows = windows_in(made_up.write_demonstrations(tmp_path, TASKS[0]))
    batches = list(windows.shuffled(4, np.random.default_rng(0)))
    assert [batch.is_real.sum() for batch in batches] == [4, 3]
    first, second = [[0, 1, 2], [1, 2, 2], [2, 2, 2]], [[3, 4, 5], [4, 5, 6], [5, 6, 6], [6, 6, 6]]
    assert sorted(steps_of(batches[0]) + steps_of(batches[1])) == first + second
    assert steps_of(Windows.joined([windows, windows], 2).batch(np.arange(4), 4)) == first[:2] * 2


@pytest.mark.parametrize(("convention", "row"), [("opengl", -1), ("opencv", 0)])
def test_pictures_come_with_their_steps_and_the_bottom_row_first(tmp_path, convention, row):
    file = made_up.write_demonstrations(tmp_path, TASKS[0])
    with h5py.File(file, "a") as opened:  # with "opencv", the same bytes are upside down
        opened["data"].attrs["macros_image_convention"] = convention
    batch = windows_in(file).batch(np.arange(7), 7)
    assert batch.inputs.pictures[:, :, 0, row, 0, 0].tolist() == steps_of(batch)


def test_a_cycle_goes_on_where_it_was_left(tmp_path):
    windows = windows_in(made_up.write_demonstrations(tmp_path, TASKS[0]))
    whole = list(map(steps_of, itertools.islice(windows.cycle(4, seed=1), 8)))
    assert list(map(steps_of, itertools.islice(windows.cycle(4, 1, skipped=3), 5))) == whole[3:]
    assert whole[0] != whole[2] and sorted(whole[0] + whole[1]) == sorted(whole[2] + whole[3])


def test_files_are_found_by_the_names_of_their_tasks(tmp_path):
    short = "KITCHEN_SCENE10_close_the_top_drawer_of_the_cabinet"
    names = [
        short,
        f"{short}_and_put_the_black_bowl_on_top_of_it",
        f"{short}_12",
        f"{short}_with_egg",
    ]
    (tmp_path / "disk").mkdir()
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/libero_90").symlink_to(tmp_path / "disk")
    for name in names:
        (tmp_path / f"disk/{name}_demo.hdf5").touch()
    specs = [lm.get_task_spec(short)]
    (file,) = sources.originals_in([tmp_path / "datasets", tmp_path / "disk"], specs)
    (augmented,) = sources.augmented_in(tmp_path / "datasets", specs)
    found = [path.name.removesuffix("_demo.hdf5") for path in (file, *augmented)]
    assert found == [names[0], *names[2:]]


@pytest.mark.parametrize(
    ("fields", "arguments", "cause"),
    [
        ({}, {"cameras": "frontview"}, "lacks data/demo_0/obs/frontview_rgb"),
        ({}, {"demos_per_task": 3}, "holds 2 demonstrations, and not 3"),
        ({}, {"image_size": 32}, "have the size 16, and this run's is 32"),
        ({"absolute": True}, {}, "are absolute"),
        ({"control_freq": 10}, {}, "at 20 Hz"),
        ({"name": "other"}, {}, "no file turn_on_the_stove_demo.hdf5"),
        ({}, {"augmented": "."}, "no file such as turn_on_the_stove_0_demo.hdf5"),
        ({}, {"policy": "resnet"}, "Did you mean 'bc_resnet_t'"),
        ({}, {"epoch": 3}, "Did you mean 'epochs'"),
        ({}, {"learning_rate": float("nan")}, "learning_rate must be a number above 0"),
        ({}, {"batch_size": 0}, "batch_size must be a whole number"),
    ],
)
def test_bad_input_is_named_and_leaves_the_folder_free(
    fields, arguments, cause, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    made_up.write_demonstrations(tmp_path, TASKS[0], **fields)
    with pytest.raises(lm.LiberoError) as raised:
        train(TASKS[0], "run", demonstrations=".", renderer="raster", **arguments)
    assert cause in str(raised.value)
    assert not (tmp_path / "run/training.json").exists()
