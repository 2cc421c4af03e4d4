"""Multitask learning: all tasks at once, which is the upper bound for the lifelong algorithms."""

from typing import TYPE_CHECKING

from libero_mjx.baselines.algorithms.sequential import Sequential
from libero_mjx.baselines.windows import Windows

if TYPE_CHECKING:
    from libero_mjx.baselines.trainer import Trainer


class Multitask(Sequential):
    def learn(self, trainer: "Trainer") -> None:
        trainer.fit_without_rollouts(0, Windows.joined(trainer.windows))
        trainer.finish(0, evaluated=trainer.tasks)
