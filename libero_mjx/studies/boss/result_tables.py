"""BOSS's tables. They follow from the records alone, so merged shards have them too."""

import math
import statistics
from collections.abc import Sequence

from libero_mjx._util.grouping import grouped
from libero_mjx.evaluation.results.records import Record
from libero_mjx.evaluation.results.statistics import ratio
from libero_mjx.evaluation.results.tallies import Rows, Study, Tables, not_run_rows, tally

ORIGINAL, ALONE, CHAINED = "original", "alone", "chained"


def shift_tables(records: Sequence[Record]) -> Tables:
    variants: Rows = []
    originals = _rates(records, ORIGINAL)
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
    return {"variants": run, "not_run": not_run_rows(records), "shift": suites}


def chain_tables(records: Sequence[Record]) -> Tables:
    alone, rows = _rates(records, ALONE), []
    for case, group in grouped((r for r in records if r.arm == CHAINED), lambda r: r.case).items():
        rates = [alone.get(skill) for skill in group[0].details["skills"]]
        bound = None if None in rates else math.prod(rate or 0 for rate in rates)
        counts = tally(group)
        completed = [r.details["completed"] for r in group if r.success is not None]
        shares = [ratio(sum(n > k for n in completed), len(completed)) for k in range(len(rates))]
        rows.append(
            {"chain": case, "starts": group[0].details.get("starts")}
            | counts
            | {"completed_share": shares, "alone_rate": rates, "upper_bound": bound}
            | {"dubr": _drop(bound, counts["rate"])}
        )
    return {"chains": sorted(rows, key=lambda row: (len(row["chain"]), row["chain"]))}


def _rates(records: Sequence[Record], arm: str, kind: str = "rate") -> dict[str, float | None]:
    by_task = grouped((record for record in records if record.arm == arm), lambda r: r.task)
    return {task: tally(group)[kind] for task, group in by_task.items()}


def _drop(expected: float | None, actual: float | None) -> float | None:
    return None if expected is None or actual is None else ratio(expected - actual, expected)


SHIFTS = Study(shift_tables, in_brief=("shift",))
CHAINS = Study(chain_tables, in_brief=("chains",), details=("alone_rate",))
