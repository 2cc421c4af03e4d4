"""`evaluate`, and the loop round the runner that records, resumes and reports."""

import collections
import contextlib
import dataclasses
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from libero_mjx import catalog
from libero_mjx._jax.devices import on_cpu, on_host
from libero_mjx._jax.machine import describe_machine
from libero_mjx._util.progress import progress_bar
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.base import BaseEnv
from libero_mjx.errors import InvalidValueError
from libero_mjx.evaluation.results.display import describe_reuse
from libero_mjx.evaluation.results.folder import RunFolder
from libero_mjx.evaluation.results.records import EpisodeKey, Record, Trial
from libero_mjx.evaluation.results.report import write_reports
from libero_mjx.evaluation.results.results import Results, ordered
from libero_mjx.evaluation.results.tallies import grouped
from libero_mjx.evaluation.run.clips import Clips
from libero_mjx.evaluation.run.cluster import play_on_ray
from libero_mjx.evaluation.run.identity import (
    greetings_of,
    policy_fingerprint,
    settings_of,
    simulation_of,
)
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.runner import largest_batch, play
from libero_mjx.policies.loading import AnyPolicy
from libero_mjx.render import choice

_log = logging.getLogger("libero_mjx")

Part = tuple[Job, Sequence[Trial]]


def evaluate(
    tasks: catalog.Task | Iterable[catalog.Task] | BaseEnv, policy: AnyPolicy, **options: Any
) -> Results:
    """Runs a policy on each task, and gives a record of every episode with the success rates.

    Args:
        tasks: A suite's name, one task, or a list of tasks. It can also be an `Env` or a `Suite`,
            whose protocol, starts, engine and cameras are then the defaults.
        policy: A `Policy`, a function of a batch of observations, an `OpenPiPolicy` or a
            `Gr00tPolicy`; or `"expert"`, `"module:name"` or `"file.py:name"`.
        **options: `protocol`, `episodes`, `randomise`, `output` and the rest of docs/evaluation.md.
    """
    if isinstance(tasks, BaseEnv):
        job, tasks = Job(policy, options, env=tasks.simulator.settings), tasks.simulator.specs
    else:
        job = Job(policy, options)
    specs = distinct_tasks(tasks)
    trials = [
        Trial(EpisodeKey(spec.name, seed), task_id)
        for seed in job.seeds
        for task_id, spec in enumerate(specs)
    ]
    return sweep(job, settings_of(job, specs), [(job.on(specs), trials)])


def distinct_tasks(tasks: catalog.Task | Iterable[catalog.Task]) -> tuple[TaskSpec, ...]:
    specs = catalog.resolve_any(tasks)
    for name, same in grouped(specs, lambda spec: spec.name).items():
        if len(same) > 1:
            raise InvalidValueError(f"Records go by the task's name, and two tasks are {name!r}.")
    return specs


def sweep(
    job: Job,
    settings: dict[str, Any],
    parts: Sequence[Part],
    *,
    arms: int = 1,
    skipped: Sequence[Record] = (),
) -> Results:
    """Runs the trials for each checkpoint. `skipped` are the records of what cannot be run."""
    options = job.options
    job, parts = _placed(job, parts, arms)
    settings = settings | simulation_of(job, [spec for own, _ in parts for spec in own.specs])
    with on_host(job.placement.physics_on_host):
        machine = describe_machine() | {"engine_reason": job.placement.reason}
    job.placement.announce(settings["engine"])
    index, count = options.shard or (0, 1)
    numbered = [(part, trial) for part, (_, trials) in enumerate(parts) for trial in trials]
    planned = [
        (part, trial._replace(key=trial.key._replace(checkpoint=name)))
        for part, trial in numbered[index::count]
        for name in job.checkpoints
    ]
    skipped = [
        dataclasses.replace(record, checkpoint=name)
        for record in (skipped if index == 0 else ())
        for name in job.checkpoints
    ]
    run = Results(settings, machine, arms * len(planned) + len(skipped), ())
    folder = None
    opened: contextlib.AbstractContextManager[Results] = contextlib.nullcontext(run)
    if options.output is not None:
        shard = f"shard-{index}-of-{count}" if options.shard else ""
        folder = RunFolder(Path(options.output).expanduser() / shard)
        opened = _opened(folder, run, job)

    with opened as run:
        before = run.records
        records = {(record.key, record.arm): record for record in before}

        def keep(new: Sequence[Record]) -> None:
            if folder and new:
                folder.append(new)
            records.update({(record.key, record.arm): record for record in new})

        keep([record for record in skipped if (record.key, record.arm) not in records])
        done = collections.Counter(r.key for r in before if r.status not in ("error", "not_run"))
        left = [(part, trial) for part, trial in planned if done[trial.key] < arms]
        if reused := arms * (len(planned) - len(left)):
            run = dataclasses.replace(run, reused=reused)
            _log.warning("libero_mjx: in %s, %s", options.output, describe_reuse(run))
        play_trials = play_on_ray if options.ray_workers else play
        clips = Clips(folder.path, options.videos) if folder else None
        try:
            with progress_bar("Episodes", arms * len(left), options.progress) as advance:
                for part, pairs in grouped(left, lambda pair: pair[0]).items():
                    own, trials = parts[part][0], [trial for _, trial in pairs]
                    for trial, ended, trails in play_trials(own, trials):
                        keep(ended)
                        advance(arms)
                        if clips:
                            clips.offer(own.specs[trial.task_id], ended, trails)
                    if len(parts) > 1:
                        own.release()
        finally:
            results = dataclasses.replace(run, records=ordered(records.values(), settings))
            if folder:
                write_reports(folder.path, results)
    return results


def _placed(job: Job, parts: Sequence[Part], arms: int) -> tuple[Job, list[Part]]:
    """By all that is planned, so that every part, shard and resumption takes the same engine."""
    placement = job.placement_for(max((largest_batch(*part, arms) for part in parts), default=1))
    renderer = job.renderer
    if renderer == "auto":
        renderer = choice.for_evaluation(placement.all_on_host or on_cpu())
    own_parts: list[Part] = [(own.placed(placement, renderer), trials) for own, trials in parts]
    return job.placed(placement, renderer), own_parts


@contextlib.contextmanager
def _opened(folder: RunFolder, run: Results, job: Job) -> Iterator[Results]:
    greetings = greetings_of(job)
    policy = policy_fingerprint(job, greetings)
    with folder.opened(run, policy, job.options.same_policy) as before:
        try:
            yield before
        finally:
            # What the policy changes as it runs is its memory, and does not say which policy it is.
            if memory := policy.differences(policy_fingerprint(job, greetings)):
                folder.note_unchecked(memory)
