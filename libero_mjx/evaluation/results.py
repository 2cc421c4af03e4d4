"""The records of a run, with what it was run with, and the tables that follow from them."""

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from libero_mjx.evaluation.records import Record
from libero_mjx.evaluation.statistics import ratio, wilson

Rows = list[dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Results:
    """
    Attributes:
        settings: Everything that decides the outcomes: tasks, seeds, policy, protocol, engine
            and renderer.
        machine: The hardware, and the versions of the libraries.
        planned: How many episodes the run has when it is complete.
        records: One for each episode so far.
        study: Further tables, by name, if this is the run of a study.
    """

    settings: dict[str, Any]
    machine: dict[str, Any]
    planned: int
    records: tuple[Record, ...]
    study: dict[str, Rows] = dataclasses.field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Results({len(self.records)} episodes, success_rate={self.success_rate})"

    @property
    def success_rate(self) -> float | None:
        """Over the episodes that were scored: faults and errors are left out."""
        return tally(self.records)["rate"]

    @property
    def tasks(self) -> Rows:
        return self._rates("task")

    @property
    def suites(self) -> Rows:
        return self._rates("suite")

    def to_json(self) -> dict[str, Any]:
        return {
            "settings": self.settings,
            "machine": self.machine,
            "planned": self.planned,
            "total": tally(self.records),
            "suites": self.suites,
            "tasks": self.tasks,
            "study": self.study,
            "episodes": list(map(dataclasses.asdict, self.records)),
        }

    def _rates(self, field: str) -> Rows:
        fields = [
            name for name in ("checkpoint", "arm") if any(getattr(r, name) for r in self.records)
        ]
        fields.append(field)
        groups = grouped(self.records, lambda r: tuple(getattr(r, name) for name in fields))
        return [dict(zip(fields, key, strict=True)) | tally(group) for key, group in groups.items()]


def grouped(items: Iterable[Any], key: Callable[[Any], Hashable]) -> dict[Any, list[Any]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def tally(records: Sequence[Record]) -> dict[str, Any]:
    counts = collections.Counter(record.status for record in records)
    scored = counts["success"] + counts["failure"]
    return {
        "successes": counts["success"],
        "scored": scored,
        "rate": ratio(counts["success"], scored),
        "interval": wilson(counts["success"], scored),
        "faults": counts["fault"],
        "errors": counts["error"],
        "not_run": counts["not_run"],
    }


def ordered(records: Iterable[Record], settings: dict[str, Any]) -> tuple[Record, ...]:
    """In an order that does not depend on how the run went."""
    tasks = {name: index for index, name in enumerate(settings["tasks"])}
    checkpoints = {name: index for index, name in enumerate(settings["checkpoints"])}

    def position(record: Record) -> Any:
        task = tasks.get(record.task, len(tasks)), record.task
        return checkpoints.get(record.checkpoint, 0), task, record.seed, record.case, record.arm

    return tuple(sorted(records, key=position))
