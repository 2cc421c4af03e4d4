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
from libero_mjx._util.grouping import grouped
from libero_mjx._util.progress import progress_bar
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.base import BaseEnv
from libero_mjx.errors import InvalidValueError
from libero_mjx.evaluation.results.display import describe_reuse
from libero_mjx.evaluation.results.folder import RunFolder
from libero_mjx.evaluation.results.records import TRIED_AGAIN, EpisodeKey, Record, Trial, not_run
from libero_mjx.evaluation.results.report import write_reports
from libero_mjx.evaluation.results.results import Results, ordered
from libero_mjx.evaluation.run.cluster import play_on_ray
from libero_mjx.evaluation.run.histories import Histories
from libero_mjx.evaluation.run.identity import (
    greetings_of,
    labels_of,
    policy_fingerprint,
    settings_of,
    simulation_of,
)
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.rounds import in_rounds
from libero_mjx.evaluation.run.runner import largest_batch, play
from libero_mjx.perturbations.plus import Plus
from libero_mjx.policies.loading import AnyPolicy
from libero_mjx.render import choice

_log = logging.getLogger("libero_mjx")

Part = tuple[Job, Sequence[Trial]]


def evaluate(
    tasks: catalog.Task | Iterable[catalog.Task] | BaseEnv, policy: AnyPolicy, **options: Any
) -> Results:
    """Runs a policy on each task, and gives a record of every episode with the success rates.

    Args:
        tasks: A suite, a folder, one task, or a list of those. It can also be an `Env` or a
            `Suite`, whose protocol, starts, engine and cameras are then the defaults.
        policy: A `Policy`, a function of a batch of observations, an `OpenPiPolicy` or a
            `Gr00tPolicy`; or `"expert"`, `"module:name"` or `"file.py:name"`.
        **options: `protocol`, `episodes`, `randomise`, `output` and the rest of docs/evaluation.md.
    """
    if isinstance(tasks, BaseEnv):
        job, tasks = Job(policy, options, env=tasks.simulator.settings), tasks.simulator.specs
    else:
        job = Job(policy, options)
    specs = catalog.resolve_any(tasks)
    labels, details = labels_of(specs), _details_of(specs)
    # LIBERO-Plus scores one episode of each task.
    seeds = [job.seeds[: None if job.has_own_seeds or s.fork != "plus" else 1] for s in specs]
    job.use_seeds(max(seeds, key=len))
    trials = [
        Trial(EpisodeKey(label, seed), task_id, details=details[task_id])
        for turn, seed in enumerate(job.seeds)
        for task_id, label in enumerate(labels)
        if turn < len(seeds[task_id])
    ]
    study = {"study": "perturbations"} if any(details) else {}
    return sweep(job, settings_of(job, specs, labels, **study), [(job.on(specs), trials)])


def _details_of(specs: Sequence[TaskSpec]) -> list[dict[str, Any]]:
    """What the tables of LIBERO-Plus and LIBERO-PRO are split by."""
    difficulties = Plus().difficulties() if any(spec.fork == "plus" for spec in specs) else {}
    return [
        {"category": spec.origin.category}
        | ({"difficulty": difficulties.get(spec.name)} if spec.fork == "plus" else {})
        if spec.origin and spec.fork != "folder"
        else {}
        for spec in specs
    ]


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
    if settings["engine"] == "cpu":  # also in a round whose own tasks `fused` could run
        parts = [(own.with_engine(engine="cpu"), trials) for own, trials in parts]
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
    run = Results(settings, machine, arms * len(planned) + len(skipped), (), goals=_goals_of(parts))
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
        done = collections.Counter(r.key for r in before if r.status not in TRIED_AGAIN)
        left = [(part, trial) for part, trial in planned if done[trial.key] < arms]
        reused = arms * (len(planned) - len(left))
        left = [
            (part, trial) for part, trial in left if not parts[part][0].specs[trial.task_id].missing
        ]
        keep([record for record in _not_run(parts, planned) if (record.key, "") not in records])
        if reused:
            run = dataclasses.replace(run, reused=reused)
            _log.warning("libero_mjx: in %s, %s", options.output, describe_reuse(run))
        play_trials = play_on_ray if options.ray_workers else play
        histories = Histories(folder.path if folder else Path(), run, options.videos)
        try:
            with progress_bar("Episodes", arms * len(left), options.progress) as advance:
                for part, pairs in grouped(left, lambda pair: pair[0]).items():
                    for own, trials in in_rounds(parts[part][0], [trial for _, trial in pairs]):
                        for trial, ended, logged in play_trials(own, trials):
                            # First, so that no record is without its actions.
                            for record, history in zip(ended, logged, strict=False):
                                histories.write(own, trial, record, history)
                            keep(ended)
                            advance(arms)
                    if len(parts) > 1:
                        parts[part][0].release()
        finally:
            results = dataclasses.replace(run, records=ordered(records.values(), settings))
            if folder:
                write_reports(folder.path, results)
    return results


def _goals_of(parts: Sequence[Part]) -> dict[str, list[str]]:
    """Only where a record's atoms are surely those of its trial's task, unlike a chain's."""
    if not all(job.is_plain for job, _ in parts):
        return {}
    return {
        trial.key.task: list(map(str, job.specs[trial.task_id].goal_state))
        for job, trials in parts
        for trial in {trial.key.task: trial for trial in trials}.values()
    }


def _not_run(parts: Sequence[Part], planned: Iterable[tuple[int, Trial]]) -> Iterator[Record]:
    for part, trial in planned:
        if reason := (spec := parts[part][0].specs[trial.task_id]).missing:
            yield not_run(trial.key, spec.suite_name, reason, **trial.details or {})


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
