"""What is learnt, the loss, and one step of the optimiser. These are pure."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from libero_mjx._jax.tables import PyTree
from libero_mjx.baselines.architecture import Architecture
from libero_mjx.baselines.image_augmentation import augment
from libero_mjx.baselines.networks.layers import Mode
from libero_mjx.baselines.networks.network import Network
from libero_mjx.baselines.windows import Batch

_MOST_NORM, _WEIGHT_DECAY = 100.0, 1e-4
_ADAM = optax.scale_by_adam(b1=0.9, b2=0.999, eps=1e-8)


class Learner(NamedTuple):
    weights: PyTree
    statistics: PyTree  # of batch norm
    kept: PyTree  # what the algorithm keeps of earlier tasks

    @property
    def variables(self) -> PyTree:
        return {"params": self.weights, "statistics": self.statistics}


class Gradient(NamedTuple):
    loss: jax.Array
    of_weights: PyTree
    statistics: PyTree  # after the batch


class Objective(NamedTuple):
    """The mean negative log-likelihood of the actions, in training mode."""

    architecture: Architecture
    augments: bool
    trains_norms: bool

    def loss(
        self, weights: PyTree, statistics: PyTree, batch: Batch, key: jax.Array
    ) -> tuple[jax.Array, PyTree]:
        """With batch norm's statistics after the batch."""
        picture_key, dropout_key = jax.random.split(key)
        pictures = batch.inputs.pictures.astype(batch.actions.dtype) / 255
        pictures = augment(pictures, picture_key) if self.augments else pictures
        result: PyTree = Network(self.architecture).apply(
            {"params": weights, "statistics": statistics},
            batch.inputs._replace(pictures=pictures),
            Mode(self.architecture.dropout, batch.is_real if self.trains_norms else None),
            rngs={"dropout": dropout_key},
            mutable="statistics",
        )
        mixture, changed = result
        likelihoods = mixture.log_likelihood(batch.actions).mean(1)
        return -likelihoods.mean(where=batch.is_real), changed["statistics"]

    def gradient(self, learner: Learner, batch: Batch, key: jax.Array) -> Gradient:
        differentiate = jax.value_and_grad(self.loss, has_aux=True)
        (loss, statistics), slope = differentiate(learner.weights, learner.statistics, batch, key)
        return Gradient(loss, slope, statistics)


def learning_rate(first_rate: float, epoch: int, epochs: int) -> float:
    """Half a cosine, from `first_rate` in epoch 1 down to a tenth of it."""
    return first_rate * (0.1 + 0.9 * (1 + math.cos(math.pi * (epoch - 1) / epochs)) / 2)


def clipped(gradient: PyTree) -> PyTree:
    factor = jnp.minimum(1, _MOST_NORM / optax.tree.norm(gradient))
    return optax.tree.scale(factor, gradient)


def new_moments(weights: PyTree) -> PyTree:
    return _ADAM.init(weights)


def adamw(weights: PyTree, moments: PyTree, gradient: PyTree, rate: float) -> tuple[PyTree, PyTree]:
    directions, moments = _ADAM.update(gradient, moments)
    moved = jax.tree.map(lambda w, d: w - rate * (d + _WEIGHT_DECAY * w), weights, directions)
    return moved, moments
