"""Resolves the names in a goal against the scene, and lays the goal out as arrays."""

import enum
from typing import NamedTuple

import mujoco
import numpy as np

from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.bddl.spec import Formula, Predicate, TaskSpec
from libero_mjx.errors import suggest
from libero_mjx.goals.touch import Boxes, boxes_of
from libero_mjx.scene.categories import of_joint
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.frames import WORLD, Frame, Frames, scalar_joints
from libero_mjx.scene.layout import layout_of, region_box, workspace_regions
from libero_mjx.scene.parts import is_users

MAX_ATOMS = 64
UP_HEIGHT = 1.0  # metres above the floor

# Each predicate's number of arguments; None takes any.
PREDICATES = {
    "On": 2,
    "In": 2,
    "Open": 1,
    "Close": 1,
    "TurnOn": 1,
    "TurnOff": 1,
    "Up": 1,
    "True": None,
    "False": None,
}


class Test(enum.IntEnum):
    ALWAYS = 0  # also what padding is
    NEVER = enum.auto()
    ON_OBJECT = enum.auto()
    ON_REGION = enum.auto()
    IN_REGION = enum.auto()
    UP = enum.auto()
    ANY_JOINT = enum.auto()
    EVERY_JOINT = enum.auto()


class Atom(NamedTuple):
    subject_boxes: Boxes
    target_boxes: Boxes
    test: Column = Test.ALWAYS
    subject: Frame = WORLD
    target: Frame = WORLD
    half_size: Column = np.zeros(3)  # of a target region
    needs_touch: Column = False
    joint_addresses: Column = np.zeros(1, int)
    joint_present: Column = np.zeros(1, bool)
    joint_intervals: Column = np.zeros((1, 2))


class Gate(NamedTuple):
    """And, Or and Not alike: true if a weighted sum of atoms and earlier gates is high enough."""

    atom_weights: Column
    gate_weights: Column
    level: Column


class GoalTable(NamedTuple):
    atoms: Atom
    gates: Gate
    root: Column  # the gate that is the whole goal


class _Place(NamedTuple):
    """What a name in a predicate stands for."""

    frame: Frame
    entity: str | None  # the object itself, or the one that a region belongs to
    half_size: np.ndarray | None  # regions have one
    joints: np.ndarray


def goal_table(spec: TaskSpec, model: mujoco.MjModel) -> GoalTable:
    predicates = spec.goal_state
    if len(predicates) > MAX_ATOMS:
        location = predicates[MAX_ATOMS].locations[0]
        raise location.error(f"A goal holds at most {MAX_ATOMS} predicates.")
    resolver = _Resolver(spec, model)
    gates = _gates(spec.goal)
    return GoalTable(
        stack_padded([resolver.atom(predicate) for predicate in predicates]),
        stack_padded(gates),
        len(gates) - 1,
    )


def _gates(goal: Formula) -> list[Gate]:
    gates: list[Gate] = []
    atom_count = 0

    def add(operator: str, operands: tuple[Formula, ...]) -> int:
        nonlocal atom_count
        atoms, inner = [], []
        for operand in operands:
            if isinstance(operand, Predicate):
                atoms.append(atom_count)
                atom_count += 1
            else:
                inner.append(add(operand.operator, operand.operands))
        weight, level = {"and": (1, len(operands)), "or": (1, 1), "not": (-1, 0)}[operator]
        gates.append(
            Gate(
                weight * np.isin(np.arange(atom_count), atoms),
                weight * np.isin(np.arange(len(gates) + 1), inner),
                level,
            )
        )
        return len(gates) - 1

    if isinstance(goal, Predicate):
        add("and", (goal,))
    else:
        add(goal.operator, goal.operands)
    return gates


class _Resolver:
    def __init__(self, spec: TaskSpec, model: mujoco.MjModel) -> None:
        self.model = model
        self.frames = frames = Frames(model)
        layout = layout_of(spec)
        self.categories = layout.entities
        self.spec = spec

        self.places: dict[str, _Place] = {}
        owners = {model.body(root_body(name)).id: name for name in self.categories}
        for body, name in owners.items():
            joints = scalar_joints(model, body, whole_tree=True)
            self.places[name] = _Place(frames.on_body(body), name, None, joints)
        for site in map(model.site, range(model.nsite)):
            owner = owners.get(model.body_rootid[site.bodyid[0]])
            if owner and site.name in spec.regions:
                joints = scalar_joints(model, site.bodyid[0], whole_tree=False)
                self.places[site.name] = _Place(frames.site(site.name), owner, site.size, joints)
        for name, region in workspace_regions(spec).items():
            centre, half_size = region_box(layout.arena, region)
            frame = frames.on_body(model.body(layout.arena.workspace_body).id, centre)
            self.places[name] = _Place(frame, None, half_size, np.zeros(0, int))

    def atom(self, predicate: Predicate) -> Atom:
        relation = check_predicate(predicate)
        atom = Atom(self.boxes(None), self.boxes(None))
        if relation in ("true", "false"):
            return atom._replace(test=Test.ALWAYS if relation == "true" else Test.NEVER)
        subject = self.place(predicate, 0)
        if relation == "up":
            return atom._replace(test=Test.UP, subject=subject.frame)
        if relation in ("on", "in"):
            return self.placement(atom, predicate, subject, self.place(predicate, 1))
        return self.joint_state(atom, predicate, subject)

    def placement(self, atom: Atom, predicate: Predicate, subject: _Place, target: _Place) -> Atom:
        if subject.half_size is not None:
            raise predicate.locations[1].error(
                f"{predicate.relation} takes an object first, but this is a region."
            )
        atom = atom._replace(subject=subject.frame, target=target.frame)
        if target.half_size is not None:
            atom = atom._replace(half_size=target.half_size)
        if predicate.relation.lower() == "in":
            if target.half_size is None:
                regions = (
                    name for name, place in self.places.items() if place.half_size is not None
                )
                raise predicate.locations[2].error(
                    f"In takes a region second, and {target.entity!r} is an object. "
                    + suggest(f"{target.entity}_contain_region", regions)
                )
            return atom._replace(test=Test.IN_REGION)
        return atom._replace(
            test=Test.ON_OBJECT if target.half_size is None else Test.ON_REGION,
            needs_touch=target.entity is not None,
            subject_boxes=self.boxes(
                subject.entity if target.entity not in (None, subject.entity) else None
            ),
            target_boxes=self.boxes(target.entity),
        )

    def joint_state(self, atom: Atom, predicate: Predicate, subject: _Place) -> Atom:
        relation = predicate.relation.lower()
        entity = subject.entity or ""
        states = self.categories[entity].joint_states if entity else {}
        joints = map(self.model.joint, subject.joints)
        intervals = {j.qposadr[0]: of_joint(states, relation, entity, j.name) for j in joints}
        intervals = {address: ends for address, ends in intervals.items() if ends}
        if not intervals and relation not in states:
            is_own = entity and is_users(self.categories[entity].file)
            raise predicate.locations[1].error(
                f"{predicate.relation} does not apply to {predicate.entity_name!r}."
                + " It needs a joint with limits, or a range given to register_objects."
                * bool(is_own)
            )
        return atom._replace(
            test=Test.ANY_JOINT if relation in ("open", "turnon") else Test.EVERY_JOINT,
            joint_addresses=np.array([*intervals, 0]),
            joint_present=np.arange(len(intervals) + 1) < len(intervals),
            joint_intervals=np.array([*intervals.values(), (0.0, 0.0)]),
        )

    def place(self, predicate: Predicate, argument: int) -> _Place:
        name = predicate.arguments[argument]
        if name in self.places:
            return self.places[name]
        if name in self.spec.regions:
            region = self.spec.regions[name]
            prefix = f"{region.target}_"
            sites = (self.model.site(site).name for site in range(self.model.nsite))
            local = [site.removeprefix(prefix) for site in sites if site.startswith(prefix)]
            problem = f"{region.target!r} has no region {region.local_name!r} in this scene. "
            problem += suggest(
                region.local_name, [site for site in local if site != "default_site"]
            )
        elif name in self.spec.entity_categories:
            problem = f"{name!r} is the workspace. Name one of its regions instead."
        else:
            problem = f"Unknown object or region {name!r}. {suggest(name, self.places)}"
        raise predicate.locations[1 + argument].error(problem)

    def boxes(self, entity: str | None) -> Boxes:
        body = self.model.body(root_body(entity)).id if entity else None
        return boxes_of(self.model, self.frames, body)


def check_predicate(predicate: Predicate) -> str:
    """The predicate's name in lower case, if it is known and has the right number of arguments."""
    relation = predicate.relation.lower()
    arities = {name.lower(): arity for name, arity in PREDICATES.items()}
    if relation not in arities:
        raise predicate.locations[0].error(
            f"Unknown predicate {predicate.relation!r}. {suggest(relation, PREDICATES)}"
        )
    if arities[relation] not in (None, len(predicate.arguments)):
        raise predicate.locations[0].error(
            f"{predicate.relation} takes {arities[relation]} argument(s), "
            f"but has {len(predicate.arguments)}."
        )
    return relation
