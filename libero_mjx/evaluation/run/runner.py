"""Runs trials in this process, and gives each one's records as it ends."""

import collections
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from libero_mjx._jax.batching import ENVS_PER_CORE
from libero_mjx._jax.devices import on_cpu
from libero_mjx._util.grouping import grouped
from libero_mjx._util.interrupts import uninterrupted
from libero_mjx.evaluation.results.records import Record, Trial
from libero_mjx.evaluation.run import policy_loop
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.trial_slots import Finished, Queues, TrialSlots
from libero_mjx.faults import Fault
from libero_mjx.policies.expert import expert
from libero_mjx.policies.host import Answers, HostPolicy
from libero_mjx.policies.policy import Policy, params_for
from libero_mjx.scene.layout import layout_of
from libero_mjx.sim.placement import shares_a_pass

_POOL_GROWTH = (4, 16)
_MAX_CONTACTS = 100_000


def play(job: Job, trials: Sequence[Trial]) -> Iterator[Finished]:
    """A trial that has no room for its contacts is run again with more, before it is a fault."""
    room = job.engine.room_for_contacts(job.scenario().simulator.scenes)
    larger = sorted({min(room * factor, _MAX_CONTACTS) for factor in _POOL_GROWTH})
    for contacts in [*larger, None]:
        faulted = []
        for trial, records, histories in _play_once(job, trials):
            if contacts and any(map(_lacked_room, records)):
                details = (trial.details or {}) | {"retried_with_contacts": contacts}
                faulted.append(trial._replace(details=details))
            else:
                yield trial, records, histories
        if not faulted:
            return
        job, trials = job.with_engine(max_contacts=contacts), faulted


def _lacked_room(record: Record) -> bool:
    return record.details.get("fault_cause") == Fault.NO_ROOM_FOR_CONTACTS.name.lower()


def largest_batch(job: Job, trials: Sequence[Trial], arms: int) -> int:
    """The most envs that a process with a GPU would step in one pass."""
    options = job.options
    processes = (options.shard or (0, 1))[1] * (options.ray_workers or 1)
    trials = [trial for trial in trials if not job.specs[trial.task_id].missing]
    passes = [trials] if shares_a_pass(vars(job.engine)) else _by_scene(job, trials)
    most = max(map(len, passes), default=1)
    envs = math.ceil(most / processes) * arms * len(job.checkpoints)
    return min(envs, _room(job, is_on_gpu=True))


def _by_scene(job: Job, trials: Sequence[Trial]) -> list[Sequence[Trial]]:
    layouts = {i: layout_of(job.specs[i]) for i in {trial.task_id for trial in trials}}
    return list(grouped(trials, lambda trial: layouts[trial.task_id]).values())


def _room(job: Job, is_on_gpu: bool) -> int:
    """For how many envs at a time."""
    if job.options.batch_size:
        return job.options.batch_size
    if isinstance(job.policy, HostPolicy) and job.policy.batches_in_flight > 1:
        return ENVS_PER_CORE  # a server's reply takes longer the larger the batch, and can time out
    for_gpu, for_cores = 256 if job.cameras else 4096, ENVS_PER_CORE * job.engine.threads
    if is_on_gpu:
        return for_gpu
    return for_cores if on_cpu() else min(for_cores, for_gpu)  # the policy's batch must fit too


def _play_once(job: Job, trials: Sequence[Trial]) -> Iterator[Finished]:
    """`mjx` takes one scene at a time, since each scene in a batch would cost it a whole pass."""
    env = job.scenario().env
    turns = [
        _queues(group) for group in (_by_scene(job, trials) if env.engine == "mjx" else [trials])
    ]
    longest = max(len(queue) for queues in turns for queue in queues.values())  # to compile once
    for queues in turns:
        if isinstance(job.policy, HostPolicy):
            batches = _batches_of_slots(job, queues, longest, job.policy.batches_in_flight)
            yield from _play_on_host(job, job.policy, queues, batches)
        else:
            policy = job.policy or job.cached((env, expert), lambda: expert(env))
            (slots,) = _batches_of_slots(job, queues, longest, 1)
            yield from _play_compiled(job, policy, queues, slots)


def _queues(trials: Sequence[Trial]) -> Queues:
    by_checkpoint = grouped(trials, lambda trial: trial.key.checkpoint)
    return {name: collections.deque(own) for name, own in by_checkpoint.items()}


def _batches_of_slots(job: Job, queues: Queues, longest: int, count: int) -> list[TrialSlots]:
    scenario = job.scenario()
    is_on_gpu = not on_cpu() and not job.placement.physics_on_host
    room = _room(job, is_on_gpu) // (len(scenario.arms) * len(queues) * count)
    width = max(1, min(room, math.ceil(longest / count)))
    return [TrialSlots(job, scenario, queues, width) for _ in range(count)]


def _play_compiled(
    job: Job, policy: Policy, queues: Queues, slots: TrialSlots
) -> Iterator[Finished]:
    bound = job, slots.scenario, policy
    stepping = job.protocol.actions_per_query, job.options.actions_per_query, job.options.absolute
    run = job.cached(
        (slots.scenario, slots.cameras, slots.size, stepping, policy.act, policy.init),
        lambda: slots.scenario.jit(functools.partial(policy_loop.run, *bound)),
    )
    swept = (params_for(policy, job.checkpoints[name], job.told) for name in queues)
    params = jax.tree.map(lambda *x: jax.numpy.stack(x), *swept)
    # A CPU comes back every few seconds all the same, so that Ctrl-C is answered.
    most_steps = (
        2**30 if not (on_cpu() or job.placement.physics_on_host) else 8 if job.cameras else 100
    )
    while any(queues.values()) or slots.trials_in_hand:
        slots.refill(functools.partial(policy_loop.first_memory, *bound, params))
        least = slots.trials_in_hand - slots.trials_in_hand // 8
        with uninterrupted():
            slots.batch = jax.block_until_ready(run(params, slots.batch, least, most_steps))
        yield from slots.harvest()


def _play_on_host(
    job: Job, policy: HostPolicy, queues: Queues, batches: Sequence[TrialSlots]
) -> Iterator[Finished]:
    waiting: dict[TrialSlots, tuple[np.ndarray, Callable[[], Answers]]] = {}
    with policy.connect(job.control.action_size) as ask:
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
    actions = np.zeros((length, slots.count, job.control.action_size), np.float32)
    actions[:, list(chunks)] = np.stack([chunk[:length] for chunk in chunks.values()], axis=1)
    with uninterrupted():
        for index, action in enumerate(actions):
            slots.step(action, is_first=index == 0, absolute=job.options.absolute)
        jax.block_until_ready(slots.batch)
