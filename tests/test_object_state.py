import numpy as np
from scipy.spatial.transform import Rotation

from libero_mjx.sim.object_state import object_state


def test_the_pose_in_the_hand_is_scipys():
    rng = np.random.default_rng(0)
    (hand, thing), (at, there) = Rotation.random(2, rng), rng.normal(size=(2, 3))
    obs = {"eef_pos": at, "eef_quat": hand.as_quat()}
    obs |= {"object_pos": there[None], "object_quat": thing.as_quat()[None]}
    expected = np.r_[hand.inv().apply(there - at), (hand.inv() * thing).as_quat(canonical=True)]
    np.testing.assert_allclose(object_state(obs)[0, 7:], expected, atol=1e-6)
    batch = {key: np.stack([value] * 2) for key, value in obs.items()}
    np.testing.assert_allclose(object_state(batch)[1], object_state(obs))
