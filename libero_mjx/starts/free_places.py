"""LIBERO-PRO's search for a free place to move an object or a fixture to."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.tables import Column, stack_padded
from libero_mjx.bddl.perturbation import Occluder, Shift
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.goals.touch import Boxes, boxes_around, boxes_of, touching
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.frames import WORLD, Frame, Frames, locate
from libero_mjx.scene.layout import extent_of, layout_of
from libero_mjx.scene.rotations import length

_MOST_CANDIDATES = 32
_BOUND = 0.6  # of x and y
_SAME_LEVEL = 0.04
_GAP = 0.01
_USUAL_RADIUS = 0.04
_DEEPEST_CONTACT = 0.001
_LEAST_SHIFT = 0.06
_LAST_RESORTS = ((-0.08, 0.08), (-0.10, 0.06), (-0.06, 0.10), (0.0, 0.10), (-0.10, 0.0))


class Neighbour(NamedTuple):
    """An object that the mover's centre stays away from, in the plane."""

    frame: Frame = WORLD
    clearance: Column = 0.0
    at_any_level: Column = False


class Move(NamedTuple):
    present: Column
    is_fixture: Column
    address: Column  # into qpos, or into the flattened fixture poses
    mover: Frame
    reference: Frame
    offsets: Column  # to try in turn
    offset_count: Column
    is_from_reference: Column  # or else from the mover
    crowding: Column  # it is made only if the mover is nearer than this to the reference
    lift: Column
    quat: Column  # zeros keep the mover's own
    neighbours: Neighbour
    boxes: Boxes
    box_moves: Column  # whether each hangs on a joint
    is_obstacle: Column  # for each of the scene's `Obstacles`


class Obstacles(NamedTuple):
    """The geoms of one scene whose contacts count."""

    boxes: Boxes
    box_moves: Column


class Moves:
    """Makes the `Move`s of one task."""

    def __init__(self, spec: TaskSpec, model: mujoco.MjModel) -> None:
        self._spec, self._model, self.frames = spec, model, Frames(model)
        self._categories, self._counted = layout_of(spec).entities, _counted_geoms(model)

    def obstacles(self) -> Obstacles:
        geoms = self._counted
        return Obstacles(boxes_around(self._model, self.frames, geoms), self._hang_on_joints(geoms))

    def none(self) -> Move:
        nothing = boxes_of(self._model, self.frames, None)
        return Move(
            present=False,
            is_fixture=False,
            address=0,
            mover=WORLD,
            reference=WORLD,
            offsets=np.zeros((1, 2)),
            offset_count=0,
            is_from_reference=False,
            crowding=np.inf,
            lift=0.0,
            quat=np.zeros(4),
            neighbours=stack_padded([Neighbour()]),
            boxes=nothing,
            box_moves=np.zeros(1, bool),
            is_obstacle=np.zeros(1, bool),
        )

    def shift(self, shift: Shift) -> Move:
        move = self._of(shift.entity, _shifts(shift), [])
        if shift.yaw is None:
            return move
        return move._replace(
            quat=np.array([math.cos(shift.yaw / 2), 0, 0, math.sin(shift.yaw / 2)])
        )

    def occlusion(self, occluder: Occluder) -> Iterator[Move]:
        reference, own = self._frame(occluder.reference), self._radius(occluder.entity)
        if occluder.neighbour:
            yield self.shift(occluder.neighbour)._replace(
                reference=reference, crowding=occluder.crowding
            )
        avoided = [
            Neighbour(self._frame(name), own + self._radius(name) + occluder.clearance, True)
            for name in occluder.avoided
            if name != occluder.entity
        ]
        offsets = _in_front(occluder)
        offsets = offsets[np.hypot(*offsets.T) >= occluder.least_offset]
        yield self._of(occluder.entity, offsets, avoided)._replace(
            reference=reference,
            is_from_reference=True,
            lift=occluder.lift,
            quat=np.array(occluder.quat or np.zeros(4)),
        )

    def _of(self, entity: str, offsets: np.ndarray, avoided: list[Neighbour]) -> Move:
        model, body = self._model, self._model.body(root_body(entity))
        is_fixture = entity in self._spec.fixture_names
        is_own = model.body_rootid[model.geom_bodyid[self._counted]] == body.id
        boxes = boxes_around(model, self.frames, self._counted[is_own])
        others = [
            Neighbour(self._frame(name), self._radius(entity) + self._radius(name) + _GAP)
            for name in self._spec.object_names
            if name != entity
        ]
        return self.none()._replace(
            present=True,
            is_fixture=is_fixture,
            address=7 * body.mocapid[0] if is_fixture else model.jnt_qposadr[body.jntadr[0]],
            mover=self._frame(entity),
            offsets=offsets,
            offset_count=len(offsets),
            neighbours=stack_padded([Neighbour(), *others, *avoided]),
            boxes=boxes._replace(margins=np.full_like(boxes.margins, -_DEEPEST_CONTACT)),
            box_moves=self._hang_on_joints(self._counted[is_own]),
            is_obstacle=~is_own,
        )

    def _frame(self, entity: str) -> Frame:
        return self.frames.body(root_body(entity))

    def _radius(self, entity: str) -> float:
        is_object = entity in self._spec.object_names
        radius = extent_of(self._categories[entity]).radius if is_object else 0
        return radius if radius > 0 else _USUAL_RADIUS

    def _hang_on_joints(self, geoms: np.ndarray) -> np.ndarray:
        model = self._model
        return model.body_dofnum[model.body_weldid[model.geom_bodyid[geoms]]] > 0


def make_move(
    move: Move, obstacles: Obstacles, qpos: jax.Array, fixture_poses: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The qpos and the fixture poses after it, and whether it found no free place."""
    own, reference, others = (
        locate(frame, qpos, fixture_poses)
        for frame in (move.mover, move.reference, move.neighbours.frame)
    )
    is_due = move.present & (length((own.pos - reference.pos)[:2]) < move.crowding)
    spots = jnp.where(move.is_from_reference, reference.pos, own.pos)[:2] + move.offsets
    height = own.pos[2] + move.lift
    in_the_way = move.neighbours.at_any_level | (abs(others.pos[:, 2] - height) <= _SAME_LEVEL)
    is_near = length(spots[:, None] - others.pos[:, :2]) < move.neighbours.clearance
    is_roomy = ~(is_near & in_the_way).any(axis=1) & (abs(spots) <= _BOUND).all(axis=1)
    is_roomy &= np.arange(len(spots)) < move.offset_count
    # MuJoCo finds no contacts between two things that are both fixed.
    pairs = (move.box_moves[:, None] | obstacles.box_moves) & move.is_obstacle

    def placed(index: jax.Array) -> tuple[jax.Array, jax.Array]:
        pose = jnp.hstack([spots[index], height, jnp.where(move.quat.any(), move.quat, own.quat)])

        def written(values: jax.Array, is_there: jax.Array) -> jax.Array:
            places = jnp.where(is_due & is_there, move.address, values.size) + np.arange(7)
            return values.ravel().at[places].set(pose, mode="drop").reshape(values.shape)

        return written(qpos, ~move.is_fixture), written(fixture_poses, move.is_fixture)

    def try_next(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        first = carry[0].argmax()
        collides = touching(move.boxes, obstacles.boxes, *placed(first), pairs=pairs)
        return carry[0].at[first].set(~collides), ~collides

    left, is_found = jax.lax.while_loop(
        lambda carry: carry[0].any() & ~carry[1], try_next, (is_roomy & is_due, jnp.array(False))
    )
    return *placed(left.argmax()), is_due & ~is_found


def _counted_geoms(model: mujoco.MjModel) -> np.ndarray:
    def counts(geom: int) -> bool:
        name = model.geom(geom).name
        return bool(name) and "table_collision" not in name and "floor" not in name

    collides = ((model.geom_contype | model.geom_conaffinity) != 0) & (model.geom_group == 0)
    return np.array(list(filter(counts, np.flatnonzero(collides).tolist())), int)


def _shifts(shift: Shift) -> np.ndarray:
    asked, least = complex(*shift.delta), shift.least_length
    radius = max(abs(asked) or _LEAST_SHIFT, least)
    radii = radius, max(0.9 * radius, least, _LEAST_SHIFT), 1.1 * radius, 1.25 * radius
    turns = np.radians([0, 90, -90, 180, 45, -45, 135, -135])
    last = np.array([complex(*delta) for delta in _LAST_RESORTS])
    last *= max(least, _LEAST_SHIFT) / abs(last) if least else 1
    return _first_distinct([*_fanned(radii, np.angle(asked) + turns), *last])


def _in_front(occluder: Occluder) -> np.ndarray:
    asked = complex(*occluder.offset)
    radii = max(abs(asked), 0.12) + np.array([0, 0.04, 0.08])
    turns = 0.16 * np.array([0, -1, 1, -2, 2, -3, 3])
    grid = (complex(x, y) for x in (0.075, 0.095, 0.12) for y in (0, -0.065, 0.065, -0.10, 0.10))
    return _first_distinct([asked, *_fanned(radii, np.angle(asked) + turns), *grid])


def _fanned(radii: Iterable[float], angles: np.ndarray) -> np.ndarray:
    return np.outer(list(radii), np.exp(1j * angles)).ravel()


def _first_distinct(points: list[complex]) -> np.ndarray:
    """Points of the plane, as rows."""
    distinct: dict[complex, tuple[float, float]] = {}
    for point in points:
        distinct.setdefault(complex(np.round(point, 4)), (point.real, point.imag))
    return np.array(list(distinct.values())[:_MOST_CANDIDATES])
