"""What is done with several runs: joining shards, and comparing two by episode."""

import dataclasses
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from libero_mjx._util.files import writing
from libero_mjx._util.grouping import grouped
from libero_mjx.errors import InvalidValueError
from libero_mjx.evaluation.results.folder import (
    RunFolder,
    describe_differences,
    differences,
    load_results,
    shard_folders,
)
from libero_mjx.evaluation.results.records import TRIED_AGAIN, Record
from libero_mjx.evaluation.results.report import write_reports
from libero_mjx.evaluation.results.results import Results
from libero_mjx.evaluation.results.statistics import paired


def merge_results(
    folders: str | Path | Iterable[str | Path],
    output: str | Path | None = None,
    *,
    same_policy: bool = False,
) -> Results:
    """Joins all the shards of a run. Given the folder that holds them, it writes there.

    With `same_policy`, the shards are joined although their policies' fingerprints differ.
    """
    named = [folders] if isinstance(folders, str | Path) else list(folders)
    paths = [Path(folder).expanduser() for folder in named]
    if output is None and (len(paths) != 1 or not shard_folders(paths[0])):
        raise InvalidValueError("Name the one folder that holds the shards, or give an output.")
    shards = {path.resolve(): load_results(path) for p in paths for path in shard_folders(p) or [p]}
    _check_shards(shards)
    first_path, first = next(iter(shards.items()))
    fingerprint = RunFolder(first_path).fingerprint()
    for path in shards:
        RunFolder(path).check_policy(fingerprint, same_policy, f"that of {first_path}")
    whole = dataclasses.replace(
        first,
        settings=first.settings | {"shard": None},
        planned=sum(shard.planned for shard in shards.values()),
    )
    folder = RunFolder(Path(output or paths[0]).expanduser())
    with folder.opened(whole, fingerprint, same_policy) as before:
        kept = {(r.key, r.arm) for r in before.records if r.status not in TRIED_AGAIN}
        for path, shard in shards.items():
            folder.append(r for r in shard.records if (r.key, r.arm) not in kept)
            for name in (name for name in ("clips", "episodes") if (path / name).is_dir()):
                with writing(folder.path / name):
                    shutil.copytree(path / name, folder.path / name, dirs_exist_ok=True)
        results = load_results(folder.path)
        write_reports(folder.path, results)
    return results


def _check_shards(shards: dict[Path, Results]) -> None:
    (first_path, first), *_ = shards.items()
    for path, shard in shards.items():
        if not shard.settings.get("shard"):
            raise InvalidValueError(f"{path} is a whole run, not a shard.")
        ours, theirs = (s.settings | {"shard": s.settings["shard"][1]} for s in (shard, first))
        if changed := differences(ours, theirs):
            raise InvalidValueError(
                f"{path} is not of the same run as {first_path}: {describe_differences(changed)}."
            )
    indices = [shard.settings["shard"][0] for shard in shards.values()]
    count = first.settings["shard"][1]
    for index in range(count):
        if indices.count(index) != 1:
            problem = "is given twice" if index in indices else "is missing"
            raise InvalidValueError(f"Shard {index}/{count} {problem}.")


def compare_results(first: Results | str | Path, second: Results | str | Path) -> dict[str, Any]:
    """Pairs two runs by task and seed, and says what changed from the first to the second."""
    a, b = (run if isinstance(run, Results) else load_results(run) for run in (first, second))
    names = [list(run.settings["checkpoints"]) for run in (a, b)]
    by_checkpoint = max(map(len, names)) > 1
    if by_checkpoint and not set(names[0]) & set(names[1]):
        raise InvalidValueError(
            f"A sweep is paired by the names of its checkpoints, and {names[0]} shares none with "
            f"{names[1]}. Evaluate the two checkpoints into folders of their own."
        )
    sampled = [set(run.settings.get("sampled") or ()) for run in (a, b)]
    unlike = sampled[0] ^ sampled[1]  # there, the same number is another start

    def scored(run: Results) -> dict[Any, Record]:
        return {
            (r.task, r.seed, r.start, r.case, r.arm, by_checkpoint and r.checkpoint): r
            for r in run.records
            if r.success is not None and r.task not in unlike
        }

    others = scored(b)
    pairs = [(record, others[key]) for key, record in scored(a).items() if key in others]
    if not pairs:
        raise InvalidValueError("The runs have no scored episode of the same task, seed and start.")

    def statistics(pairs: list[tuple[Record, Record]]) -> dict[str, Any]:
        outcomes = [(bool(x.success), bool(y.success)) for x, y in pairs]
        return paired(outcomes, [x.task for x, _ in pairs])

    by_task = grouped(pairs, lambda pair: pair[0].task)
    return {
        "total": statistics(pairs),
        "tasks": [{"task": task} | statistics(group) for task, group in by_task.items()],
        "unpaired": [len(run.records) - len(pairs) for run in (a, b)],
        "rates_of_all": [run.total["rate_of_all"] for run in (a, b)],
        "differences": differences(a.settings, b.settings),
    }
