"""The tables of each study. They follow from the records alone, so merged shards have them too."""

import collections
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from libero_mjx.evaluation.records import Record
from libero_mjx.evaluation.statistics import paired, ratio
from libero_mjx.evaluation.tallies import Rows, grouped, tally

Tables = dict[str, Rows]
ORIGINAL, ALONE, CHAINED, BASE = "original", "alone", "chained", "base"
_EVENT_GROUPINGS = ("category", "source", "suite", "draw", "event")


def _rates(records: Sequence[Record], arm: str, kind: str = "rate") -> dict[str, float | None]:
    by_task = grouped((record for record in records if record.arm == arm), lambda r: r.task)
    return {task: tally(group)[kind] for task, group in by_task.items()}


def _drop(expected: float | None, actual: float | None) -> float | None:
    return None if expected is None or actual is None else ratio(expected - actual, expected)


def _not_run(records: Sequence[Record]) -> Rows:
    left_out = {r.case: r.error for r in records if r.status == "not_run"}
    return [{"case": case, "not_run_because": reason} for case, reason in left_out.items()]


def _boss(records: Sequence[Record]) -> Tables:
    originals, variants = _rates(records, ORIGINAL), []
    originals_of_all = _rates(records, ORIGINAL, "rate_of_all")
    for case, group in grouped((r for r in records if r.arm != ORIGINAL), lambda r: r.case).items():
        before, after = originals.get(group[0].task), tally(group)["rate"]
        rates = {"original_rate": before, "variant_rate": after, "rpd": _drop(before, after)}
        rates["original_rate_of_all"] = originals_of_all.get(group[0].task)
        rates["variant_rate_of_all"] = tally(group)["rate_of_all"]
        starts = group[0].details.get("starts")
        variants.append({"suite": group[0].arm, "variant": case, "starts": starts} | rates)
    suites = []
    for suite, rows in sorted(grouped(variants, lambda row: row["suite"]).items()):
        drops = [row["rpd"] for row in rows if row["rpd"] is not None]
        positive = [drop for drop in drops if drop > 0]
        suites.append(
            {
                "suite": suite,
                "variants": len(rows),
                "with_an_rpd": len(drops),
                "affected_share": ratio(len(positive), len(drops)),
                "mean_positive_rpd": statistics.fmean(positive) if positive else None,
                "not_run": sum(row["starts"] is None for row in rows),
            }
        )
    run = [row for row in variants if row["starts"]]
    return {"variants": run, "not_run": _not_run(records), "shift": suites}


def _chains(records: Sequence[Record]) -> Tables:
    alone, rows = _rates(records, ALONE), []
    for case, group in grouped((r for r in records if r.arm == CHAINED), lambda r: r.case).items():
        rates: list[Any] = [alone.get(skill) for skill in group[0].details["skills"]]
        bound, counts = None if None in rates else math.prod(rates), tally(group)
        completed = [r.details["completed"] for r in group if r.success is not None]
        shares = [ratio(sum(n > k for n in completed), len(completed)) for k in range(len(rates))]
        rows.append(
            {"chain": case, "starts": group[0].details.get("starts")}
            | counts
            | {"completed_share": shares, "alone_rate": rates, "upper_bound": bound}
            | {"dubr": _drop(bound, counts["rate"])}
        )
    return {"chains": sorted(rows, key=lambda row: (len(row["chain"]), row["chain"]))}


def _events(records: Sequence[Record]) -> Tables:
    bases = {record.key: record for record in records if record.arm == BASE}
    changed = [record for record in records if record.arm != BASE and record.key in bases]

    def summary(group: Sequence[Record]) -> dict[str, Any]:
        """A pair counts if both its episodes were scored, whether or not the event came."""
        scored = [r for r in group if None not in (r.success, bases[r.key].success)]
        outcomes = [(bool(bases[r.key].success), bool(r.success)) for r in scored]
        row = paired(outcomes, [r.details["source"] for r in scored])
        row = {k.replace("first", BASE).replace("second", "changed"): v for k, v in row.items()}
        fired = [r for r in scored if r.details["event_step"] is not None]
        exposures = [r.details["open_loop_exposure_steps"] for r in fired]
        exposures = [steps for steps in exposures if steps is not None]
        statuses = collections.Counter(r.status for r in group)
        return row | {
            "base_rate_of_all": tally([bases[r.key] for r in group])["rate_of_all"],
            "changed_rate_of_all": tally(group)["rate_of_all"],
            "trigger_coverage": ratio(len(fired), len(scored)),
            "query_coverage": ratio(len(exposures), len(scored)),
            "mean_exposure": ratio(sum(exposures), len(exposures)),
            "not_run": statuses["not_run"],
            "errors": len(group) - len(scored) - statuses["not_run"],
        }

    def by(field: str) -> Rows:
        groups = grouped(changed, lambda r: (r.arm, (vars(r) | r.details)[field]))
        in_order = sorted(groups.items(), key=lambda item: str(item[0]))
        return [{"arm": arm, field: value} | summary(group) for (arm, value), group in in_order]

    by_arm = sorted(grouped(changed, lambda r: r.arm).items())
    return (
        {"not_run": _not_run(records)}
        | {f"by_{field}": by(field) for field in _EVENT_GROUPINGS}
        | {"all_events": [{"arm": arm} | summary(group) for arm, group in by_arm]}
    )


STUDIES: dict[Any, Callable[[Sequence[Record]], Tables]] = {
    "boss": _boss,
    "chains": _chains,
    "events": _events,
}
