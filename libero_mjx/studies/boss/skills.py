"""Each skill alone, in its own scene and in changed ones."""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from libero_mjx import catalog
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, LiberoError, UnavailableError
from libero_mjx.evaluation.results.records import EpisodeKey, Record, Trial, not_run
from libero_mjx.evaluation.results.results import Results
from libero_mjx.evaluation.run.identity import digest, settings_of
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.slots import Scenario
from libero_mjx.evaluation.run.sweep import Part, sweep
from libero_mjx.policies.loading import AnyPolicy
from libero_mjx.studies.boss.result_tables import ORIGINAL
from libero_mjx.studies.boss.suites import BossFolder, Loaded, flat_states, skill_specs
from libero_mjx.studies.boss.variants import generate_variants

_GENERATED = ("changes_1", "changes_2", "changes_3")
_PUBLISHED = ("ch1", "ch2_2_modifications", "ch2_3_modifications")
# A variant's name, with the task or why it cannot be run.
Entry = tuple[str, Loaded | str]


def evaluate_boss(
    policy: AnyPolicy,
    tasks: catalog.Task | Iterable[catalog.Task] | None = None,
    *,
    variants: str | Sequence[str] | None = None,
    boss_root: str | Path | None = None,
    **options: Any,
) -> Results:
    """Runs a policy on each skill and on its variants. `study` holds the RPDs.

    In a variant, the policy gets the instruction and the `task_id` of the original.

    Args:
        tasks: The default is BOSS's 44 skills.
        variants: Suites in `boss_root`. Without that, `changes_<n>` is generated: one variant of
            each task with n changes. The default is one, two and three changes.
        boss_root: A copy of BOSS, or a folder that `libero-mjx variants` wrote.
        **options: Those of `evaluate`.
    """
    job, specs = Job(policy, options, "boss"), skill_specs(tasks)
    job.share_step_limit(specs)
    folder = None if boss_root is None else BossFolder(boss_root)
    originals = [folder.original(spec) if folder else Loaded(spec) for spec in specs]
    named = [variants] if isinstance(variants, str) else variants or _usual_suites(folder)
    suites = list(dict.fromkeys(map(str, named)))
    parts, skipped = [_part(job, originals, ORIGINAL, [("", task) for task in originals])], []
    for suite in suites:
        entries = _read(folder, suite, specs) if folder else _generated(suite, specs)
        if not any(entries):
            raise InvalidValueError(f"{suite} has no variant of any of these tasks.")
        # Variant k of every task runs in one batch, each at its original's position.
        for layer in itertools.zip_longest(*entries):
            parts.append(_part(job, originals, suite, layer))
            skipped += _skipped(job, specs, suite, layer)
    files = digest(
        [[settings_of(job, own.specs)["tasks"], own.starts.flat_states] for own, _ in parts]
    )
    settings = settings_of(job, specs, study="boss", variants=suites, files=files)
    return sweep(job, settings, parts, skipped=skipped)


def _usual_suites(folder: BossFolder | None) -> Sequence[str]:
    if folder is None:
        return _GENERATED
    if not (there := folder.suites()):
        raise InvalidValueError(f"{folder.bases[0]} has no mappings/<suite>.json.")
    return [name for name in _PUBLISHED if name in there] or there


def _generated(suite: str, specs: Sequence[TaskSpec]) -> list[list[Entry]]:
    if not (named := re.fullmatch(r"changes_(\d)", suite)):
        raise InvalidValueError(f"The suite {suite!r} needs boss_root. Without it, use changes_1.")
    made = generate_variants(specs, changes=int(named[1]), count=1)
    return [
        [(variant.name, Loaded(variant)) for variant in variants]
        or [(name, "The rules give no such variant of it that settles.")]
        for name, variants in made.items()
    ]


def _read(folder: BossFolder, suite: str, specs: Sequence[TaskSpec]) -> list[list[Entry]]:
    def entry(file: str) -> Entry:
        try:
            return file.removesuffix(".bddl"), folder.load(suite, file)
        except UnavailableError:  # say, no network: that is no fault of this file
            raise
        except LiberoError as error:
            return file.removesuffix(".bddl"), str(error)

    return [list(map(entry, folder.variant_files(suite, spec.name))) for spec in specs]


def _part(job: Job, originals: Sequence[Loaded], suite: str, layer: Sequence[Entry | None]) -> Part:
    ready = {i: (e[0], e[1]) for i, e in enumerate(layer) if e and isinstance(e[1], Loaded)}
    tasks = [ready[i][1] if i in ready else original for i, original in enumerate(originals)]
    own = job.on(
        [task.spec for task in tasks],
        functools.partial(Scenario, arms=(suite,)),
        job.worded([original.spec for original in originals]),
        flat_states(tasks),
    )
    trials = []
    for seed, (index, (name, task)) in itertools.product(job.seeds, ready.items()):
        details = {"starts": job.kind_of_starts(task.spec, task.flat_states is not None)}
        has_starts = task.spec.suite_name or task.flat_states is not None or job.options.bundle_root
        if details["starts"] == "stored" and not has_starts:
            raise InvalidValueError(f"{task.spec.name} has no stored starts, so leave out starts.")
        key = EpisodeKey(originals[index].spec.name, seed, name and f"{suite}/{name}")
        trials.append(Trial(key, index, details=details, suite="boss"))
    return own, trials


def _skipped(
    job: Job, specs: Sequence[TaskSpec], suite: str, layer: Sequence[Entry | None]
) -> list[Record]:
    return [
        not_run(EpisodeKey(spec.name, seed, f"{suite}/{entry[0]}"), "boss", entry[1], suite)
        for spec, entry in zip(specs, layer, strict=True)
        if entry and isinstance(entry[1], str)
        for seed in job.seeds
    ]
