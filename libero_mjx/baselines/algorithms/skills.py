"""BOSS's way: a new network for each task, with the weights of its last epoch."""

from typing import TYPE_CHECKING

from libero_mjx._jax.tables import PyTree
from libero_mjx.baselines.algorithms.sequential import Sequential
from libero_mjx.baselines.learning import Learner

if TYPE_CHECKING:
    from libero_mjx.baselines.trainer import Trainer


class Skills(Sequential):
    def learn(self, trainer: "Trainer") -> None:
        for task in trainer.tasks:
            trainer.start_afresh(task)
            trainer.fit_without_rollouts(task, trainer.windows[task])
            trainer.finish(task, evaluated=[task])

    def policy_params(self, learner: Learner, task: int) -> PyTree:
        return {"skills": {str(task): learner.variables}}
