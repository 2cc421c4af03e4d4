"""The rules of each, on made-up gradients. `bench.baselines` compares whole runs."""

import jax.numpy as jnp
import numpy as np
import pytest

from libero_mjx.baselines.algorithms import BY_NAME, ewc, packnet
from libero_mjx.baselines.learning import Gradient, Learner, learning_rate, new_moments
from libero_mjx.baselines.settings import ALGORITHMS, Settings


class BatchIsGradient:
    def gradient(self, learner, batch, key):
        return Gradient(0.0, batch, learner.statistics)


OBJECTIVE, KEY = BatchIsGradient(), jnp.zeros(2, jnp.uint32)


def test_every_algorithm_can_be_named_as_the_paper_names_it():
    assert list(BY_NAME) == list(ALGORITHMS)
    settings = Settings.from_arguments({"algorithm": "A-GEM", "policy": "BC-VIT-T"})
    assert (settings.algorithm, settings.policy) == ("agem", "bc_vit_t")


def test_the_learning_rate_falls_along_a_cosine():
    rates = [learning_rate(1e-4, epoch, 50) for epoch in (1, 26, 51)]
    assert rates == pytest.approx([1e-4, 5.5e-5, 1e-5])


@pytest.mark.parametrize(("old", "wanted"), [([-2, 0], [0, 4]), ([2, 0], [3, 4]), ([0, 0], [3, 4])])
def test_agem_drops_only_what_opposes_the_old_gradient(old, wanted):
    batches = jnp.array([3.0, 4.0]), jnp.array(old, float)
    gradient = BY_NAME["agem"]().gradient(OBJECTIVE, Learner(None, None, None), *batches, KEY)
    assert gradient.of_weights.tolist() == wanted


def test_ewc_pulls_back_by_the_faded_mean_of_squared_gradients():
    algorithm, weights = BY_NAME["ewc"](), jnp.array([1.0, 1.0])
    learner = Learner(weights, None, algorithm.first_kept(weights))
    for gradients in ([[1.0, 0], [3, 0]], [[0, 2.0]]):
        learner = ewc.anchored(OBJECTIVE, learner, [(jnp.array(g), KEY) for g in gradients])
    moved = learner._replace(weights=weights + 0.5)
    pull = algorithm.gradient(OBJECTIVE, moved, jnp.zeros(2), None, KEY).of_weights
    assert pull.tolist() == pytest.approx([50_000 * 0.9 * 5, 50_000 * 4])


def test_packnet_keeps_the_largest_quarter_and_never_moves_it_again():
    algorithm, kernel = BY_NAME["packnet"](), np.array([1, -8, 3, 4, -5, 2, 7, 6], np.float32)
    weights = {"layer": {"kernel": kernel, "bias": np.ones(1, np.float32)}}
    weights["lstm"] = {"input_bias": np.ones(1, np.float32)}
    learner = packnet.claimed(Learner(weights, None, algorithm.first_kept(weights)), 0)
    learner = packnet.claimed(packnet.pruned(learner), 1)
    assert learner.kept.owners["layer.kernel"].tolist() == [2, 1, 2, 2, 2, 2, 1, 2]
    moments = new_moments(weights)
    after = algorithm.update(OBJECTIVE, learner, moments, weights, None, 0.01, KEY)[0].weights
    wanted = np.where(abs(kernel) > 6, kernel, -0.01 * np.sign(kernel))
    np.testing.assert_allclose(after["layer"]["kernel"], wanted, atol=1e-4)
    biases = after["layer"]["bias"][0], after["lstm"]["input_bias"][0]
    assert biases == pytest.approx((1, 0.99), abs=1e-4)
