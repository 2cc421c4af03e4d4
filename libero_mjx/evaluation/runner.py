"""Runs trials in this process, and gives each one's outcome as it ends."""

import collections
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from libero_mjx.batching import TILE, on_cpu, usable_cores
from libero_mjx.evaluation.job import Job
from libero_mjx.evaluation.lane import Lane, Outcome, Queues
from libero_mjx.evaluation.programs import Programs
from libero_mjx.evaluation.records import Record, Trial
from libero_mjx.evaluation.scenario import Scenario
from libero_mjx.faults import Fault
from libero_mjx.interrupts import uninterrupted
from libero_mjx.policies.expert import expert
from libero_mjx.policies.host import HostPolicy
from libero_mjx.protocols import IMAGE_CONVENTIONS
from libero_mjx.steppable import tasks_of
from libero_mjx.suite import Suite

_POOL_GROWTH = (4, 16)
_MAX_CONTACTS = 100_000


def play(job: Job, trials: Sequence[Trial]) -> Iterator[Outcome]:
    """A trial that has no room for its contacts is run again with more, before it is a fault."""
    suite = job.make_suite()
    room = job.engine.room_for_contacts(tasks_of(suite).scenes)
    larger = sorted({min(room * factor, _MAX_CONTACTS) for factor in _POOL_GROWTH})
    for contacts in [*larger, None]:
        faulted = []
        for outcome in _play_once(job, suite, trials):
            if contacts and any(map(_lacked_room, outcome.records)):
                details = (outcome.trial.details or {}) | {"retried_with_contacts": contacts}
                faulted.append(outcome.trial._replace(details=details))
            else:
                yield outcome
        if not faulted:
            return
        suite, trials = job.with_engine(max_contacts=contacts).make_suite(), faulted


def _lacked_room(record: Record) -> bool:
    return record.details.get("fault_cause") == Fault.NO_ROOM_FOR_CONTACTS.name.lower()


def _play_once(job: Job, suite: Suite, trials: Sequence[Trial]) -> Iterator[Outcome]:
    queues: dict[str, collections.deque[Trial]] = {}
    for trial in trials:
        queues.setdefault(trial.key.checkpoint, collections.deque()).append(trial)
    scenario = job.cached(suite, lambda: job.scenario(suite))
    loop = _play_on_host if isinstance(job.policy, HostPolicy) else _play_compiled
    return loop(job, scenario, queues)


def _width(job: Job, scenario: Scenario, queues: Queues, lanes: int = 1) -> int:
    """How many trials of each checkpoint a lane holds."""
    usual = TILE * (job.engine.num_threads or usable_cores())
    if tasks_of(scenario.suite).is_on_gpu:
        usual = 256 if job.sight.cameras else 4096
    if lanes > 1:  # a server's reply takes longer the larger the batch, and can time out
        usual = TILE
    room = (job.batch_size or usual) // (len(scenario.arms) * len(queues) * lanes)
    return max(1, min(room, math.ceil(max(map(len, queues.values())) / lanes)))


def _programs(job: Job, scenario: Scenario, policy: Any) -> Programs:
    key = scenario, job.sight, job.cadence, policy and (policy.act, policy.init)
    return job.cached(key, lambda: Programs(scenario, policy, job.sight, job.cadence))


def _play_compiled(job: Job, scenario: Scenario, queues: Queues) -> Iterator[Outcome]:
    policy: Any = job.policy or job.cached((scenario, expert), lambda: expert(scenario.suite))
    programs = _programs(job, scenario, policy)
    params = jax.tree.map(
        lambda *x: jax.numpy.stack(x), *(job.checkpoints[name] for name in queues)
    )
    lane = Lane(job, scenario, programs, queues, _width(job, scenario, queues))
    # A CPU comes back every few seconds all the same, so that Ctrl-C is answered.
    most_steps = 2**30 if not on_cpu() else 8 if job.sight.cameras else 100
    while any(queues.values()) or lane.trials_in_hand:
        lane.refill(params)
        least = lane.trials_in_hand - lane.trials_in_hand // 8
        with uninterrupted():
            lane.slots = jax.block_until_ready(programs.run(params, lane.slots, least, most_steps))
        yield from lane.harvest()


def _play_on_host(job: Job, scenario: Scenario, queues: Queues) -> Iterator[Outcome]:
    policy: Any = job.policy
    programs = _programs(job, scenario, None)
    width = _width(job, scenario, queues, policy.lanes)
    lanes = [Lane(job, scenario, programs, queues, width) for _ in range(policy.lanes)]
    flips = IMAGE_CONVENTIONS[job.protocol.image_convention]
    waiting: dict[Lane, Any] = {}
    with policy.connect() as ask:
        while waiting or any(queues.values()):
            for lane in lanes:
                if lane in waiting:
                    rows, answers = waiting.pop(lane)
                    _act(job, programs, lane, dict(zip(rows.tolist(), answers(), strict=True)))
                    yield from lane.harvest()
                lane.refill(None)
                if lane.trials_in_hand:
                    rows = np.flatnonzero(lane.slots.running)
                    with uninterrupted():
                        pictures = jax.device_get(programs.pictures(lane.slots))
                    seen = {name: np.flip(p[rows], flips).copy() for name, p in pictures.items()}
                    waiting[lane] = rows, ask(lane.observations(rows) | seen, job.cadence.actions)


def _act(job: Job, programs: Programs, lane: Lane, answers: dict[int, Any]) -> None:
    lane.fail({row: answer for row, answer in answers.items() if isinstance(answer, str)})
    chunks = {row: answer for row, answer in answers.items() if not isinstance(answer, str)}
    if not chunks:
        return
    length = job.cadence.of(min(map(len, chunks.values())))
    actions = np.zeros((length, len(lane.slots.running), 7), np.float32)
    actions[:, list(chunks)] = np.stack([chunk[:length] for chunk in chunks.values()], axis=1)
    slots = dataclasses.replace(lane.slots, running=jax.numpy.asarray(lane.slots.running))
    with uninterrupted():
        for index, action in enumerate(actions):
            slots = programs.step(slots, action, index == 0)
        lane.slots = jax.block_until_ready(slots)
