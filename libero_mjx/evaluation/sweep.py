"""`evaluate`, and the loop round the runner that records, resumes and reports."""

import collections
import contextlib
import dataclasses
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from libero_mjx import catalog
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError
from libero_mjx.evaluation.clips import Clips
from libero_mjx.evaluation.cluster import play_on_ray
from libero_mjx.evaluation.display import describe_reuse
from libero_mjx.evaluation.folder import RunFolder
from libero_mjx.evaluation.job import Job
from libero_mjx.evaluation.lane import Outcome
from libero_mjx.evaluation.options import Options
from libero_mjx.evaluation.records import Key, Record, Trial
from libero_mjx.evaluation.report import write_reports
from libero_mjx.evaluation.results import Results, ordered
from libero_mjx.evaluation.runner import play
from libero_mjx.evaluation.setup import Setup
from libero_mjx.evaluation.tallies import grouped
from libero_mjx.machine import describe_machine
from libero_mjx.progress import progress_bar

_log = logging.getLogger("libero_mjx")

Part = tuple[Job, Sequence[Trial]]


def evaluate(tasks: catalog.Task | Iterable[catalog.Task], policy: Any, **options: Any) -> Results:
    """Runs a policy on each task, and gives a record of every episode with the success rates.

    Args:
        tasks: A suite's name, one task, or a list of tasks.
        policy: A `Policy`, a function of a batch of observations, an `OpenPiPolicy` or a
            `Gr00tPolicy`; or `"expert"`, `"module:name"` or `"file.py:name"`.
        **options: `protocol`, `episodes`, `output` and the rest of docs/evaluation.md.
    """
    setup = Setup(policy, options)
    specs = distinct_tasks(tasks)
    trials = [
        Trial(Key(spec.name, seed), task_id)
        for seed in setup.seeds
        for task_id, spec in enumerate(specs)
    ]
    return sweep(setup, setup.settings(specs), [(setup.job(specs), trials)])


def distinct_tasks(tasks: catalog.Task | Iterable[catalog.Task]) -> tuple[TaskSpec, ...]:
    specs = catalog.resolve_any(tasks)
    for name, same in grouped(specs, lambda spec: spec.name).items():
        if len(same) > 1:
            raise InvalidValueError(f"Records go by the task's name, and two tasks are {name!r}.")
    return specs


def sweep(
    setup: Setup,
    settings: dict[str, Any],
    parts: Sequence[Part],
    *,
    arms: int = 1,
    skipped: Sequence[Record] = (),
) -> Results:
    """Runs the trials for each checkpoint. `skipped` are the records of what cannot be run."""
    options = setup.options
    index, count = options.shard or (0, 1)
    numbered = [(part, trial) for part, (_, trials) in enumerate(parts) for trial in trials]
    planned = [
        (part, trial._replace(key=trial.key._replace(checkpoint=name)))
        for part, trial in numbered[index::count]
        for name in setup.checkpoints
    ]
    skipped = [
        dataclasses.replace(record, checkpoint=name)
        for record in (skipped if index == 0 else ())
        for name in setup.checkpoints
    ]
    run = Results(settings, describe_machine(), arms * len(planned) + len(skipped), ())
    folder = None
    opened: contextlib.AbstractContextManager[Results] = contextlib.nullcontext(run)
    if options.output is not None:
        shard = f"shard-{index}-of-{count}" if options.shard else ""
        folder = RunFolder(Path(options.output).expanduser() / shard)
        opened = _opened(folder, run, setup)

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
        clips = Clips(folder.path, options.videos) if folder else None
        try:
            with progress_bar("Episodes", arms * len(left), options.progress) as advance:
                for part, pairs in grouped(left, lambda pair: pair[0]).items():
                    job = parts[part][0]
                    for outcome in _outcomes(options, job, [trial for _, trial in pairs]):
                        keep(outcome.records)
                        advance(arms)
                        if clips:
                            clips.offer(job.specs[outcome.trial.task_id], outcome)
                    if len(parts) > 1:
                        job.release()
        finally:
            results = dataclasses.replace(run, records=ordered(records.values(), settings))
            if folder:
                write_reports(folder.path, results)
    return results


@contextlib.contextmanager
def _opened(folder: RunFolder, run: Results, setup: Setup) -> Iterator[Results]:
    policy = setup.fingerprint()
    with folder.opened(run, policy, setup.options.same_policy) as before:
        try:
            yield before
        finally:
            # What the policy changes as it runs is its memory, and does not say which policy it is.
            if memory := policy.differences(setup.fingerprint()):
                folder.note_unchecked(memory)


def _outcomes(options: Options, job: Job, trials: Sequence[Trial]) -> Iterator[Outcome]:
    if options.ray_workers:
        return play_on_ray(job, trials, options.ray_workers)
    return play(job, trials)
