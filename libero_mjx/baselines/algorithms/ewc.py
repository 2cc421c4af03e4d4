"""Online EWC (Schwarz et al., 2018): weights that mattered to earlier tasks are held in place."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import jax
import optax

from libero_mjx._jax.tables import PyTree
from libero_mjx.baselines.algorithms.sequential import Sequential
from libero_mjx.baselines.learning import Gradient, Learner, Objective
from libero_mjx.baselines.windows import Batch

if TYPE_CHECKING:
    from libero_mjx.baselines.trainer import Trainer

_STRENGTH, _FADING = 50_000, 0.9


class _Anchor(NamedTuple):
    weights: PyTree  # at the end of the task before
    fisher: PyTree


class ElasticWeightConsolidation(Sequential):
    def learn_task(self, trainer: "Trainer", task: int) -> None:
        trainer.fit(task)
        batches = trainer.batches(trainer.windows[task], f"task {task}, Fisher information")
        trainer.change(task, "anchor", lambda old: anchored(trainer.objective, old, batches))

    def first_kept(self, weights: PyTree) -> _Anchor:
        return _Anchor(weights, optax.tree.zeros_like(weights))

    def gradient(
        self,
        objective: Objective,
        learner: Learner,
        batch: Batch,
        replayed: Batch | None,
        key: jax.Array,
    ) -> Gradient:
        plain = objective.gradient(learner, batch, key)
        pull = jax.tree.map(
            lambda now, then, fisher: 2 * _STRENGTH * fisher * (now - then),
            learner.weights,
            *learner.kept,
        )
        return plain._replace(of_weights=optax.tree.add(plain.of_weights, pull))


def anchored(
    objective: Objective, learner: Learner, batches: Iterable[tuple[Batch, jax.Array]]
) -> Learner:
    """As upstream, this squares the gradient of a whole batch, and it moves batch norm."""
    total, count = optax.tree.zeros_like(learner.weights), 0
    for batch, key in batches:
        total, statistics = jax.block_until_ready(_added(objective, learner, total, batch, key))
        learner, count = learner._replace(statistics=statistics), count + 1
    fisher = jax.tree.map(lambda old, new: _FADING * old + new / count, learner.kept.fisher, total)
    return learner._replace(kept=_Anchor(learner.weights, fisher))


@jax.jit(static_argnums=0)
def _added(
    objective: Objective, learner: Learner, total: PyTree, batch: Batch, key: jax.Array
) -> tuple[PyTree, PyTree]:
    gradient = objective.gradient(learner, batch, key)
    return jax.tree.map(lambda x, g: x + g * g, total, gradient.of_weights), gradient.statistics
