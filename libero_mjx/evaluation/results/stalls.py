"""Which parts of its goal a task's failed episodes never reach, and which they lose again."""

from libero_mjx._util.grouping import grouped
from libero_mjx.evaluation.results.results import Results
from libero_mjx.evaluation.results.tallies import Rows


def stalls(results: Results) -> Rows:
    """A row for each atom that does not hold at the end of some failure. The worst come first."""
    failures = (record for record in results.records if record.success is False)
    rows = []
    groups = grouped(failures, lambda r: (r.checkpoint, r.arm, r.task, len(r.atoms)))
    for (checkpoint, arm, task, count), records in groups.items():
        texts = results.goals.get(task) or [f"atom {index + 1}" for index in range(count)]
        labels = {"checkpoint": checkpoint, "arm": arm, "task": task}
        for index, text in enumerate(texts[:count]):
            unmet = [record for record in records if not record.atoms[index]]
            lost = sum(record.atoms_reached[index] for record in unmet)
            counts = {"never_held": len(unmet) - lost, "held_and_lost": lost}
            row = {name: label for name, label in labels.items() if label}
            rows += [row | {"atom": text, "failures": len(records)} | counts] * bool(unmet)
    return sorted(rows, key=lambda row: -row["never_held"] - row["held_and_lost"])
