"""A run's folder. `run.json` and `episodes.jsonl` are the record; the rest is derived from them."""

import contextlib
import dataclasses
import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec

from libero_mjx._util.files import (
    locked,
    read_json,
    read_versioned_json,
    validated,
    write_json,
    writing,
)
from libero_mjx.errors import InvalidValueError, MissingFileError
from libero_mjx.evaluation.results.fingerprint import Fingerprint
from libero_mjx.evaluation.results.growth import as_grown, moves_task_ids
from libero_mjx.evaluation.results.records import Record
from libero_mjx.evaluation.results.results import Results, ordered

FORMAT_VERSION = 1
MAX_LOG_BYTES = 4 << 30
_log = logging.getLogger("libero_mjx")


class _Protocol(TypedDict):
    name: str
    step_limit: int | None
    suite_step_limits: dict[str, int]
    settle_steps: int
    image_size: int
    image_convention: str


class _Settings(TypedDict):
    """Those that reports and merges read. The others are only compared."""

    policy: str
    tasks: dict[str, Any]
    checkpoints: dict[str, Any]
    protocol: _Protocol
    engine: str
    renderer: str | None
    shard: tuple[int, int] | None
    study: NotRequired[str]
    sampled: NotRequired[list[str] | None]


class _Run(TypedDict):
    settings: _Settings
    machine: dict[str, Any]
    planned: int
    fingerprint: NotRequired[Fingerprint]
    goals: NotRequired[dict[str, list[str]]]


def load_results(folder: str | Path) -> Results:
    """Reads the folder of a run, finished or not."""
    folder = Path(folder).expanduser()
    folder = folder.parent if folder.is_file() else folder
    if not (folder / "run.json").is_file():
        hint = " Join its shards with `libero-mjx merge`." if shard_folders(folder) else ""
        raise MissingFileError(f"{folder} holds no run.json, so it is no run's folder.{hint}")
    run = _read_run(folder)
    records = ordered(_read_records(folder / "episodes.jsonl"), run["settings"])
    return Results(
        run["settings"], run["machine"], run["planned"], records, goals=run.get("goals", {})
    )


def settings_begun_with(folder: str | Path) -> dict[str, Any]:
    """Those of the episodes in a folder or in its shards. With no episodes, there are none."""
    folder = Path(folder).expanduser()
    for part in (folder, *shard_folders(folder)):
        if (part / "run.json").is_file() and (part / "episodes.jsonl").is_file():
            return _read_run(part)["settings"]
    return {}


def _read_run(folder: Path) -> dict[str, Any]:
    run = read_versioned_json(folder / "run.json", FORMAT_VERSION)
    validated(run, _Run, f"{folder / 'run.json'} is damaged")
    return run


def shard_folders(folder: Path) -> list[Path]:
    return sorted(path.parent for path in folder.glob("shard-*-of-*/run.json"))


def differences(first: dict[str, Any], second: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """By the dotted name of each setting."""
    found: dict[str, tuple[Any, Any]] = {}
    for name in first | second:
        a, b = first.get(name), second.get(name)
        if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
            if name == "tasks" and list(a) != list(b):  # it decides the shards and each task_id
                found["the order of tasks"] = list(a), list(b)
            found |= {f"{name}.{inner}": pair for inner, pair in differences(a, b).items()}
        elif a != b:
            found[name] = a, b
    return found


def describe_differences(found: dict[str, tuple[Any, Any]]) -> str:
    def short(value: Any) -> str:
        text = json.dumps(value)
        return text if len(text) <= 70 else f"{text[:40]} ... {text[-25:]}"

    return "; ".join(f"{name} is {short(a)}, not {short(b)}" for name, (a, b) in found.items())


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextlib.contextmanager
    def opened(self, run: Results, policy: Fingerprint, same_policy: bool) -> Iterator[Results]:
        """Holds the folder for this process, and gives what it has of the same run."""
        with locked(self.path):
            yield self._resume(run, policy, same_policy)

    def append(self, records: Iterable[Record]) -> None:
        lines = "".join(json.dumps(dataclasses.asdict(record)) + "\n" for record in records)
        log = self.path / "episodes.jsonl"
        with writing(log), log.open("ab") as file:
            file.write(lines.encode())
            file.flush()
            os.fsync(file.fileno())

    def fingerprint(self) -> Fingerprint:
        """Of the policy that made the records."""
        stored = read_json(self.path / "run.json").get("fingerprint")
        unknown = Fingerprint(unchecked=("policy", "act", "init", "greeting", "restore_image"))
        return msgspec.convert(stored, Fingerprint) if stored else unknown

    def note_unchecked(self, paths: Sequence[str]) -> None:
        run = read_json(self.path / "run.json")
        stored = dataclasses.asdict(self.fingerprint().without(paths))
        write_json(self.path / "run.json", run | {"fingerprint": stored})

    def check_policy(self, policy: Fingerprint, same_policy: bool, whose: str) -> list[str]:
        """Refuses another policy than that of the records. It gives what cannot be compared."""
        stored = self.fingerprint()
        changed = stored.differences(policy)
        if changed and not same_policy:
            raise InvalidValueError(
                f"{self.path} holds a run of another policy than {whose}. They differ in "
                f"{', '.join(changed[:5])}{' and more' * (len(changed) > 5)}. Choose another "
                "folder. If they do act alike, pass same_policy=True, or --same-policy."
            )
        return [*changed, *stored.doubts(policy)]

    def _resume(self, run: Results, policy: Fingerprint, same_policy: bool) -> Results:
        log = self.path / "episodes.jsonl"
        if not (self.path / "run.json").exists():
            ours = ("episodes.jsonl", "episodes.csv", "results.json", "report.html")
            if taken := [name for name in ours if (self.path / name).exists()]:
                raise InvalidValueError(
                    f"{self.path} has a {taken[0]} but no run.json. Choose another folder."
                )
        if not log.exists():  # so far there is nothing that other settings would contradict
            fields = {"settings": run.settings, "machine": run.machine, "planned": run.planned}
            fields |= {"fingerprint": dataclasses.asdict(policy), "goals": run.goals}
            write_json(self.path / "run.json", {"format_version": FORMAT_VERSION} | fields)
        before = load_results(self.path)
        grown = as_grown(before.settings, run.settings)
        # A setting that a later release adds is absent from older folders, and so None.
        if changed := differences(grown, run.settings):
            # Each engine has its own version.
            if changed.pop("behaviour_version", None) and "engine" not in changed:
                raise InvalidValueError(
                    f"{self.path} holds a run of a release that simulates differently. It can be "
                    "read, but only that release can finish it. Choose another folder."
                )
            raise InvalidValueError(
                f"{self.path} holds a run with other settings, so it cannot be resumed: there, "
                f"{describe_differences(changed)}. Choose another folder."
            )
        unchecked = self.check_policy(policy, same_policy, "this one")
        if grown != before.settings:
            unchecked += ["each task's task_id"] * moves_task_ids(before.settings, grown)
            plan = {"settings": run.settings, "planned": run.planned, "goals": run.goals}
            write_json(self.path / "run.json", read_json(self.path / "run.json") | plan)
            before = load_results(self.path)
        if log.exists():
            lines = _whole_lines(log)
            with writing(log), log.open("ab") as file:
                file.truncate(sum(map(len, lines)))
                if lines and not lines[-1].endswith(b"\n"):
                    file.write(b"\n")
        changed = differences(before.machine, run.machine)
        changed.pop("engine_reason", None)
        if changed:
            _log.warning("libero_mjx: where they ran, %s.", describe_differences(changed))
        return dataclasses.replace(before, unchecked=tuple(unchecked))


def _whole_lines(path: Path) -> Sequence[bytes]:
    """Without a last line that a kill cut short."""
    if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
        raise InvalidValueError(f"{path} is larger than the limit of {MAX_LOG_BYTES >> 30} GB.")
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    if lines and not lines[-1].endswith(b"\n"):
        try:
            json.loads(lines[-1])  # an editor may have dropped only the newline
        except (ValueError, RecursionError):
            return lines[:-1]
    return lines


def _read_records(path: Path) -> Iterable[Record]:
    latest = {}
    for number, line in enumerate(_whole_lines(path), start=1):
        if line.strip():
            try:
                record = Record.from_json(json.loads(line))
            except (ValueError, msgspec.ValidationError, RecursionError) as error:
                raise InvalidValueError(
                    f"{path}:{number}: This is not an episode's record: {error}. "
                    "Delete the line, and the episode will be run again."
                ) from None
            latest[record.key, record.arm] = record  # an episode that ended in an error is rerun
    return latest.values()
