"""A-GEM (Chaudhry et al., 2019): the gradient loses its part against that of earlier tasks."""

import jax
import jax.numpy as jnp
import optax

from libero_mjx.baselines.algorithms.er import ExperienceReplay
from libero_mjx.baselines.learning import Gradient, Learner, Objective
from libero_mjx.baselines.windows import Batch


class AveragedGem(ExperienceReplay):
    def gradient(
        self,
        objective: Objective,
        learner: Learner,
        batch: Batch,
        replayed: Batch | None,
        key: jax.Array,
    ) -> Gradient:
        new = objective.gradient(learner, batch, key)
        if replayed is None:
            return new
        learner = learner._replace(statistics=new.statistics)
        old = objective.gradient(learner, replayed, jax.random.fold_in(key, 1))
        overlap = optax.tree.vdot(new.of_weights, old.of_weights)
        share = jnp.where(overlap < 0, overlap / optax.tree.vdot(old.of_weights, old.of_weights), 0)
        projected = optax.tree.add_scale(new.of_weights, -share, old.of_weights)
        return Gradient(new.loss, projected, old.statistics)
