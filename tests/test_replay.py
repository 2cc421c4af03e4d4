import h5py
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, episode_of

from libero_mjx.training.replay import load_episodes


@pytest.fixture
def load_changed(tmp_path):
    def load(**changes):
        arrays = dict(np.load(episode_of(BOWL_ON_PLATE).path)) | changes
        np.savez(
            tmp_path / "a.npz", **{key: value for key, value in arrays.items() if value is not None}
        )
        return load_episodes([tmp_path], BOWL_ON_PLATE)[0]

    return load


def test_names_as_bytes_and_unused_objects_change_nothing(load_changed):
    names = list(episode_of(BOWL_ON_PLATE).fixture_poses)
    episode = load_changed(fixture_names=np.array(names, "S"), source=np.array({"by": "me"}))
    assert list(episode.fixture_poses) == names


@pytest.mark.parametrize(
    "change",
    [
        {"actions": None},
        {"actions": np.zeros((5, 6))},
        {"actions": np.full((5, 7), np.nan)},
        {"actions": np.zeros((100_001, 7)), "states": None, "success": None},
        {"fixture_names": None},
        {"fixture_quat": np.zeros((3, 4))},
        {"states": np.zeros((2, 79))},
    ],
)
def test_a_damaged_episode_names_the_key(load_changed, change):
    with pytest.raises(ValueError, match=f"a.npz.*'{next(iter(change))}'"):
        load_changed(**change)


@pytest.mark.parametrize(
    ("shapes", "pose", "message"),
    [
        ({"actions": (100_001, 7)}, "0 0 0", "longer than the limit of 100000 steps"),
        ({"states": (2, 10**10)}, "0 0 0", "larger than the limit of 32 GB"),
        ({"labels": (3, 7)}, "0 0 0", "and labels"),
        ({}, "0 0", "no valid pose"),
        ({}, "0 0 nan", "no valid pose"),
    ],
)
def test_demonstrations_that_are_wrong_or_too_large_are_refused(tmp_path, shapes, pose, message):
    names = episode_of(BOWL_ON_PLATE).fixture_poses
    bodies = "".join(f'<body name="{name}_main" pos="{pose}"/>' for name in names)
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        demo = file.create_group("data/demo_0")
        demo.attrs["model_file"] = f"<mujoco>{bodies}</mujoco>"
        for name, shape in ({"actions": (2, 7), "states": (2, 79)} | shapes).items():
            demo.create_dataset(name, shape, "f8", chunks=True)  # unwritten, it takes no room
    with pytest.raises(ValueError, match=f"a.hdf5.*{message}"):
        load_episodes([tmp_path], BOWL_ON_PLATE)
