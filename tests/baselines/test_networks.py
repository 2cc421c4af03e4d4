import jax
import numpy as np
import pytest
import scipy.stats
from baselines import made_up

from bench.baselines import BAR, our_outputs
from libero_mjx.baselines.architecture import POLICIES, Architecture
from libero_mjx.baselines.image_augmentation import augment, jitter
from libero_mjx.baselines.networks.mixture import Mixture
from libero_mjx.baselines.networks.network import new_variables


def test_the_parameter_counts_are_upstreams(run):
    counts = run("train", "--list")["policies"]
    assert counts == {"bc_resnet_rnn": 19_105_707, "bc_resnet_t": 5_383_307, "bc_vit_t": 7_917_963}


@pytest.mark.parametrize("policy", POLICIES)
def test_a_converted_checkpoint_gives_upstreams_outputs_over_12_steps(policy, tmp_path):
    file = made_up.save_as_torch(made_up.checkpoint(policy), tmp_path / "task0_model.pth")
    theirs = np.array(made_up.UPSTREAM[policy]["outputs"])
    assert theirs.std(axis=0).min() > 3 * BAR  # so the inputs do reach every output
    np.testing.assert_allclose(our_outputs(file), theirs, atol=BAR)


@pytest.mark.slow
def test_weights_start_as_pytorchs_do():
    architecture = Architecture("bc_resnet_rnn", ("agentview",), image_size=16)
    weights = new_variables(architecture, jax.random.key(0))["params"]
    for values in weights["head"]["hidden_1"].values():
        assert abs(values).max() == pytest.approx(1 / 32, rel=0.01)
    assert abs(weights["temporal"]["layer_0"]["input_weights"]).max() == pytest.approx(1 / 32, 0.01)
    convolution = weights["encoder"]["camera_0"]["block_3"]["conv_1"]["kernel"]
    assert convolution.var() == pytest.approx(2 / (3 * 3 * 128), rel=0.02)


def test_the_mixture_samples_what_it_scores():
    means = np.array([-0.5, 0.5])[:, None] * np.ones(7, np.float32)
    mixture = Mixture(*map(jax.numpy.array, (means, np.full((2, 7), 0.1), np.log([1.0, 3.0]))))
    actions = jax.vmap(mixture.sample)(jax.random.split(jax.random.key(0), 4000))
    upper = actions[actions[:, 0] > 0]
    assert len(upper) / len(actions) == pytest.approx(0.75, abs=0.03)
    assert (upper.mean(), upper.std()) == pytest.approx((0.5, 0.1), abs=0.005)
    wanted = np.log(0.75) + scipy.stats.norm.logpdf(upper[0], 0.5, 0.1).sum()
    assert mixture.log_likelihood(upper[0]) == pytest.approx(wanted, abs=1e-4)


def test_jitter_changes_colours_in_the_given_order():
    orange, order = np.array([[[0.8, 0.4, 0.0]]], np.float32), np.arange(4)
    changed = jax.jit(jitter)
    np.testing.assert_allclose(
        changed(orange, order, np.r_[0, 0, 0, 1 / 3]), [[[0, 0.8, 0.4]]], 0, 1e-6
    )
    np.testing.assert_allclose(
        changed(orange, order, np.r_[0.5, 0, 0, 0]), [[[1, 0.6, 0]]], 0, 1e-6
    )
    # Brighter and then grey, or grey and then brighter. Only the first is clipped.
    greys = [changed(orange, each, np.r_[0.5, 0, -1, 0]).mean() for each in (order, order[::-1])]
    assert greys == pytest.approx([0.2989 + 0.6 * 0.587, 1.5 * (0.8 * 0.2989 + 0.4 * 0.587)])


def test_each_window_has_one_shift_and_one_jitter_for_all_its_pictures():
    pictures = np.full((200, 2, 2, 16, 16, 3), 0.25, np.float32)
    pictures[..., 8, 8, :] = 0.5
    changed = np.asarray(jax.jit(augment)(pictures, jax.random.key(0)))
    assert (changed == changed[:, :1, :1]).all()
    first = changed[:, 0, 0, :, :, 0].reshape(200, -1)
    for places in np.unravel_index(first.argmax(axis=1), (16, 16)):
        assert set(places) == set(range(5, 13))
    assert 8 <= (first.max(axis=1) == 0.5).sum() <= 35  # a tenth keep their colours
