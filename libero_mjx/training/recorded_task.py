"""Finds the task that a file of demonstrations was recorded in. Its name alone does not say."""

import dataclasses
import os
import re
import warnings
import xml.etree.ElementTree as ET
from pathlib import Path
from types import MappingProxyType

from libero_mjx import catalog
from libero_mjx.bddl.parser import parse_task, read_task
from libero_mjx.bddl.printer import format_task
from libero_mjx.bddl.spec import TaskSpec, owner_of
from libero_mjx.errors import InvalidValueError
from libero_mjx.perturbations import pro
from libero_mjx.scene.arenas import arena_of
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.layout import layout_of
from libero_mjx.scene.objects import missing_categories


def named_task(source: Path, file_name: str, text: str) -> TaskSpec:
    """From the task's text if it was kept, else from the task file, else by a stock name."""
    file = Path(file_name or source.stem.removesuffix("_demo"))
    name, folder = file.name.removesuffix(".bddl"), file.parent.name
    # Some collection scripts store the open file's `repr` in place of its text.
    if text and not text.startswith("<_io."):
        spec = parse_task(text, name, source=str(source))
        # A fork's task has starts, a prompt and perturbations that its text does not give.
        if folder.startswith("plus:") or folder in (f"pro:{suite}" for suite in pro.FOLDERS):
            named = catalog.resolve_task(f"{folder}/{name}")
            return named if format_task(named) == format_task(spec) else spec
        return spec if folder == "custom" else catalog.as_stock(spec, any_language=True)
    if file.suffix == ".bddl" and os.path.isfile(file):  # noqa: PTH113  (`Path` can raise)
        return catalog.as_stock(read_task(file), any_language=True)
    if name not in catalog.get_task_names() or folder == "custom":
        raise InvalidValueError(f"{source} does not say which task it is of. Name the task.")
    if folder and folder not in catalog.get_suite_names():
        warnings.warn(
            f"{source} was recorded with {file}, which is neither in it nor on this machine. The "
            "stock task of that name takes its place. If it was edited, name the task.",
            stacklevel=1,
        )
    return catalog.get_task_spec(name)


def with_recorded_entities(spec: TaskSpec, model: ET.Element, source: Path) -> TaskSpec:
    """The task with the objects and fixtures of the recorded model, in its order.

    Some of LIBERO's task files were changed after their demonstrations were recorded.
    """
    bodies = {
        name.removesuffix(root_body("")): body
        for body in model.findall("worldbody/body")
        if (name := body.get("name", "")).endswith(root_body(""))
    }
    fixtures = layout_of(spec).fixture_names
    # A model of ours holds only the fixtures.
    if bodies.keys() <= set(fixtures) or list(bodies) == [*spec.object_names, *fixtures]:
        return spec
    recorded = _with_entities(_with_recorded_names(spec, list(bodies)), bodies)
    if layout_of(spec) == (None if missing_categories(recorded) else layout_of(recorded)):
        return spec
    difference = f"{source} was recorded with {', '.join(bodies)}, unlike the task {spec.name}"
    needed = {owner_of(spec, name) for atom in recorded.goal_state for name in atom.arguments}
    if unknown := missing_categories(recorded):
        raise InvalidValueError(f"{difference}. Register the category {unknown[0]!r}.")
    if lost := (needed & spec.entity_categories.keys()) - recorded.entity_categories.keys():
        raise InvalidValueError(f"{difference}, whose goal needs {min(lost)}. Name its own task.")
    warnings.warn(f"{difference}. Its `task` has the recorded objects.", stacklevel=1)
    return recorded


def _with_recorded_names(spec: TaskSpec, recorded: list[str]) -> TaskSpec:
    """One name within another, as `salad_dressing_1` in `new_salad_dressing_1`, is one object."""
    text, unmatched = format_task(spec), [n for n in recorded if n not in spec.entity_categories]
    for ours in spec.entity_categories:
        alike = [name for name in unmatched if name.endswith(ours) or ours.endswith(name)]
        if ours not in recorded and alike:
            unmatched.remove(alike[0])
            text = re.sub(rf"\b{re.escape(ours)}(?!\d)", alike[0].replace("\\", r"\\"), text)
    renamed = parse_task(text, spec.name, source=spec.problem_location.source)
    categories = {
        name: category if name in spec.entity_categories else _category_in(name)
        for name, category in renamed.entity_categories.items()
    }
    return dataclasses.replace(renamed, entity_categories=MappingProxyType(categories))


def _with_entities(spec: TaskSpec, bodies: dict[str, ET.Element]) -> TaskSpec:
    known, workspace = spec.entity_categories, arena_of(spec).workspace_category
    fixtures = {name: category for name, category in known.items() if category == workspace}
    objects: dict[str, str] = {}
    for name, body in bodies.items():
        is_fixture = name in spec.fixture_names if name in known else not _moves(body)
        (fixtures if is_fixture else objects)[name] = known.get(name) or _category_in(name)
    entities = fixtures | objects
    lost = known.keys() - entities.keys()
    return dataclasses.replace(
        spec,
        entity_categories=MappingProxyType(entities),
        fixture_names=frozenset(fixtures),
        objects_of_interest=tuple(name for name in spec.objects_of_interest if name not in lost),
        initial_state=tuple(
            fact
            for fact in spec.initial_state
            if lost.isdisjoint(owner_of(spec, name) for name in fact.arguments)
        ),
        category_locations=MappingProxyType(dict.fromkeys(entities, spec.problem_location)),
    )


def _moves(body: ET.Element) -> bool:
    return body.find("freejoint") is not None or body.find("joint[@type='free']") is not None


def _category_in(name: str) -> str:
    return re.sub(r"_\d+$", "", name)
