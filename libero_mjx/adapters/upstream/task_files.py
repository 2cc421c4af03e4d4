"""The task that a script means by a file, and what upstream's parser would make of it."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from libero_mjx import catalog
from libero_mjx._util.files import cache_dir
from libero_mjx.adapters.upstream.other_checkouts import served_fork
from libero_mjx.bddl.parser import read_task
from libero_mjx.bddl.perturbation import Perturbation
from libero_mjx.bddl.spec import Connective, Formula, TaskSpec
from libero_mjx.errors import InvalidValueError, MissingFileError
from libero_mjx.perturbations import plus_names
from libero_mjx.perturbations.plus import Plus
from libero_mjx.perturbations.pro import Pro
from libero_mjx.scene.categories import CATEGORIES, PRO_CATEGORIES
from libero_mjx.scene.objects import registered
from libero_mjx.scene.parts import load_parts


def spec_in(file: Path) -> TaskSpec:
    suite, name = file.parent.name, file.name.removesuffix(".bddl")
    stock_task = plus_names.stock_part(name)
    is_plus = suite in plus_names.SUITES and stock_task in catalog.get_suite_task_names(suite)
    # Plus's names end in a view, a robot start and a noise, which no file's name has.
    if is_plus and stock_task != name and (served_fork() == "plus" or not file.exists()):
        real = file.with_name(f"{stock_task}{plus_names.parse_name(name).edit}.bddl")
        return Plus().task(suite, name, real if real.is_file() else None)
    is_stock_suite = suite in catalog.get_suite_names()
    if served_fork() and is_stock_suite and not file.exists():
        return catalog.get_task_spec(f"{suite}/{name}")
    # Scripts look for PRO's files where `get_libero_path` points, which may not be at its copy.
    if not is_stock_suite and (not file.exists() or file.is_relative_to(cache_dir())):
        with contextlib.suppress(MissingFileError, InvalidValueError):
            file = Pro().path("bddl_files", f"{suite}/{file.name}")
    spec = read_task(file.expanduser(), applies_config=False)
    if problem := catalog.misleading_name(spec):
        warnings.warn(problem, stacklevel=1)
    if spec.perturbation.config:
        warnings.warn(
            f"Like LIBERO-PRO's own env, this one ignores the :perturbation_config of {file}. "
            "libero_mjx.make and libero-mjx eval apply it.",
            stacklevel=1,
        )
    return catalog.as_stock(dataclasses.replace(spec, perturbation=Perturbation()))


def parse_problem(file: str) -> dict[str, Any]:
    return parsed_problem(spec_in(Path(file)))


def parsed_problem(spec: TaskSpec) -> dict[str, Any]:
    """As upstream's, all in lower case. The parts of a goal's outer And are its list."""

    def by_category(names: Iterable[str]) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in names:
            groups.setdefault(spec.entity_categories[name], []).append(name)
        return groups

    is_and = isinstance(spec.goal, Connective) and spec.goal.operator == "and"
    return {
        "problem_name": spec.problem_name.lower(),
        "fixtures": by_category(x for x in spec.entity_categories if x in spec.fixture_names),
        "regions": {
            name: {
                "target": region.target,
                "ranges": list(map(list, region.ranges)),
                "extra": [],
                "yaw_rotation": list(region.yaw_range),
                "rgba": list(region.rgba),
            }
            for name, region in spec.regions.items()
        },
        "objects": by_category(spec.object_names),
        "scene_properties": {},
        "initial_state": list(map(_words, spec.initial_state)),
        "goal_state": _words(spec.goal)[1:] if is_and else [_words(spec.goal)],
        "language_instruction": spec.language_instruction.lower().split(),
        "obj_of_interest": list(spec.objects_of_interest),
    }


def regions_of(categories: Iterable[str]) -> dict[str, list[str]]:
    """The sites that a task can name, of each category that is known and has any."""
    known, regions = PRO_CATEGORIES | registered() | CATEGORIES, {}
    for name in (name for name in categories if name in known):
        (part,) = load_parts([known[name].file], visuals=False)
        sites = (site.get("name", "site") for site in part.root.iter("site"))
        if named := [site for site in sites if "site" not in site and site != "burner"]:
            regions[name] = named
    return regions


def _words(formula: Formula) -> list[Any]:
    if isinstance(formula, Connective):
        return [formula.operator, *map(_words, formula.operands)]
    return [formula.relation.lower(), *formula.arguments]
