"""BOSS's three rules for changing a scene. Each gives a task with the same goal, or None."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from libero_mjx.bddl.spec import Predicate, RegionSpec, TaskSpec
from libero_mjx.scene.arenas import arena_of
from libero_mjx.scene.layout import layout_of, workspace_regions
from libero_mjx.starts.placements import placing_facts


class Pool(NamedTuple):
    small: tuple[str, ...]
    large: tuple[str, ...]


_LARGE = ("white_yellow_mug", "red_coffee_mug", "porcelain_mug", "chefmate_8_frypan")
_BOSS_SMALL = ("onion", "egg", "chocolate_pudding", "lemon", "popcorn", "potato")
_STOCK_SMALL = (
    "chocolate_pudding", "popcorn", "butter", "cream_cheese", "cookies", "bbq_sauce",
    "alphabet_soup", "tomato_sauce",
)  # fmt: skip
_STOCK_LARGE = ("ketchup", "milk", "orange_juice", "salad_dressing", "macaroni_and_cheese")
POOLS = {
    "boss": Pool(_BOSS_SMALL, ("corn", *_LARGE)),
    "stock": Pool(_STOCK_SMALL, (*_LARGE, *_STOCK_LARGE)),
}
_CONTAINERS = ("plate", "akita_black_bowl", "chefmate_8_frypan")
_DRAWERS = ("top_region", "middle_region", "bottom_region")
# BOSS's spare rectangles on the table, by scene: xmin, ymin, xmax, ymax.
_SPARE = {
    "KITCHEN_SCENE1": ((-0.3, -0.025, -0.12, 0.3), (0.12, -0.025, 0.3, 0.3)),
    "KITCHEN_SCENE2": ((-0.3, 0.025, -0.25, 0.3), (0.2, 0.025, 0.3, 0.3)),
    "KITCHEN_SCENE3": ((-0.3, -0.275, -0.175, 0.3), (0.25, -0.275, 0.3, 0.3)),
    "KITCHEN_SCENE4": ((0.15, -0.5, 0.275, 0.055),),
    "KITCHEN_SCENE5": ((-0.3, -0.275, -0.2, -0.025), (0.15, -0.275, 0.3, -0.025)),
    "KITCHEN_SCENE6": ((-0.3, -0.3, -0.2, 0.05), (0.1, -0.3, 0.3, 0.05)),
    "KITCHEN_SCENE7": ((-0.3, -0.1, -0.15, 0.15), (0.15, -0.1, 0.3, 0.15)),
    "KITCHEN_SCENE8": (
        (0.08, -0.18, 0.13, -0.13),
        (0.025, 0.225, 0.075, 0.275),
        (-0.35, -0.18, -0.25, 0.2),
    ),
    "KITCHEN_SCENE9": ((-0.3, -0.2, -0.2, 0.2), (0.15, -0.2, 0.3, 0.2)),
    "KITCHEN_SCENE10": ((-0.3, -0.2, -0.2, 0.3), (0.15, -0.2, 0.3, 0.3)),
    "LIVING_ROOM_SCENE5": ((0.15, -0.3, 0.25, 0.3),),
    "LIVING_ROOM_SCENE6": ((0.15, -0.15, 0.25, -0.1), (0.15, 0.1, 0.25, 0.15)),
}
_SPARE_HALF_SIDE = 0.025
_GRID = np.mgrid[-0.2:0.21:0.1, -0.3:0.31:0.1].reshape(2, -1).T


class Changer:
    def __init__(self, pool: Pool, rng: np.random.Generator) -> None:
        self._pool, self._rng = pool, rng

    def __call__(self, spec: TaskSpec) -> TaskSpec | None:
        first = self._move, self._add_in_free_region, self._add_on_table, self._add_on_bystander
        rules: Any = self._pick([first, [self._open], [self._add_on_object_of_interest]])
        rule: Callable[[TaskSpec], TaskSpec | None] = self._pick(rules)
        return rule(spec)

    def _pick(self, choices: Sequence[Any]) -> Any:
        return choices[int(self._rng.integers(len(choices)))] if len(choices) else None

    def _move(self, spec: TaskSpec) -> TaskSpec | None:
        name = self._pick([name for name in spec.object_names if name not in _of_interest(spec)])
        region = self._pick(_free_regions(spec))
        if not name or not region or spec.regions[region].target == name:
            return None
        placed = [fact for fact in placing_facts(spec) if fact.entity_name == name]
        kept = tuple(fact for fact in spec.initial_state if fact not in placed)
        return _with_fact(dataclasses.replace(spec, initial_state=kept), "On", name, region)

    def _add_in_free_region(self, spec: TaskSpec) -> TaskSpec | None:
        return self._add(spec, self._pick(self._pool), self._pick(_free_regions(spec)))

    def _add_on_table(self, spec: TaskSpec) -> TaskSpec | None:
        rectangles = _spare_rectangles(spec)
        index, workspace = int(self._rng.integers(len(rectangles))), arena_of(spec).workspace_name
        name, ranges = f"spare_region_{index}", (rectangles[index],)
        region = RegionSpec(
            name, workspace, ranges, (0.0, 0.0), (0, 0, 1, 0), spec.problem_location
        )
        spec = dataclasses.replace(spec, regions={**spec.regions, f"{workspace}_{name}": region})
        return self._add(spec, self._pick(self._pool), f"{workspace}_{name}")

    def _add_on_bystander(self, spec: TaskSpec) -> TaskSpec | None:
        places = [name for name in _containers(spec) if name not in _of_interest(spec)]
        places += [name for name in _drawers(spec) if _state_of(spec, name) == "open"]
        return self._add(spec, self._pool.small, self._pick(places))

    def _add_on_object_of_interest(self, spec: TaskSpec) -> TaskSpec | None:
        places = [name for name in _containers(spec) if name in _of_interest(spec)]
        return self._add(spec, self._pool.small, self._pick(places))

    def _open(self, spec: TaskSpec) -> TaskSpec | None:
        by_category = {"microwave": "Open", "flat_stove": "Turnon"}
        facts = [("Open", drawer) for drawer in _drawers(spec)]
        facts += [
            (by_category[c], n) for n, c in spec.entity_categories.items() if c in by_category
        ]
        named = [atom.arguments[-1] for atom in spec.goal_state if atom.arguments]
        fact = self._pick([f for f in facts if not any(name.startswith(f[1]) for name in named)])
        if not fact or _state_of(spec, fact[1]) == fact[0].lower():
            return None
        kept = tuple(old for old in spec.initial_state if old.arguments != fact[1:])
        return _with_fact(dataclasses.replace(spec, initial_state=kept), *fact)

    def _add(self, spec: TaskSpec, categories: Sequence[str], place: str | None) -> TaskSpec | None:
        category = self._pick(categories)
        name, present = f"{category}_1", spec.entity_categories
        if not place or category in present.values() or name in present:
            return None
        spec = dataclasses.replace(spec, entity_categories={**present, name: category})
        return _with_fact(spec, "In" if place in _drawers(spec) else "On", name, place)


def _with_fact(spec: TaskSpec, relation: str, *arguments: str) -> TaskSpec:
    fact = Predicate(relation, arguments, (spec.problem_location,) * (1 + len(arguments)))
    return dataclasses.replace(spec, initial_state=(*spec.initial_state, fact))


def _of_interest(spec: TaskSpec) -> set[str]:
    return {*spec.objects_of_interest, *(n for atom in spec.goal_state for n in atom.arguments)}


def _containers(spec: TaskSpec) -> list[str]:
    return [name for name in spec.object_names if spec.entity_categories[name] in _CONTAINERS]


def _drawers(spec: TaskSpec) -> list[str]:
    return [
        name
        for name, region in spec.regions.items()
        if spec.entity_categories.get(region.target) in ("white_cabinet", "wooden_cabinet")
        and region.local_name in _DRAWERS
    ]


def _state_of(spec: TaskSpec, name: str) -> str | None:
    relations = [fact.relation.lower() for fact in spec.initial_state if fact.arguments == (name,)]
    return relations[-1] if relations else None


def _free_regions(spec: TaskSpec) -> list[str]:
    used = {
        fact.arguments[-1] for fact in (*spec.initial_state, *spec.goal_state) if fact.arguments
    }
    owners = layout_of(spec).entities
    return [
        name
        for name, region in spec.regions.items()
        if (name in workspace_regions(spec) or region.target in owners)
        and name not in used
        and not ("cabinet" in name and "region" in name)
    ]


def _spare_rectangles(spec: TaskSpec) -> Sequence[tuple[float, ...]]:
    """BOSS's for its scenes. In any other, the two spots furthest from the task's own regions."""
    scene = re.match(r"[A-Z_]*SCENE\d+", spec.name)
    if scene and scene[0] in _SPARE:
        return _SPARE[scene[0]]
    own = [r for r in workspace_regions(spec).values() if not r.local_name.startswith("spare_")]
    taken = [np.reshape(box, (2, 2)).mean(0) for region in own for box in region.ranges]
    spots: list[Any] = []
    for _ in range(2):
        gaps = np.linalg.norm(_GRID[:, None] - np.reshape(taken + spots, (-1, 2)), axis=2)
        spots.append(_GRID[gaps.min(1, initial=1).argmax()])
    corners = [np.r_[spot - _SPARE_HALF_SIDE, spot + _SPARE_HALF_SIDE] for spot in spots]
    return [tuple(box.round(3).tolist()) for box in corners]
