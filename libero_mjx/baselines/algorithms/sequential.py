"""Sequential fine-tuning: the weights go from task to task, and nothing guards the old ones."""

from typing import TYPE_CHECKING

import jax

from libero_mjx._jax.tables import PyTree
from libero_mjx.baselines.learning import Gradient, Learner, Objective, adamw, clipped
from libero_mjx.baselines.windows import Batch

if TYPE_CHECKING:
    from libero_mjx.baselines.trainer import Trainer


class Sequential:
    trains_norms = True

    def learn(self, trainer: "Trainer") -> None:
        for task in trainer.tasks:
            self.learn_task(trainer, task)
            trainer.finish(task, evaluated=range(task + 1))

    def learn_task(self, trainer: "Trainer", task: int) -> None:
        trainer.fit(task)

    def first_kept(self, weights: PyTree) -> PyTree:
        return None

    def policy_params(self, learner: Learner, task: int) -> PyTree:
        """While it learns that task, or just after."""
        return {"network": learner.variables}

    def update(
        self,
        objective: Objective,
        learner: Learner,
        moments: PyTree,
        batch: Batch,
        replayed: Batch | None,
        rate: float,
        key: jax.Array,
    ) -> tuple[Learner, PyTree, jax.Array]:
        """One step of the optimiser. It also gives the loss."""
        gradient = self.gradient(objective, learner, batch, replayed, key)
        allowed = self.allowed(clipped(gradient.of_weights), learner)
        weights, moments = adamw(learner.weights, moments, allowed, rate)
        return Learner(weights, gradient.statistics, learner.kept), moments, gradient.loss

    def gradient(
        self,
        objective: Objective,
        learner: Learner,
        batch: Batch,
        replayed: Batch | None,
        key: jax.Array,
    ) -> Gradient:
        return objective.gradient(learner, batch, key)

    def allowed(self, gradient: PyTree, learner: Learner) -> PyTree:
        """The part of the clipped gradient that the optimiser gets."""
        return gradient
