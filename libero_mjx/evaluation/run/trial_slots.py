"""Slots that take trials from a queue, and give their records as they end."""

import collections
import hashlib
from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np

from libero_mjx._jax.devices import on_host
from libero_mjx._jax.tables import PyTree, stack, take
from libero_mjx.evaluation.results.records import NOT_FINITE_ACTION, Record, Trial, is_success
from libero_mjx.evaluation.run.job import SAMPLED_STARTS, Job
from libero_mjx.evaluation.run.log import History
from libero_mjx.evaluation.run.slots import Scenario, Slot, Slots
from libero_mjx.faults import Fault
from libero_mjx.policies.host import Observations
from libero_mjx.protocols import IMAGE_CONVENTIONS

Queues = Mapping[str, collections.deque[Trial]]  # by checkpoint
# A trial, and for each of its arms the record and, if the run has a folder, the history.
Finished = tuple[Trial, list[Record], list[History]]


class TrialSlots(Slots):
    def __init__(self, job: Job, scenario: Scenario, queues: Queues, width: int) -> None:
        """It has `width` trials of each checkpoint in hand at a time."""
        self._job, self._queues, self._arms = job, queues, len(scenario.arms)
        self._checkpoints = [name for name in queues for _ in range(width)]
        self._trials: list[Trial | None] = [None] * len(self._checkpoints)
        self._errors: dict[int, str] = {}
        count = len(self._trials) * self._arms
        super().__init__(scenario, count, job.cameras, job.protocol.image_size)
        self._places = np.arange(count) // self._arms  # of each slot's trial

    @property
    def trials_in_hand(self) -> int:
        return sum(trial is not None for trial in self._trials)

    def refill(self, first_memory: Callable[[Slot], PyTree] = lambda _: None) -> None:
        rows = {}
        for place, checkpoint in enumerate(self._checkpoints):
            if self._trials[place] is None and self._queues[checkpoint]:
                trial = self._trials[place] = self._queues[checkpoint].popleft()
                rows[place] = self._arguments(trial)
        if not rows:
            return
        filler = next(iter(rows.values()))
        listed = [rows.get(place, filler) for place in self._places.tolist()]
        fresh = self.scenario.start(*stack(listed))
        if self._batch is None:
            with on_host(self.scenario.all_on_host):
                memory = first_memory(fresh)
            self.batch = fresh.replace(running=np.zeros(self.count, bool), memory=memory)
        # A policy's `init` replaces the memory of a new slot.
        fresh = fresh.replace(memory=self.batch.memory)
        self.begin(np.isin(self._places, list(rows)), fresh)

    def observations(self, rows: np.ndarray) -> Observations:
        """What a policy on the host is told of some running slots."""
        batch, flips = self.batch, IMAGE_CONVENTIONS[self._job.protocol.image_convention]
        arrays = batch.state.obs | {"task_id": batch.state.task_id, "steps": batch.state.steps}
        observations = {name: np.asarray(values)[rows] for name, values in arrays.items()}
        for name, pictures in self.pictures(self.running).items():
            observations[f"{name}_rgb"] = np.flip(np.asarray(pictures)[rows], flips).copy()
        if self._arms > 1:
            followed = self._places * self._arms + np.asarray(batch.follows)
            observations["history_slot"] = followed[rows]
        trials = filter(None, (self._trials[place] for place in self._places[rows]))
        return observations | {
            "is_first": np.asarray(batch.is_new)[rows],
            "slot": rows,
            "seed": np.array([trial.key.seed for trial in trials]),
            "instruction": list(map(self._job.instruction, observations["task_id"])),
        }

    def fail(self, errors: dict[int, str]) -> None:
        """Ends the trials of these slots, since the policy gave no answer for them."""
        if errors:
            self._errors |= {row // self._arms: error for row, error in errors.items()}
            running = self.running & ~np.isin(self._places, list(self._errors))
            self.batch = self.batch.replace(running=running)

    def harvest(self) -> Iterator[Finished]:
        is_running = self.running.reshape(-1, self._arms).sum(axis=1)
        ended = {p: t for p, t in enumerate(self._trials) if t is not None and not is_running[p]}
        if not ended:
            return
        batch = jax.device_get(self.batch.replace(memory=None))
        for place, trial in ended.items():
            rows = np.flatnonzero(self._places == place)
            slots = [take(batch, row) for row in rows]
            error, self._trials[place] = self._errors.pop(place, None), None
            arms = zip(slots, self.scenario.arms, strict=True)
            records = [self._record(trial, slot, arm, error) for slot, arm in arms]
            yield trial, records, [x.log.history(x.state, x.step_limit) for x in slots if x.log]

    def _start(self, trial: Trial) -> int:
        starts, seed = self.scenario.simulator.starts, trial.key.seed
        if starts.kinds[trial.task_id] == "sampled" and not self._job.has_own_starts:
            seed %= SAMPLED_STARTS
        ids = starts.init_ids[trial.task_id]
        return ids[seed % len(ids)]

    def _arguments(self, trial: Trial) -> tuple[PyTree, ...]:
        """Those of `Scenario.start`. Keys go by name, and not by place in the run."""
        owners = self._job.options.policy_seed + trial.policy_seed, "variation"
        words = (f"{owner}/{trial.key.task}/{trial.key.seed}" for owner in owners)
        digests = (hashlib.sha256(text.encode(errors="replace")).digest() for text in words)
        keys = np.array([np.frombuffer(digest[:8], "<u4") for digest in digests])
        limit = self.scenario.simulator.step_limits[trial.task_id]
        return np.int32(trial.task_id), np.int32(self._start(trial)), limit, keys, trial.inputs

    def _record(self, trial: Trial, slot: Slot, arm: str, error: str | None) -> Record:
        state = slot.state
        status = "success" if state.success else "failure"
        if slot.acted_badly:
            status, error = "failure", NOT_FINITE_ACTION
        elif error or state.fault:
            status = "error" if error else "fault"
        atoms = len(self._job.specs[state.task_id].goal_state)
        cause = {"fault_cause": Fault(int(state.fault_cause)).name.lower()} if state.fault else {}
        return Record(
            **trial.key._asdict(),
            suite=trial.suite or self._job.specs[trial.task_id].suite_name,
            start=self._start(trial),
            status=status,
            success=is_success(status),
            step=int(state.steps),
            atoms=tuple(state.goal[:atoms].tolist()),
            atoms_reached=tuple(slot.reached[:atoms].tolist()),
            fault=bool(state.fault),
            error=error,
            arm=arm,
            details=(trial.details or {}) | self.scenario.details(slot) | cause,
        )
