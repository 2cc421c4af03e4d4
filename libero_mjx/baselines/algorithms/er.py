"""Experience replay (Chaudhry et al., 2019): each batch is joined by one from earlier tasks."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from libero_mjx.baselines.algorithms.sequential import Sequential
from libero_mjx.baselines.learning import Gradient, Learner, Objective
from libero_mjx.baselines.windows import Batch, Windows

if TYPE_CHECKING:
    from libero_mjx.baselines.trainer import Trainer

KEPT_WINDOWS = 1000  # of each task. They are its first, so they come from a few demonstrations.


class ExperienceReplay(Sequential):
    def learn_task(self, trainer: "Trainer", task: int) -> None:
        earlier = trainer.windows[:task]
        trainer.fit(task, replay=Windows.joined(earlier, KEPT_WINDOWS) if earlier else None)

    def gradient(
        self,
        objective: Objective,
        learner: Learner,
        batch: Batch,
        replayed: Batch | None,
        key: jax.Array,
    ) -> Gradient:
        if replayed is not None:
            batch = jax.tree.map(lambda *parts: jnp.concatenate(parts), batch, replayed)
        return objective.gradient(learner, batch, key)
