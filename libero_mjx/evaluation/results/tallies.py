"""Counts records."""

import collections
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from libero_mjx.evaluation.results.records import Record
from libero_mjx.evaluation.results.statistics import ratio, wilson

Row = dict[str, Any]
Rows = list[Row]
Tables = dict[str, Rows]


class Study(NamedTuple):
    """How the records of a study are summed up."""

    tables: Callable[[Sequence[Record]], Tables]
    in_brief: tuple[str, ...]  # the tables that a terminal shows,
    details: tuple[str, ...] = ()  # and the columns that it leaves out


def tally(records: Sequence[Record], planned: int = 0) -> Row:
    """`planned` counts the episodes that have no record yet too, where that is known."""
    counts = collections.Counter(record.status for record in records)
    scored = counts["success"] + counts["failure"]
    return {
        "successes": counts["success"],
        "scored": scored,
        "rate": ratio(counts["success"], scored),
        "interval": wilson(counts["success"], scored),
        "rate_of_all": ratio(counts["success"], max(planned, len(records))),
        "faults": counts["fault"],
        "errors": counts["error"],
        "not_run": counts["not_run"],
    }


def not_run_rows(records: Sequence[Record]) -> Rows:
    left_out = {r.case or r.task: r.error for r in records if r.status == "not_run"}
    return [{"case": case, "not_run_because": reason} for case, reason in left_out.items()]
