"""`evaluate`, and the loop round the runner that records, resumes and reports."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from libero_mjx import catalog
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError
from libero_mjx.evaluation.clips import Clips
from libero_mjx.evaluation.cluster import play_on_ray
from libero_mjx.evaluation.folder import RunFolder
from libero_mjx.evaluation.job import Job
from libero_mjx.evaluation.options import Options, Setup
from libero_mjx.evaluation.records import Key, Record, Trial
from libero_mjx.evaluation.report import write_reports
from libero_mjx.evaluation.results import Results, Rows, grouped, ordered
from libero_mjx.evaluation.runner import play
from libero_mjx.machine import describe_machine
from libero_mjx.progress import progress_bar

Analysis = Callable[[Sequence[Record]], dict[str, Rows]]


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
    job = setup.job(specs, setup.seeds)
    return sweep(setup.options, job, setup.settings(job), trials)


def distinct_tasks(tasks: catalog.Task | Iterable[catalog.Task]) -> tuple[TaskSpec, ...]:
    specs = catalog.resolve_any(tasks)
    for name, same in grouped(specs, lambda spec: spec.name).items():
        if len(same) > 1:
            raise InvalidValueError(f"Records go by the task's name, and two tasks are {name!r}.")
    return specs


def sweep(
    options: Options,
    job: Job,
    settings: dict[str, Any],
    trials: Sequence[Trial],
    *,
    arms: int = 1,
    skipped: Sequence[Record] = (),
    analyse: Analysis = lambda records: {},
) -> Results:
    """Runs the trials for each checkpoint. `skipped` are the records of what cannot be run."""
    index, count = options.shard or (0, 1)
    trials = [
        trial._replace(key=trial.key._replace(checkpoint=name))
        for trial in trials[index::count]
        for name in job.checkpoints
    ]
    skipped = [
        dataclasses.replace(record, checkpoint=name)
        for record in (skipped if index == 0 else ())
        for name in job.checkpoints
    ]
    run = Results(settings, describe_machine(), arms * len(trials) + len(skipped), ())
    folder = None
    if options.output is not None:
        shard = f"shard-{index}-of-{count}" if options.shard else ""
        folder = RunFolder(Path(options.output).expanduser() / shard)

    with folder.opened(run) if folder else contextlib.nullcontext(()) as before:
        records = {(record.key, record.arm): record for record in before}

        def keep(new: Sequence[Record]) -> None:
            if folder and new:
                folder.append(new)
            records.update({(record.key, record.arm): record for record in new})

        keep([record for record in skipped if (record.key, record.arm) not in records])
        by_key = grouped(
            (r for r in before if r.status not in ("error", "not_run")), lambda r: r.key
        )
        left = [trial for trial in trials if len(by_key[trial.key]) < arms]
        clips = Clips(job, folder.path, options.videos) if folder else None
        try:
            with progress_bar("Episodes", arms * len(left), options.progress) as advance:
                for outcome in _outcomes(options, job, left):
                    keep(outcome.records)
                    advance(arms)
                    if clips:
                        clips.offer(outcome)
        finally:
            in_order = ordered(records.values(), settings)
            results = dataclasses.replace(run, records=in_order, study=analyse(in_order))
            if folder:
                write_reports(folder.path, results)
    return results


def _outcomes(options: Options, job: Job, trials: Sequence[Trial]) -> Iterator[Any]:
    if not trials:
        return iter(())
    return (
        play_on_ray(job, trials, options.ray_workers) if options.ray_workers else play(job, trials)
    )
