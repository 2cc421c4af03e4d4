"""Splits a run into rounds, since thousands of a fork's tasks each have textures of their own."""

import itertools
from collections.abc import Iterator, Sequence

from libero_mjx._util.grouping import grouped
from libero_mjx.evaluation.results.records import Trial
from libero_mjx.evaluation.run.job import Job
from libero_mjx.render.stage import appearance_of
from libero_mjx.scene.layout import layout_of

# Loaded at once. One that is drawn takes up to 300 MB, and on `mjx` each is a program of its own.
_MOST_DRAWN, _MOST_SCENES = 12, 32


def in_rounds(job: Job, trials: Sequence[Trial]) -> Iterator[tuple[Job, Sequence[Trial]]]:
    """Each job loads only the tasks of its trials. Task ids stay those of the whole run."""
    key, most = (appearance_of, _MOST_DRAWN) if job.cameras else (layout_of, _MOST_SCENES)
    specs = job.specs if any(spec.origin for spec in job.specs) else ()  # stock ones fit at once
    keys = {task_id: key(spec) for task_id, spec in enumerate(specs) if not spec.missing}
    if len(set(keys.values())) <= most:
        yield job, trials
        return
    groups = list(grouped(trials, lambda trial: keys[trial.task_id]).values())
    for first in range(0, len(groups), most):
        chosen = list(itertools.chain.from_iterable(groups[first : first + most]))
        own = job.loading({trial.task_id for trial in chosen})
        try:
            yield own, chosen
        finally:
            own.release()
