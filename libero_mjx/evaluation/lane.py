"""A batch of slots that takes trials from a queue, and gives their records as they end."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from libero_mjx.evaluation.job import SAMPLED_STARTS, Job
from libero_mjx.evaluation.programs import Programs
from libero_mjx.evaluation.records import NOT_FINITE_ACTION, Record, Trial, is_success
from libero_mjx.evaluation.scenario import Scenario, Slot
from libero_mjx.faults import Fault
from libero_mjx.steppable import tasks_of

Queues = Mapping[str, collections.deque[Trial]]  # by checkpoint


class Trail(NamedTuple):
    qpos: np.ndarray
    fixture_poses: np.ndarray


class Outcome(NamedTuple):
    trial: Trial
    records: list[Record]  # one for each arm
    trails: list[Trail]


class Lane:
    def __init__(
        self, job: Job, scenario: Scenario, programs: Programs, queues: Queues, width: int
    ) -> None:
        """It has `width` trials of each checkpoint in hand at a time."""
        self._job, self._scenario, self._programs, self._queues = job, scenario, programs, queues
        self._arms = len(scenario.arms)
        self._checkpoints = [name for name in queues for _ in range(width)]
        self._trials: list[Trial | None] = [None] * len(self._checkpoints)
        self._errors: dict[int, str] = {}
        self.slots: Any = None

    @property
    def trials_in_hand(self) -> int:
        return sum(trial is not None for trial in self._trials)

    def refill(self, params: Any) -> None:
        new = {}
        for place, checkpoint in enumerate(self._checkpoints):
            if self._trials[place] is None and self._queues[checkpoint]:
                new[place] = self._trials[place] = self._queues[checkpoint].popleft()
        if not new:
            return
        places = np.repeat(np.arange(len(self._trials)), self._arms)
        rows = {place: self._row(trial) for place, trial in new.items()}
        filler = next(iter(rows.values()))
        listed = [rows.get(place, filler) for place in places.tolist()]
        columns = jax.tree.map(lambda *x: np.stack(x), *listed)
        fresh = self._programs.fresh(params, *columns)
        if self.slots is None:
            self.slots = dataclasses.replace(fresh, running=np.zeros(len(places), bool))
        self.slots = self._programs.fill(np.isin(places, list(new)), fresh, self.slots)

    def observations(self, rows: np.ndarray) -> dict[str, Any]:
        """What a policy on the host is told of some slots, pictures aside."""
        state = self.slots.state
        arrays = state.obs | {"task_id": state.task_id, "steps": state.steps}
        arrays |= {"is_first": self.slots.is_new}
        if self._arms > 1:
            first_arm = np.arange(len(state.steps)) // self._arms * self._arms
            arrays["history_slot"] = first_arm + np.asarray(self.slots.follows)
        seen = {name: np.asarray(values)[rows] for name, values in arrays.items()}
        trials: list[Any] = [self._trials[row // self._arms] for row in rows]
        return seen | {
            "slot": rows,
            "seed": np.array([trial.key.seed for trial in trials]),
            "instruction": [self._job.instructions[task_id] for task_id in seen["task_id"]],
        }

    def fail(self, errors: dict[int, str]) -> None:
        """Ends the trials of these slots, since the policy gave no answer for them."""
        if errors:
            self._errors |= {row // self._arms: error for row, error in errors.items()}
            places = np.arange(len(self.slots.running)) // self._arms
            running = np.asarray(self.slots.running) & ~np.isin(places, list(self._errors))
            self.slots = dataclasses.replace(self.slots, running=running)

    def harvest(self) -> Iterator[Outcome]:
        is_running: Any = np.asarray(self.slots.running).reshape(-1, self._arms).any(axis=1)
        ended = {p: t for p, t in enumerate(self._trials) if t is not None and not is_running[p]}
        slots = jax.device_get(dataclasses.replace(self.slots, memory=None)) if ended else None
        for place, trial in ended.items():
            rows = range(place * self._arms, (place + 1) * self._arms)
            arms = [jax.tree.map(lambda x, row=row: x[row], slots) for row in rows]
            error = self._errors.pop(place, None)
            self._trials[place] = None
            records = [
                self._record(trial, slot, arm, error)
                for slot, arm in zip(arms, self._scenario.arms, strict=True)
            ]
            yield Outcome(trial, records, list(map(self._trail, arms)))

    def _start(self, trial: Trial) -> int:
        starts = tasks_of(self._scenario.suite).starts
        if starts.kinds[trial.task_id] == "sampled":
            return trial.key.seed % SAMPLED_STARTS
        ids = starts.init_ids[trial.task_id]
        return ids[trial.key.seed % len(ids)]

    def _row(self, trial: Trial) -> tuple[Any, ...]:
        # By name, so that the policy's noise does not depend on what else is in the run.
        seed = self._job.seed + trial.policy_seed
        words = f"{seed}/{trial.key.task}/{trial.key.seed}".encode(errors="replace")
        key = np.frombuffer(hashlib.sha256(words).digest()[:8], "<u4")
        return np.int32(trial.task_id), np.int32(self._start(trial)), key, trial.inputs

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
            details=(trial.details or {}) | self._scenario.details(slot) | cause,
        )

    def _trail(self, slot: Slot) -> Trail:
        frames = 1 - (-int(slot.state.steps) // self._programs.trail_stride)
        return Trail(slot.trail[:frames].copy(), np.array(slot.state.fixture_poses))
