"""Finds where and how an object can be left: on what surface, how tilted, and from which side."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from libero_mjx._jax.tables import Column
from libero_mjx.bddl.spec import Predicate, owner_of
from libero_mjx.policies.expert.hand import X, Y, Z
from libero_mjx.policies.expert.shapes import Shapes
from libero_mjx.policies.expert.volume import Volume
from libero_mjx.scene.frames import WORLD, Frame
from libero_mjx.scene.layout import layout_of, region_box, workspace_regions

_UPRIGHT = np.eye(4)[0]
_SIDES = np.array([-Y, Y, -X, X])
_SHIFTS = np.array([0 * X, *_SIDES])
_ANYWHERE = np.full(3, 10.0)


class Target(NamedTuple):
    frame: Frame = WORLD  # on the surface, with the axes of its owner
    body: Column = 0  # 0 unless it is an object whose bounding box must be entered
    mouth: Column = np.zeros(3)  # a point just outside, if it is entered from the side
    anchor: Column = np.zeros(3)  # the point of the object that goes over the spot
    # The box that the object's origin must end in.
    window_centre: Column = np.zeros(3)
    window_size: Column = _ANYWHERE
    # One row for each way of leaving it.
    spots: Column = np.zeros((1, 3))
    tilts: Column = _UPRIGHT[None]
    costs: Column = np.zeros(1)
    way_count: Column = 1


def target_of(
    shapes: Shapes, fact: Predicate, opened: Mapping[int, float], rank: int, sharers: int
) -> Target:
    """`opened` has the joints that are moved first. `sharers` objects go to this place."""
    spec, model, (name, place) = shapes.spec, shapes.model, fact.arguments
    is_inside, owner = fact.relation.lower() == "in", owner_of(spec, place)
    if place in workspace_regions(spec):
        arena = layout_of(spec).arena
        centre, half = region_box(arena, spec.regions[place])
        centre = _on_workspace(shapes, centre + model.body(arena.workspace_body).pos)
        spots = _share(half, rank, sharers, 0.55) + 0.3 * half * _SHIFTS / sharers
        return _with_spots(Target(shapes.frame_at(0, centre)), spots)
    support = shapes.volume(shapes.geoms(owner))
    if place == owner:
        top = _surface_under(support, np.array([0, 0, support.high[2] + 0.01]), 0.01)
        return Target(shapes.frame_at(shapes.root(owner), top), shapes.root(owner))

    site, body = shapes.data.site(place), model.site(place).bodyid[0]
    axes = site.xmat.reshape(3, 3)
    half = abs(axes) @ model.site(place).size
    if abs(axes[2]).max() < 0.98:  # a rack: it lies on the slope, with its foot on the ledge
        foot = site.xpos + axes @ [0, -0.02, 0.02] - 0.02 * Z
        tilt = Rotation.from_matrix(axes).as_quat(scalar_first=True)
        return Target(shapes.frame_at(body, foot), tilts=tilt[None])
    above = site.xpos + (0 if is_inside else 0.05 * Z)
    surface = _surface_under(support, above, half[2] + 0.01 + 0.05 * (not is_inside))
    target = Target(shapes.frame_at(body, surface))
    spots = _share(half, rank, sharers, 0.2 if is_inside else 0.55) + 0.3 * half * _SHIFTS / sharers
    if not is_inside:
        return _with_spots(target, spots)

    subject = shapes.volume(shapes.geoms(name))
    target = target._replace(window_centre=site.xpos - surface, window_size=half)
    data = shapes.posed(opened)
    walls, inside = shapes.volume(shapes.geoms(owner), data), data.site(place).xpos
    ways_out = [side for side in (Z, *_SIDES) if np.isinf(walls.distance(inside, side))]
    if ways_out and not ways_out[0][2]:
        return _from_the_side(target, ways_out[0])
    lying = [(0 * Z, _tilt(side, degrees), 2.0) for side in _SIDES for degrees in (50, 85)]
    return _with_spots(target._replace(anchor=subject.centre), spots, lying)


def is_shut_in(shapes: Shapes, region: str) -> bool:
    """With all joints at zero."""
    walls = shapes.volume(shapes.geoms(owner_of(shapes.spec, region)))
    inside = shapes.data.site(region).xpos
    return all(np.isfinite(walls.distance(inside, side)) for side in (Z, *_SIDES))


def ahead_of_robot(shapes: Shapes) -> np.ndarray:
    """On the table or floor."""
    arena = layout_of(shapes.spec).arena
    return _on_workspace(
        shapes, np.array([arena.robot_pos[0] + 0.55, 0, arena.workspace_origin[2]])
    )


def free_target(shapes: Shapes, avoided: str | None) -> Target:
    """Anywhere on the workspace in front of the robot, but in or on what is `avoided`."""
    arena, regions = layout_of(shapes.spec).arena, workspace_regions(shapes.spec)
    centre = ahead_of_robot(shapes)
    spots = np.array(list(itertools.product((-0.1, 0, 0.1), (-0.24, -0.12, 0, 0.12, 0.24), [0])))
    costs = np.linalg.norm(spots, axis=1)
    if avoided in regions:
        middle, half = region_box(arena, regions[avoided])
        middle = middle + shapes.model.body(arena.workspace_body).pos
        costs += 100 * (abs(centre + spots - middle) < half + 0.03)[:, :2].all(axis=1)
    return _with_spots(Target(shapes.frame_at(0, centre)), spots)._replace(costs=costs)


def _from_the_side(target: Target, out: np.ndarray) -> Target:
    depth, aside = abs(out) @ target.window_size, np.cross(Z, out) * target.window_size
    spots = [
        share * depth * out + shift * aside for share in (0.4, 0.7) for shift in (0, -0.3, 0.3)
    ]
    leaning = [
        (share * depth * out, _tilt(out, degrees), 2.5)
        for share in (0.3, 0.55, 0.75)
        for degrees in (25, 40, 55)
    ]
    return _with_spots(target._replace(mouth=(depth + 0.04) * out), np.array(spots), leaning)


def _with_spots(
    target: Target,
    spots: np.ndarray,
    tilted: list[tuple[np.ndarray, np.ndarray, float]] | None = None,
) -> Target:
    """The first spot is the best."""
    rows = [(spot, _UPRIGHT, 0.2 * bool(i)) for i, spot in enumerate(spots)] + (tilted or [])
    spots, tilts, costs = map(np.array, zip(*rows, strict=True))
    return target._replace(spots=spots, tilts=tilts, costs=costs, way_count=len(rows))


def _tilt(towards: np.ndarray, degrees: float) -> np.ndarray:
    return Rotation.from_rotvec(degrees * np.cross(Z, towards), degrees=True).as_quat(
        scalar_first=True
    )


def _share(half: np.ndarray, rank: int, sharers: int, apart: float) -> np.ndarray:
    """Objects that go to one region lie along its diagonal."""
    return (2 * rank / (sharers - 1) - 1 if sharers > 1 else 0) * apart * half * (1, -1, 0)


def _surface_under(shape: Volume, point: np.ndarray, otherwise: float) -> np.ndarray:
    fall = shape.distance(point, -Z)
    return point - (fall if np.isfinite(fall) else otherwise) * Z


def _on_workspace(shapes: Shapes, point: np.ndarray) -> np.ndarray:
    return _surface_under(shapes.volume(shapes.geoms(None)), point + 0.1 * Z, point[2] + 0.1)
