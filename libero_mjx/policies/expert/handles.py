"""Finds how a drawer, a door or a knob can be moved: by a pinch, a push, or a drag on its top."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from libero_mjx.policies.expert.grasps import Points, best_of, off_hints, pinch_grasps
from libero_mjx.policies.expert.hand import Grasps, Z, frames, grasps_at, has_room
from libero_mjx.policies.expert.volume import Volume

_KNOB_RADIUS = 0.08
_LEANS = np.radians([0, 25, 48])
_PUSH_FROM, _PRESS = 0.016, 0.012  # how far before a face the fingers stop, and how far under a top
_TRIED = 300


class Motion(NamedTuple):
    """Of a joint, in the direction that is wanted."""

    is_slide: bool
    axis: tuple[float, ...]
    anchor: tuple[float, ...]
    is_outward: bool  # away from where the joint rests

    def at(self, points: np.ndarray) -> np.ndarray:
        if self.is_slide:
            return np.tile(self.axis, (len(points), 1))
        return np.cross(self.axis, points - self.anchor)


@functools.lru_cache(maxsize=64)
def handle_grasps(part: Volume, whole: Volume, motion: Motion, hints: Points) -> Grasps:
    reach = np.linalg.norm(motion.at(part.vertices), axis=1).max()
    half_length = np.ptp(part.vertices @ motion.axis) / 2
    is_knob = not motion.is_slide and reach < _KNOB_RADIUS

    def cost_at(points: np.ndarray, _: object = None) -> np.ndarray:
        lever = np.linalg.norm(motion.at(points), axis=1)
        if motion.is_slide:  # along its middle, and at its outer end
            offsets = points - part.centre
            along = offsets @ motion.axis
            cost = 10 * np.linalg.norm(offsets - np.outer(along, motion.axis), axis=1)
            cost += 30 * (half_length - along if motion.is_outward else half_length + along)
        else:
            cost = 30 * lever if is_knob else 4 * (1 - lever / reach)
        return cost + off_hints(points, hints)

    groups = list(pinch_grasps(part, whole, Z, cost_at))
    if not is_knob:
        groups += _touches(part, whole, motion, cost_at)
    grasps = best_of(groups)
    part.forget_grid()
    whole.forget_grid()
    return grasps


def _touches(
    part: Volume, whole: Volume, motion: Motion, cost_at: Callable[[np.ndarray], np.ndarray]
) -> Iterator[Grasps]:
    """With the fingers shut."""
    points = part.filled_points()
    ways = motion.at(points)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True).clip(1e-9)
    # Some depth of it must lie ahead, or beneath, so that the fingers do not slip off an edge.
    faces = ~whole.holds(points - 0.003 * ways)
    for aside in (0.004 * Z, 0.014 * np.cross(Z, ways)):
        faces &= part.holds(points + 0.002 * ways + aside) & part.holds(
            points + 0.002 * ways - aside
        )
    tops = ~whole.holds(points + 0.003 * Z) & part.holds(points + 0.013 * ways)
    kinds = (
        (points[faces] - _PUSH_FROM * ways[faces], ways[faces], 0 * Z, 0.0),
        (points[tops] + 0.013 * Z, ways[tops], -_PRESS * Z, 1.0),
    )
    for spots, own_ways, pressing, extra in kinds:
        spots, first = np.unique(np.round(spots / 0.003) * 0.003, axis=0, return_index=True)
        costs = cost_at(spots) + extra
        if not len(spots):
            continue
        way = own_ways[first[costs.argmin()]]
        ahead = way - way[2] * Z if abs(way[2]) < 0.9 else np.eye(3)[0]
        ahead /= np.linalg.norm(ahead)
        across = np.cross(Z, ahead)
        tried = np.argsort(costs, kind="stable")[: 4 * _TRIED]
        leaning = [(lean, across) for lean in (*_LEANS, *-_LEANS[1:])]
        for lean, closing in [*leaning, (0.0, ahead)]:
            frame = frames(np.sin(lean) * ahead - np.cos(lean) * Z, closing)
            shut = np.zeros(len(tried))
            kept = tried[has_room(whole, spots[tried], frame, shut)]
            yield grasps_at(
                spots[kept] + pressing, frame, shut[: len(kept)], costs[kept] + 0.3 * abs(lean)
            )
