"""The records of a run, with what it was run with, and the tables that follow from them."""

import collections
import dataclasses
import functools
import pkgutil
from collections.abc import Iterable
from typing import Any

from libero_mjx._util.grouping import grouped
from libero_mjx.evaluation.results.records import Record
from libero_mjx.evaluation.results.tallies import Rows, Study, tally

# By name, since the studies build on this module.
_STUDIES = {
    "boss": "libero_mjx.studies.boss.result_tables:SHIFTS",
    "chains": "libero_mjx.studies.boss.result_tables:CHAINS",
    "events": "libero_mjx.studies.events.result_tables:EVENTS",
    "perturbations": "libero_mjx.evaluation.results.perturbation_tables:PERTURBATIONS",
}


@dataclasses.dataclass(frozen=True)
class Results:
    """Holds the records of a run, and gives its success rates.

    Attributes:
        settings: Everything that decides the outcomes: tasks, seeds, policy, protocol, engine
            and renderer.
        machine: The hardware, and the versions of the libraries.
        planned: How many episodes the run has when it is complete.
        records: One for each episode so far.
        reused: How many of them an earlier call had left in the output folder.
        unchecked: What of the policy cannot be known to be the same as in that call.
        goals: For each task, the text of each atom that its records have a flag for.
    """

    settings: dict[str, Any]
    machine: dict[str, Any]
    planned: int
    records: tuple[Record, ...]
    reused: int = dataclasses.field(default=0, compare=False)
    unchecked: tuple[str, ...] = dataclasses.field(default=(), compare=False)
    goals: dict[str, list[str]] = dataclasses.field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        text = f"{len(self.records)} episodes, success_rate={self.success_rate}"
        if self.total["scored"] < self.planned:
            text += f", rate_of_all={self.total['rate_of_all']} of {self.planned} planned"
        return f"Results({text})"

    @property
    def total(self) -> dict[str, Any]:
        """Gives the counts and rates over all records, as in a row of `tasks`."""
        return tally(self.records, self.planned)

    @property
    def success_rate(self) -> float | None:
        """Gives the rate over all scored episodes. `suites` keeps checkpoints and arms apart."""
        return self.total["rate"]

    @property
    def tasks(self) -> Rows:
        """Gives a row of counts and rates for each task, checkpoint and arm."""
        return self._rates("task")

    @property
    def suites(self) -> Rows:
        """Gives a row of counts and rates for each suite, checkpoint and arm."""
        return self._rates("suite")

    @functools.cached_property
    def study(self) -> dict[str, Rows]:
        """Gives further tables by name, if this is the run of a study."""
        if not (study := study_of(self.settings)):
            return {}
        tables: dict[str, Rows] = collections.defaultdict(list)
        for checkpoint, records in grouped(self.records, lambda r: r.checkpoint).items():
            label = {"checkpoint": checkpoint} if checkpoint else {}
            for name, rows in study.tables(records).items():
                tables[name] += [label | row for row in rows]
        return dict(tables)

    def to_json(self) -> dict[str, Any]:
        """Gives the content of `results.json`, as plain values."""
        return {
            "settings": self.settings,
            "machine": self.machine,
            "planned": self.planned,
            "reused": self.reused,
            "total": self.total,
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


def study_of(settings: dict[str, Any]) -> Study | None:
    name = _STUDIES.get(settings.get("study", ""))
    return pkgutil.resolve_name(name) if name else None


def ordered(records: Iterable[Record], settings: dict[str, Any]) -> tuple[Record, ...]:
    """In an order that does not depend on how the run went."""
    tasks = {name: index for index, name in enumerate(settings["tasks"])}
    checkpoints = {name: index for index, name in enumerate(settings["checkpoints"])}

    def position(record: Record) -> Any:
        task = tasks.get(record.task, len(tasks)), record.task
        return checkpoints.get(record.checkpoint, 0), task, record.seed, record.case, record.arm

    return tuple(sorted(records, key=position))
