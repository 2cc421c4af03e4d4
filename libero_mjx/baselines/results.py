"""What a training run ends in."""

import dataclasses
from typing import Any

import numpy as np

from libero_mjx.evaluation.lifelong import LifelongResults


@dataclasses.dataclass(frozen=True)
class TrainingResults:
    """Holds the success rates and the losses of a training run, with LIBERO's three metrics.

    `multitask` and `skills` learn in no order. So they have no curves, no transfer and a matrix of
    one row, and as in LIBERO's tables their `auc` is the mean of that row.

    Attributes:
        task_names: In the order that they were learnt.
        matrix: `[i, j]` is the rate on task j after learning task i; NaN for j > i.
        curves: For each task, the success rate at each evaluation while it was being learnt.
        losses: For each task, the mean loss of each epoch from 0. `multitask` has one list.
        faults: The episodes in which the simulation faulted. They count as failures.
    """

    task_names: tuple[str, ...]
    matrix: np.ndarray
    curves: tuple[tuple[float, ...], ...]
    losses: tuple[tuple[float, ...], ...]
    faults: int

    @property
    def success_rate(self) -> float:
        """Gives the mean over all tasks at the end."""
        return float(self.matrix[-1].mean())

    @property
    def forward_transfer(self) -> float | None:
        """Says how soon each task is learnt. Higher is better."""
        return self._lifelong.forward_transfer if self.curves else None

    @property
    def negative_backward_transfer(self) -> float | None:
        """Says how much of each task is forgotten. Lower is better."""
        return self._lifelong.negative_backward_transfer if self.curves else None

    @property
    def auc(self) -> float:
        """Gives the mean rate on each task, from when it is learnt to the end. Higher is better."""
        return self._lifelong.auc if self.curves else self.success_rate

    def to_json(self) -> dict[str, Any]:
        """Gives the fields and the metrics as `results.json` holds them."""
        metrics = "success_rate", "forward_transfer", "negative_backward_transfer", "auc"
        matrix = [[None if np.isnan(x) else x for x in row] for row in self.matrix.tolist()]
        return {name: getattr(self, name) for name in metrics} | vars(self) | {"matrix": matrix}

    @property
    def _lifelong(self) -> LifelongResults:
        return LifelongResults(self.task_names, self.curves, self.matrix)
