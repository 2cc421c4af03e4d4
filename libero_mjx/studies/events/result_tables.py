"""The tables of an event study. They follow from the records alone."""

import collections
from collections.abc import Sequence

from libero_mjx._util.grouping import grouped
from libero_mjx.evaluation.results.records import Record
from libero_mjx.evaluation.results.statistics import paired, ratio
from libero_mjx.evaluation.results.tallies import Row, Rows, Study, Tables, not_run_rows, tally

BASE = "base"
_GROUPINGS = ("category", "source", "suite", "draw", "event")


def event_tables(records: Sequence[Record]) -> Tables:
    bases = {record.key: record for record in records if record.arm == BASE}
    changed = [record for record in records if record.arm != BASE and record.key in bases]

    def summary(group: Sequence[Record]) -> Row:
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
        {"not_run": not_run_rows(records)}
        | {f"by_{field}": by(field) for field in _GROUPINGS}
        | {"all_events": [{"arm": arm} | summary(group) for arm, group in by_arm]}
    )


_DETAILS = (
    "preserved", "persistent_failures", "base_interval", "changed_interval",
    "stratified_gap_interval", "query_coverage", "mean_exposure",
)  # fmt: skip
EVENTS = Study(event_tables, in_brief=("by_event", "all_events"), details=_DETAILS)
