"""Counts records."""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from libero_mjx.evaluation.records import Record
from libero_mjx.evaluation.statistics import ratio, wilson

Rows = list[dict[str, Any]]


def grouped(items: Iterable[Any], key: Callable[[Any], Hashable]) -> dict[Any, list[Any]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def tally(records: Sequence[Record], planned: int = 0) -> dict[str, Any]:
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
