"""Builds a `TaskSpec` from the parse tree. Nothing in a file is evaluated as code."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

import lark

from libero_mjx.bddl.configuration import Section, read_configuration, settings_in
from libero_mjx.bddl.perturbation import Perturbation
from libero_mjx.bddl.spec import Connective, Formula, Location, Predicate, RegionSpec, TaskSpec
from libero_mjx.bddl.syntax import parse_tree
from libero_mjx.errors import BddlError, MissingFileError

# Each is many times what any known file has.
MAX_BYTES = 1 << 20
MAX_ENTITIES = 100
MAX_ITEMS = 10_000  # regions, rectangles in a region, and facts in :init
MAX_MAGNITUDE = 1000  # of a number

_FACTOR = re.compile(r"([*/])([+-]?)(?:(?:np\.)?(pi)|((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?))", re.I)


def read_task(path: Path, suite_name: str | None = None, applies_config: bool = True) -> TaskSpec:
    """Without `applies_config`, only the text of a `:perturbation_config` is kept."""
    return _Reader(task_text(path), str(path), applies_config).task(path.stem, suite_name)


def task_text(path: Path) -> str:
    if not path.is_file():
        raise MissingFileError(f"There is no task file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise _too_large(str(path))
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BddlError(f"{path}:{line}:1: The file is not UTF-8 text. Save it as UTF-8.") from None


def parse_task(
    text: str, name: str = "task", suite_name: str | None = None, source: str = "<text>"
) -> TaskSpec:
    if len(text) > MAX_BYTES:
        raise _too_large(source)
    return _Reader(text, source).task(name, suite_name)


def _too_large(source: str) -> BddlError:
    return Location(source, 1, 1).error(
        f"The file is larger than the limit of {MAX_BYTES >> 20} MB."
    )


class _Reader:
    def __init__(self, text: str, source: str, applies_config: bool = True) -> None:
        self.applies_config = applies_config
        self.text = text
        self.source = source
        self.tree = parse_tree(text, source)
        self.sections: dict[str, list[Any]] = defaultdict(list)
        for section in cast(list[lark.Tree], self.tree.children):
            self.sections[section.data].append(section)

    def task(self, name: str, suite_name: str | None) -> TaskSpec:
        problem = self.only("problem", "(problem ...)").children[0]
        category_locations: dict[str, Location] = {}
        fixtures = self.entities("fixtures", category_locations)
        objects = self.entities("objects", category_locations)
        regions = map(self.region, self.limited(self.items("regions"), "regions"))
        facts = self.limited(self.items("init"), "facts in (:init ...)")
        return TaskSpec(
            name=name,
            suite_name=suite_name,
            problem_name=str(problem),
            language_instruction=self.language(),
            entity_categories=MappingProxyType(fixtures | objects),
            fixture_names=frozenset(fixtures),
            regions=MappingProxyType({f"{r.target}_{r.local_name}": r for r in regions}),
            objects_of_interest=tuple(token.lower() for token in self.items("interest")),
            initial_state=tuple(fact for node in facts for fact in self.facts(node)),
            goal=self.goal(),
            problem_location=self.at(problem),
            category_locations=MappingProxyType(category_locations),
            perturbation=self.perturbation(objects, fixtures),
        )

    def at(self, node: Any) -> Location:
        position = node.meta if isinstance(node, lark.Tree) else node
        return Location(self.source, position.line, position.column)

    def only(self, kind: str, spoken: str) -> Any:
        sections = self.sections[kind]
        if not sections:
            raise self.at(self.tree).error(f"The task has no {spoken} section.")
        if len(sections) > 1:
            raise self.at(sections[1]).error(f"The task has a second {spoken} section.")
        return sections[0]

    def items(self, kind: str) -> list[Any]:
        return [child for section in self.sections[kind] for child in section.children]

    def limited(self, nodes: list[Any], what: str) -> list[Any]:
        if len(nodes) > MAX_ITEMS:
            raise self.at(nodes[MAX_ITEMS]).error(f"There can be at most {MAX_ITEMS} {what}.")
        return nodes

    def language(self) -> str:
        inside = self.text_of(self.only("language", "(:language ...)"))[1:-1]
        return inside.strip()[len(":language") :].strip()

    def text_of(self, node: Any) -> str:
        """On one line, and without comments."""
        text = self.text[node.meta.start_pos : node.meta.end_pos]
        return " ".join(re.sub(r";[^\n]*", "", text).split())

    def perturbation(self, objects: Collection[str], fixtures: Collection[str]) -> Perturbation:
        if not self.sections["config"]:
            return Perturbation()
        config = self.only("config", "(:perturbation_config ...)")
        sections = [
            Section(x, self.at, self.number, objects, fixtures) for x in settings_in(config)
        ]
        return read_configuration(sections if self.applies_config else [], self.text_of(config))

    def entities(self, kind: str, category_locations: dict[str, Location]) -> dict[str, str]:
        # Grouped by category, as upstream orders their joints.
        by_category: dict[str, list[str]] = defaultdict(list)
        for declaration in self.items(kind):
            *instances, category = declaration.children
            for instance in instances:
                name = instance.lower()
                if name in by_category[category.lower()]:
                    continue
                if name in category_locations:
                    raise self.at(instance).error(
                        f"{name!r} is already declared on line {category_locations[name].line}."
                    )
                if len(category_locations) == MAX_ENTITIES:
                    raise self.at(instance).error(
                        f"There can be at most {MAX_ENTITIES} objects and fixtures."
                    )
                category_locations[name] = self.at(category)
                by_category[category.lower()].append(name)
        return {name: category for category, names in by_category.items() for name in names}

    def region(self, node: Any) -> RegionSpec:
        name, *attributes = node.children
        given = {attribute.data: attribute.children for attribute in attributes}
        if "target" not in given:
            raise self.at(name).error(f"The region {name.lower()!r} has no (:target ...).")
        rectangles = self.limited(given.get("ranges", []), "rectangles in a region")
        return RegionSpec(
            local_name=name.lower(),
            target=given["target"][0].lower(),
            ranges=tuple(self.numbers(row, "xmin ymin xmax ymax") for row in rectangles),
            yaw_range=self.numbers(given["yaw"][-1], "min max") if given.get("yaw") else (0.0, 0.0),
            rgba=self.numbers(given["rgba"][0], "r g b a") if "rgba" in given else (0, 0, 1, 0),
            location=self.at(name),
        )

    def numbers(self, node: Any, meaning: str) -> tuple[float, ...]:
        count = len(meaning.split())
        if len(node.children) != count:
            raise self.at(node).error(
                f"Expected {count} numbers ({meaning}), found {len(node.children)}."
            )
        return tuple(map(self.number, node.children))

    def number(self, token: lark.Token) -> float:
        """A decimal, or a product such as `-3*pi/4`, which upstream accepts in a yaw."""
        product = f"*{token}"
        value = math.nan if _FACTOR.sub("", product) else 1.0
        for operator, sign, pi, digits in _FACTOR.findall(product):
            factor = (math.pi if pi else float(digits)) * (-1 if sign == "-" else 1)
            value = value * factor if operator == "*" else value / (factor or math.nan)
        if not math.isfinite(value):
            raise self.at(token).error(
                f"Expected a number such as 0.25, 1e-3 or pi/2, found {token[:40]!r}."
            )
        if abs(value) > MAX_MAGNITUDE:
            raise self.at(token).error(
                f"A number can be at most {MAX_MAGNITUDE} in size (metres or radians), not {value}."
            )
        return value

    def goal(self) -> Formula:
        first, *others = self.only("goal", "(:goal ...)").children
        if others:
            warnings.warn(
                f"{self.at(others[0])}: Only the first goal expression counts, as upstream. "
                "Put them all inside (And ...) to require each.",
                stacklevel=2,
            )
        return self.formula(first)

    def facts(self, node: Any) -> list[Predicate]:
        """Upstream skips anything in `:init` that is not a plain fact."""
        formula = self.formula(node)
        return [formula] if isinstance(formula, Predicate) else []

    def formula(self, node: Any) -> Formula:
        head, *rest = node.children
        operator = head.lower()
        if operator not in ("and", "or", "not"):
            if any(isinstance(child, lark.Tree) for child in rest):
                raise self.at(head).error(
                    f"Unknown connective {str(head)!r}: only And, Or and Not can hold predicates."
                )
            return Predicate(
                str(head),
                tuple(token.lower() for token in rest),
                tuple(map(self.at, node.children)),
            )
        for child in rest:
            if isinstance(child, lark.Token):
                raise self.at(child).error(
                    f"{head} holds predicates in brackets, not {child[:40]!r}."
                )
        if not rest or (operator == "not" and len(rest) > 1):
            needs = "exactly one" if operator == "not" else "at least one"
            raise self.at(head).error(f"{head} needs {needs} predicate, but has {len(rest)}.")
        return Connective(operator, tuple(map(self.formula, rest)))
