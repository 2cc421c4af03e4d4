"""Slips in a task file that upstream passes over in silence, and that so cannot be errors."""

from collections.abc import Iterator

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import BddlError, suggest
from libero_mjx.goals.table import check_predicate
from libero_mjx.scene.layout import layout_of


def ignored_facts(spec: TaskSpec) -> Iterator[str]:
    """A located message for each `:init` fact that has no effect, and each unplaced entity."""
    names = [*spec.entity_categories, *spec.regions]
    placed = set()
    for fact in spec.initial_state:
        try:
            relation = check_predicate(fact)
        except BddlError as error:
            yield f"{error} The fact is ignored."
            continue
        for name, location in zip(fact.arguments, fact.locations[1:], strict=True):
            if name not in names:
                problem = f"Unknown object or region {name!r}. {suggest(name, names)}"
                yield f"{location}: {problem} The fact is ignored."
                break
        else:
            if relation in ("on", "in"):
                placed.add(fact.entity_name)
    for name in layout_of(spec).entities:
        if name not in placed:
            yield f"{spec.category_locations[name]}: Nothing in (:init ...) places {name!r}."
