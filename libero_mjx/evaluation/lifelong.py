"""LIBERO's lifelong-learning protocol, and its three metrics."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from libero_mjx import catalog
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, UnavailableError
from libero_mjx.evaluation.results.records import EpisodeKey, Trial
from libero_mjx.evaluation.results.results import Results
from libero_mjx.evaluation.run.identity import settings_of
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.sweep import distinct_tasks, sweep
from libero_mjx.policies.loading import AnyPolicy


@dataclasses.dataclass(frozen=True)
class LifelongResults:
    """Holds the success rates of a lifelong run, and gives LIBERO's three metrics.

    Attributes:
        task_names: In the order that they were learnt.
        curves: For each task, the success rate at each evaluation while it was being learnt.
        matrix: `[i, j]` is the rate on task j after learning task i; NaN for j > i.
    """

    task_names: tuple[str, ...]
    curves: tuple[tuple[float, ...], ...]
    matrix: np.ndarray

    @property
    def forward_transfer(self) -> float:
        """Says how soon each task is learnt. Higher is better."""
        return float(np.mean(list(map(_mean_up_to_best, self.curves))))

    @property
    def negative_backward_transfer(self) -> float:
        """Says how much of each task is forgotten. Lower is better. The last task counts as 0."""
        count, rates = len(self.matrix), self.matrix
        return float(
            sum(np.mean(rates[k, k] - rates[k + 1 :, k]) for k in range(count - 1)) / count
        )

    @property
    def auc(self) -> float:
        """Gives the mean rate on each task, from when it is learnt to the end. Higher is better."""
        areas = [
            np.mean([_mean_up_to_best(curve), *self.matrix[k + 1 :, k]])
            for k, curve in enumerate(self.curves)
        ]
        return float(np.mean(areas))


def _mean_up_to_best(curve: Sequence[float]) -> float:
    """The best checkpoint is the one that is kept, so later evaluations count as equal to it."""
    best = int(np.argmax(curve))
    return float(np.mean([*curve[:best], *[curve[best]] * (len(curve) - best)]))


def in_order(
    tasks: catalog.Task | Iterable[catalog.Task], task_order_index: int
) -> tuple[TaskSpec, ...]:
    if isinstance(tasks, str) and task_order_index:
        tasks = catalog.get_suite_task_names(tasks, task_order_index)
    elif task_order_index:
        raise InvalidValueError("task_order_index is for a suite's name. A list is its own order.")
    return distinct_tasks(tasks)


def one_task_at_a_time(specs: Sequence[TaskSpec]) -> Callable[[Job, int], Results]:
    """Gives a function of a job and a task id. All its calls share what is compiled."""
    compiled: dict[Hashable, Any] = {}

    def evaluate_on(job: Job, task_id: int) -> Results:
        told = [spec if i == task_id else None for i, spec in enumerate(job.worded(specs))]
        own = job.on(specs, told=told)
        own.compiled = compiled
        trials = [Trial(EpisodeKey(specs[task_id].name, seed), task_id) for seed in job.seeds]
        return sweep(job, settings_of(job, specs), [(own, trials)])

    return evaluate_on


def evaluate_lifelong(
    tasks: str | Iterable[catalog.Task],
    learn: Callable[[int, AnyPolicy | None], Iterable[AnyPolicy]],
    *,
    task_order_index: int = 0,
    **options: Any,
) -> LifelongResults:
    """Takes a learner through the tasks one after another.

    Args:
        tasks: A suite's name, a folder, or a list of tasks in the order to learn them.
        learn: `learn(task_id, kept)` trains on one task, and yields a policy for each evaluation:
            LIBERO has one before training and ten during it. `task_id` is the task's position in
            the order. `kept` is the earliest best policy of the task before, or None; as upstream,
            that one is evaluated on the earlier tasks. So a yielded policy must not change later.
        task_order_index: One of a suite's 21 official orders.
        **options: Those of `evaluate`, but for `output`, `shard` and `checkpoints`.
    """
    specs = in_order(tasks, task_order_index)
    if refused := options.keys() & {"output", "shard", "checkpoints"}:
        raise InvalidValueError(f"evaluate_lifelong does not take {min(refused)}.")
    evaluate_on = one_task_at_a_time(specs)

    def rate(policy: AnyPolicy, task_id: int) -> float:
        results = evaluate_on(Job(policy, options), task_id)
        if unscored := [record for record in results.records if record.success is None]:
            cause = unscored[0].error or "The simulation faulted."
            raise UnavailableError(f"An episode of {unscored[0].task} cannot be scored. {cause}")
        return results.success_rate or 0.0

    matrix, curves, kept = np.full((len(specs),) * 2, np.nan), [], None
    for task_id in range(len(specs)):
        curve: list[float] = []
        for policy in learn(task_id, kept):
            curve.append(rate(policy, task_id))
            if curve[-1] > max(curve[:-1], default=-1):
                kept = policy
        if kept is None or not curve:
            raise InvalidValueError(f"learn yielded no policy for {specs[task_id].name}.")
        matrix[task_id, : task_id + 1] = [*(rate(kept, old) for old in range(task_id)), max(curve)]
        curves.append(tuple(curve))
    return LifelongResults(tuple(spec.name for spec in specs), tuple(curves), matrix)
