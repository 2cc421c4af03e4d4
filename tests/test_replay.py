import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, episode_of

from libero_mjx.replay import load_episodes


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
        {"fixture_names": None},
        {"fixture_quat": np.zeros((3, 4))},
        {"states": np.zeros((2, 79))},
    ],
)
def test_a_damaged_episode_names_the_key(load_changed, change):
    with pytest.raises(ValueError, match=f"a.npz.*'{next(iter(change))}'"):
        load_changed(**change)
