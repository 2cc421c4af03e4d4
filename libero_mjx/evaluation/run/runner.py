"""Runs trials in this process, and gives each one's records as it ends."""

import collections
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from libero_mjx._jax.batching import TILE, on_cpu, usable_cores
from libero_mjx._util.interrupts import uninterrupted
from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.evaluation.results.records import Record, Trial
from libero_mjx.evaluation.run import policy_loop
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.trial_slots import Finished, Queues, TrialSlots
from libero_mjx.faults import Fault
from libero_mjx.policies.expert import expert
from libero_mjx.policies.host import Answers, HostPolicy
from libero_mjx.policies.policy import Policy

_POOL_GROWTH = (4, 16)
_MAX_CONTACTS = 100_000


def play(job: Job, trials: Sequence[Trial]) -> Iterator[Finished]:
    """A trial that has no room for its contacts is run again with more, before it is a fault."""
    room = job.engine.room_for_contacts(job.scenario().simulator.scenes)
    larger = sorted({min(room * factor, _MAX_CONTACTS) for factor in _POOL_GROWTH})
    for contacts in [*larger, None]:
        faulted = []
        for trial, records, trails in _play_once(job, trials):
            if contacts and any(map(_lacked_room, records)):
                details = (trial.details or {}) | {"retried_with_contacts": contacts}
                faulted.append(trial._replace(details=details))
            else:
                yield trial, records, trails
        if not faulted:
            return
        job, trials = job.with_engine(max_contacts=contacts), faulted


def _lacked_room(record: Record) -> bool:
    return record.details.get("fault_cause") == Fault.NO_ROOM_FOR_CONTACTS.name.lower()


def _play_once(job: Job, trials: Sequence[Trial]) -> Iterator[Finished]:
    queues: dict[str, collections.deque[Trial]] = {}
    for trial in trials:
        queues.setdefault(trial.key.checkpoint, collections.deque()).append(trial)
    if isinstance(job.policy, HostPolicy):
        return _play_on_host(job, job.policy, queues)
    env = job.scenario().env
    return _play_compiled(job, job.policy or job.cached((env, expert), lambda: expert(env)), queues)


def _batches_of_slots(job: Job, queues: Queues, count: int) -> list[TrialSlots]:
    scenario = job.scenario()
    usual = TILE * (job.engine.num_threads or usable_cores())
    if scenario.simulator.is_on_gpu:
        usual = 256 if job.cameras else 4096
    if count > 1:  # a server's reply takes longer the larger the batch, and can time out
        usual = TILE
    room = (job.options.batch_size or usual) // (len(scenario.arms) * len(queues) * count)
    width = max(1, min(room, math.ceil(max(map(len, queues.values())) / count)))
    return [TrialSlots(job, scenario, queues, width) for _ in range(count)]


def _play_compiled(job: Job, policy: Policy, queues: Queues) -> Iterator[Finished]:
    (slots,) = _batches_of_slots(job, queues, 1)
    bound = job, slots.scenario, policy
    cadence = job.protocol.actions_per_query, job.options.actions_per_query
    run = job.cached(
        (slots.scenario, slots.cameras, slots.size, cadence, policy.act, policy.init),
        lambda: jax.jit(functools.partial(policy_loop.run, *bound)),
    )
    params = jax.tree.map(
        lambda *x: jax.numpy.stack(x), *(job.checkpoints[name] for name in queues)
    )
    # A CPU comes back every few seconds all the same, so that Ctrl-C is answered.
    most_steps = 2**30 if not on_cpu() else 8 if job.cameras else 100
    while any(queues.values()) or slots.trials_in_hand:
        slots.refill(functools.partial(policy_loop.first_memory, *bound, params))
        least = slots.trials_in_hand - slots.trials_in_hand // 8
        with uninterrupted():
            slots.batch = jax.block_until_ready(run(params, slots.batch, least, most_steps))
        yield from slots.harvest()


def _play_on_host(job: Job, policy: HostPolicy, queues: Queues) -> Iterator[Finished]:
    batches = _batches_of_slots(job, queues, policy.batches_in_flight)
    waiting: dict[TrialSlots, tuple[np.ndarray, Callable[[], Answers]]] = {}
    with policy.connect() as ask:
        while waiting or any(queues.values()):
            for slots in batches:
                if slots in waiting:
                    rows, answers = waiting.pop(slots)
                    _act(job, slots, dict(zip(rows.tolist(), answers(), strict=True)))
                    yield from slots.harvest()
                slots.refill()
                if slots.trials_in_hand:
                    rows = np.flatnonzero(slots.running)
                    with uninterrupted():
                        observations = slots.observations(rows)
                    waiting[slots] = rows, ask(observations, job.protocol.actions_per_query)


def _act(job: Job, slots: TrialSlots, answers: dict[int, np.ndarray | str]) -> None:
    slots.fail({row: answer for row, answer in answers.items() if isinstance(answer, str)})
    chunks = {row: answer for row, answer in answers.items() if not isinstance(answer, str)}
    if not chunks:
        return
    length = job.actions_to_run(min(map(len, chunks.values())))
    actions = np.zeros((length, slots.count, ACTION_SIZE), np.float32)
    actions[:, list(chunks)] = np.stack([chunk[:length] for chunk in chunks.values()], axis=1)
    with uninterrupted():
        for index, action in enumerate(actions):
            slots.step(action, is_first=index == 0)
        jax.block_until_ready(slots.batch)
