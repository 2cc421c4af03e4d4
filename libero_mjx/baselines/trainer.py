"""The stages that the algorithms put together: epochs, evaluations and changes to the learner.

A stage has a name, which seeds all that is random in it, and progress is saved after each. A run
resumes by going through the same calls again, in which the stages that are done do nothing.
"""

import functools
import itertools
import math
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
import numpy as np

from libero_mjx._jax.tables import PyTree
from libero_mjx._util.progress import progress_bar
from libero_mjx.baselines.algorithms import BY_NAME
from libero_mjx.baselines.architecture import Architecture
from libero_mjx.baselines.folder import TrainingFolder
from libero_mjx.baselines.learning import Learner, Objective, learning_rate, new_moments
from libero_mjx.baselines.networks.network import new_variables
from libero_mjx.baselines.progress import Progress
from libero_mjx.baselines.settings import Settings
from libero_mjx.baselines.windows import Batch, Windows
from libero_mjx.errors import InvalidValueError
from libero_mjx.evaluation.results.results import Results

# Of a policy's parameters, on a task, with a seed for its actions.
Evaluate = Callable[[PyTree, int, int], Results]


class Trainer:
    def __init__(
        self,
        settings: Settings,
        architecture: Architecture,
        windows: Sequence[Windows],
        evaluate: Evaluate,
        folder: TrainingFolder,
        is_shown: bool,
    ) -> None:
        self.windows, self.tasks = windows, range(len(windows))
        self.algorithm = BY_NAME[settings.algorithm]()
        self.objective = Objective(
            architecture, settings.image_augmentation, self.algorithm.trains_norms
        )
        self._settings, self._evaluate, self._folder = settings, evaluate, folder
        self._is_shown = is_shown
        self._update = jax.jit(functools.partial(self.algorithm.update, self.objective))
        self._loss = jax.jit(self.objective.loss)
        learner = self._new_learner(0)
        self.progress = Progress(learner, new_moments(learner.weights), learner.variables)
        if folder.progress_file.exists():
            self.progress = self.progress.restored(folder.progress_file)
            self._say(f"Resuming after {self.progress.history.done[-1]}.")

    def fit(self, task: int, replay: Windows | None = None) -> None:
        """Keeps the earliest best of its evaluations. Epoch 0 has no updates."""
        epochs = range(self._settings.epochs + 1)
        self._fit(f"task {task}", task, epochs, replay, is_recorded=True)

    def fit_again(self, task: int) -> None:
        """As PackNet does after it has pruned. It does not count toward forward transfer."""
        epochs = range(1, self._settings.epochs + 2)
        self._fit(f"task {task} again", task, epochs, None, is_recorded=False)

    def fit_without_rollouts(self, task: int, windows: Windows) -> None:
        for epoch in range(self._settings.epochs + 1):
            self._epoch(f"task {task}", epoch, windows, None, recorded_for=task)

    def start_afresh(self, task: int) -> None:
        self.change(task, "new network", lambda _: self._new_learner(task))

    def change(self, task: int, name: str, changed: Callable[[Learner], Learner]) -> None:
        if self._is_due(stage := f"task {task}, {name}"):
            self.progress.learner = changed(self.progress.learner)
            self._end(stage)

    def finish(self, task: int, evaluated: Iterable[int]) -> None:
        """Evaluates afresh, and saves the policy."""
        rates = self.progress.history.rates.setdefault(task, {})
        for other in evaluated:
            if self._is_due(stage := f"task {task}, finished, on task {other}"):
                rates[other] = self._rate(stage, task, other)
                self._end(stage, f"success {rates[other]:.0%}")
        if self._is_due(stage := f"task {task}, saved"):
            self._folder.save_policy(
                task, self.algorithm.policy_params(self.progress.learner, task)
            )
            self._end(stage)

    def batches(self, windows: Windows, stage: str) -> Iterator[tuple[Batch, jax.Array]]:
        """Each with a key of its own."""
        rng, size = np.random.default_rng(self._seed(stage)), self._settings.batch_size
        keys = jax.random.split(jax.random.key(self._seed(stage)), windows.batch_count(size))
        with progress_bar(stage.capitalize(), len(keys), self._is_shown) as advance:
            for batch, key in zip(windows.shuffled(size, rng), keys, strict=True):
                yield batch, key
                advance(1)

    def _fit(
        self, name: str, task: int, epochs: range, replay: Windows | None, is_recorded: bool
    ) -> None:
        progress, history = self.progress, self.progress.history
        for epoch in epochs:
            self._epoch(name, epoch, self.windows[task], replay, task if is_recorded else None)
            is_evaluated = epoch in epochs[:: self._settings.eval_every] or epoch == epochs[-1]
            if is_evaluated and self._is_due(stage := f"{name}, epoch {epoch}, evaluation"):
                rate = self._rate(stage, task, task)
                if epoch == epochs[0] or rate > history.best_rate:
                    progress.best, history.best_rate = progress.learner.variables, rate
                if is_recorded:
                    history.curves.setdefault(task, []).append(rate)
                self._end(stage, f"success {rate:.0%}")
        if self._is_due(stage := f"{name}, back to the best"):
            best = progress.best
            progress.learner = Learner(best["params"], best["statistics"], progress.learner.kept)
            self._end(stage)

    def _epoch(
        self,
        name: str,
        epoch: int,
        windows: Windows,
        replay: Windows | None,
        recorded_for: int | None,
    ) -> None:
        if not self._is_due(stage := f"{name}, epoch {epoch}"):
            return
        progress, settings = self.progress, self._settings
        if epoch == 1:
            progress.moments = new_moments(progress.learner.weights)
        replayed: Iterator[Batch | None] = itertools.repeat(None)
        if replay and epoch:
            skipped = (epoch - 1) * windows.batch_count(settings.batch_size)
            replayed = replay.cycle(settings.batch_size, self._seed(f"{name}, replay"), skipped)
        rate = learning_rate(settings.learning_rate, epoch, settings.epochs)
        learner, moments, losses = progress.learner, progress.moments, list[jax.Array]()
        for (batch, key), old in zip(self.batches(windows, stage), replayed, strict=False):
            # The next batch is read while the device works on this one, and no more than that.
            jax.block_until_ready(losses[-1:])
            if epoch:
                learner, moments, loss = self._update(learner, moments, batch, old, rate, key)
            else:
                loss, statistics = self._loss(learner.weights, learner.statistics, batch, key)
                learner = learner._replace(statistics=statistics)
            losses.append(loss)
        if not math.isfinite(mean := float(np.mean(losses))):
            raise InvalidValueError(f"The loss is {mean} in {stage}. Try a lower learning rate.")
        progress.learner, progress.moments = learner, moments
        if recorded_for is not None:
            progress.history.losses.setdefault(recorded_for, []).append(mean)
        self._end(stage, f"loss {mean:.3f}")

    def _rate(self, stage: str, learnt: int, task: int) -> float:
        """An episode in which the simulation faults counts as a failure."""
        params = self.algorithm.policy_params(self.progress.learner, learnt)
        records = self._evaluate(params, task, self._seed(stage)).records
        self.progress.history.faults += sum(record.success is None for record in records)
        return sum(bool(record.success) for record in records) / len(records)

    def _new_learner(self, task: int) -> Learner:
        key = jax.random.key(self._seed(f"task {task}, weights"))
        variables = new_variables(self.objective.architecture, key)
        weights = variables["params"]
        return Learner(weights, variables["statistics"], self.algorithm.first_kept(weights))

    def _seed(self, stage: str) -> int:
        return zlib.crc32(f"{self._settings.seed}/{stage}".encode()) >> 1

    def _is_due(self, stage: str) -> bool:
        self._began = time.monotonic()
        return stage not in self.progress.history.done

    def _end(self, stage: str, outcome: str = "") -> None:
        self.progress.history.done.append(stage)
        self.progress.save(self._folder.progress_file)
        if outcome:
            self._say(f"{stage.capitalize()}: {outcome} ({time.monotonic() - self._began:.0f} s)")

    def _say(self, text: str) -> None:
        if self._is_shown:
            print(text, file=sys.stderr, flush=True)
