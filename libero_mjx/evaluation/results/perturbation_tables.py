"""The tables of a run on LIBERO-Plus or LIBERO-PRO. A total is over episodes, as Plus's is."""

from collections.abc import Callable, Sequence

from libero_mjx._util.grouping import grouped
from libero_mjx.evaluation.results.records import Record
from libero_mjx.evaluation.results.tallies import Rows, Study, Tables, not_run_rows, tally
from libero_mjx.perturbations.plus_names import CATEGORIES
from libero_mjx.protocols import stock_suite

_HEADINGS = {name: short for short, name in CATEGORIES.items()}


def perturbation_tables(records: Sequence[Record]) -> Tables:
    def category(record: Record) -> str:
        return record.details.get("category", "unperturbed")

    def rank(name: str) -> tuple[int, str]:
        return [*_HEADINGS, name].index(name), name

    def rates(label: str, key: Callable[[Record], object], among: Sequence[Record]) -> Rows:
        groups = grouped(among, key)
        return [{label: x} | tally(groups[x]) for x in sorted(groups, key=lambda x: rank(str(x)))]

    def leaderboard(group: Sequence[Record]) -> dict[str, float | None]:
        """A rate over a part of the tasks would be taken for the benchmark's, so it is left out."""
        rows = [*rates("category", category, group), {"category": "total"} | tally(group)]
        names = (f"{_HEADINGS.get(row['category'], row['category'])}_rate" for row in rows)
        return {
            name: None if r["not_run"] else r["rate"] for name, r in zip(names, rows, strict=True)
        }

    graded = [record for record in records if record.details.get("difficulty") is not None]
    perturbed = [record for record in records if "category" in record.details]
    boards: Rows = []
    for fork, own in grouped(perturbed, lambda record: str(record.suite).partition(":")[0]).items():
        suites = grouped(own, lambda record: stock_suite(record.suite)) | {"all": own}
        boards += [{"fork": fork, "suite": x} | leaderboard(group) for x, group in suites.items()]
    return {
        "not_run": not_run_rows(records),
        "by_category": rates("category", category, records),
        "by_difficulty": rates("difficulty", lambda record: record.details["difficulty"], graded),
        "leaderboard": boards,
    }


PERTURBATIONS = Study(perturbation_tables, in_brief=("by_category", "by_difficulty", "leaderboard"))
