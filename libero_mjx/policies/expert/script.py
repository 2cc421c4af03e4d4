"""Turns a goal into skills, in an order that works."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import mujoco
import numpy as np

from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.bddl.spec import Formula, Predicate, TaskSpec, owner_of
from libero_mjx.goals.table import UP_HEIGHT
from libero_mjx.policies.expert.grasps import NO_GRASPS
from libero_mjx.policies.expert.hand import Grasps
from libero_mjx.policies.expert.places import (
    Target,
    ahead_of_robot,
    free_target,
    is_shut_in,
    target_of,
)
from libero_mjx.policies.expert.shapes import Shapes, Surroundings
from libero_mjx.policies.expert.skills import (
    OPPOSITES,
    JointMove,
    NoPlanError,
    Skill,
    carry_skill,
    joint_moves,
    joint_skill,
)
from libero_mjx.scene.arenas import arena_of
from libero_mjx.scene.layout import workspace_regions

_HIGHEST_LIFT = 0.7  # above the robot's base


class Script(NamedTuple):
    """A row for each problem. Many share their grasps, so those have a table of their own."""

    skills: Skill
    surroundings: Surroundings
    grasps: Grasps
    grasp_counts: Column


class _Wish(NamedTuple):
    fact: Predicate
    holds: bool

    @property
    def relation(self) -> str:
        return self.fact.relation.lower()

    def __str__(self) -> str:
        return str(self.fact) if self.holds else f"(Not {self.fact})"


def script_for(problems: Sequence[tuple[TaskSpec, mujoco.MjModel]]) -> tuple[Script, list[str]]:
    """With a sentence for each problem that there is no plan for."""
    rows, refusals = [], []
    sets = {b"": jax.tree.map(lambda x: np.ones((1, *x.shape[1:]), x.dtype), NO_GRASPS)}
    for spec, model in problems:
        shapes, skills = Shapes(spec, model), []
        try:
            skills = _skills(shapes, _wishes(shapes, spec.goal, True))
        except NoPlanError as error:
            refusals.append(f"The expert has no plan for {spec.name}: {error}.")
        for index, skill in enumerate(skills):
            sets.setdefault(key := b"".join(x.tobytes() for x in skill.grasps), skill.grasps)
            skills[index] = skill._replace(grasps=list(sets).index(key))
        robot_pos, ground = np.array(arena_of(spec).robot_pos), ahead_of_robot(shapes)[2]
        surroundings = Surroundings(shapes.obstacles(), robot_pos, ground)
        rows.append((stack_padded(skills or [Skill(grasps=0)]), surroundings))
    counts = np.array([len(grasps.cost) for grasps in sets.values()], np.int32)
    return Script(*stack_padded(rows), stack_padded(list(sets.values())), counts), refusals


def refusal_of_expert(spec: TaskSpec, model: mujoco.MjModel) -> str | None:
    """Why it has no plan for a task, as a sentence."""
    return next(iter(script_for([(spec, model)])[1]), None)


def _wishes(shapes: Shapes, formula: Formula, holds: bool) -> list[_Wish]:
    """What must be brought about. Of alternatives, it takes the first that it has a plan for."""
    if isinstance(formula, Predicate):
        return [_Wish(formula, holds)]
    inner = holds != (formula.operator == "not")
    if (formula.operator == "or") != holds:  # a Not holds if none of its operands does
        return [wish for part in formula.operands for wish in _wishes(shapes, part, inner)]
    refusal = NoPlanError(f"{formula} can never be {str(holds).lower()}")
    for part in formula.operands:
        try:
            _skills(shapes, wishes := _wishes(shapes, part, inner))
            return wishes
        except NoPlanError as error:
            refusal = error
    raise refusal


def _skills(shapes: Shapes, wishes: Sequence[_Wish]) -> list[Skill]:
    spec = shapes.spec
    given = {fact.key.lower() for fact in spec.initial_state}
    # A fixture stays where it is put.
    wishes = [
        wish
        for wish in wishes
        if wish.relation not in ("on", "in")
        or wish.fact.entity_name not in spec.fixture_names
        or wish.holds != (wish.fact.key.lower() in given)
    ]
    placings = [wish.fact for wish in wishes if wish.relation in ("on", "in") and wish.holds]
    if sum(wish.relation == "up" and wish.holds for wish in wishes) > 1:
        raise NoPlanError("it can hold up only one object")

    def height(fact: Predicate, left: int = len(placings)) -> int:
        """In a stack that the goal builds."""
        below = [x for x in placings if x.entity_name == owner_of(spec, fact.arguments[1])]
        return 1 + height(below[0], left - 1) if below and left else 0

    opened = {move.joint for wish in wishes for move in _openings(shapes, wish)}

    def order(wish: _Wish) -> tuple[int, int]:
        if wish.relation in OPPOSITES:
            moves = joint_moves(shapes, wish.relation, wish.fact.entity_name or "")
            if wish.relation != ("close" if wish.holds else "open"):
                return 1, 0
            # Shutting comes first, as an open drawer is in the way of the others.
            return (5 if opened & {move.joint for move in moves} else 0), 0
        if wish.relation == "up" and wish.holds:
            return 6, 0
        if wish.fact in placings:
            return 3, height(wish.fact)
        is_placed = any(fact.entity_name == wish.fact.entity_name for fact in placings)
        return (4 if is_placed else 2), 0

    skills = []
    for wish in sorted(wishes, key=order):
        try:
            own = list(_skills_for(shapes, wish, placings))
        except NoPlanError as error:
            raise NoPlanError(f"for {wish}, {error}") from None
        atom = spec.goal_state.index(wish.fact)
        skills += [skill._replace(atom=atom, wanted=wish.holds) for skill in own]
    return skills


def _skills_for(shapes: Shapes, wish: _Wish, placings: Sequence[Predicate]) -> Iterator[Skill]:
    fact, name = wish.fact, wish.fact.entity_name or ""
    if wish.relation in ("true", "false"):
        if wish.holds != (wish.relation == "true"):
            raise NoPlanError("nothing can be done")
    elif wish.relation in OPPOSITES:
        moves = joint_moves(shapes, wish.relation, name, wish.holds)
        # Open and TurnOn hold if any joint does, and the others if all do.
        if (wish.relation in ("open", "turnon")) == wish.holds:
            moves = moves[:1]
        for move in moves:
            yield joint_skill(shapes, move)._replace(is_preparation=len(moves) > 1)
    else:
        openings = list(_openings(shapes, wish))
        for skill in (joint_skill(shapes, move) for move in openings):
            ends = skill.joint_ends + np.array([-0.5, 0.5]) * skill.lead  # nearly open will do
            yield skill._replace(is_preparation=True, joint_ends=ends)
        if not wish.holds:
            yield carry_skill(shapes, name, free_target(shapes, fact.target_name))
        elif wish.relation == "up":
            if UP_HEIGHT - arena_of(shapes.spec).robot_pos[2] > _HIGHEST_LIFT:
                raise NoPlanError(f"the robot cannot lift it {UP_HEIGHT:g} m above the floor")
            yield carry_skill(shapes, name, Target())._replace(is_lift=True)
        else:
            sharing = [other for other in placings if other.target_name == fact.target_name]
            opened = {move.joint: move.goal for move in openings}
            target = target_of(shapes, fact, opened, sharing.index(fact), len(sharing))
            yield carry_skill(shapes, name, target)


def _openings(shapes: Shapes, wish: _Wish) -> Iterator[JointMove]:
    """Of what holds the object at the start, and of what it must go into."""
    spec = shapes.spec
    if wish.relation not in ("on", "in", "up"):
        return
    starts = [x for x in spec.initial_state if x.entity_name == wish.fact.entity_name]
    for fact in [*starts, *[wish.fact] * wish.holds]:
        region = fact.target_name or ""
        is_enclosure = region in spec.regions and region not in workspace_regions(spec)
        if fact.relation.lower() == "in" and is_enclosure:
            if moves := joint_moves(shapes, "open", region):
                yield moves[0]
            elif is_shut_in(shapes, region):  # behind a door
                yield from joint_moves(shapes, "open", owner_of(spec, region))[:1]
