"""Finds how a drawer, a door or a knob can be moved: by a pinch, a push, or a drag on its top."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from libero_mjx.policies.expert.grasps import Points, best_of, off_hints, pinch_grasps
from libero_mjx.policies.expert.hand import Grasps, X, Z, frames, grasps_at, has_room
from libero_mjx.policies.expert.volume import Volume

_KNOB_RADIUS = 0.08
_LEANS = np.radians([0, 25, -25, 48, -48])
# Where the grip site comes to, before a face or above a top.
_PUSH_FROM, _ABOVE = 0.016, 0.016
_SPOT_SPACING, _TRIED = 0.003, 1200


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
def handle_grasps(part: Volume, rest: Volume, motion: Motion, hints: Points) -> Grasps:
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
            cost = 30 * lever if is_knob else 2 * (reach / lever.clip(1e-3) - 1)
        return cost + off_hints(points, hints)

    groups = list(pinch_grasps(part, rest, Z, cost_at))
    if not is_knob:
        groups += _touches(part, rest, motion, cost_at)
    grasps = best_of(groups)
    part.forget_grid()
    rest.forget_grid()
    return grasps


def _touches(
    part: Volume, rest: Volume, motion: Motion, cost_at: Callable[[np.ndarray], np.ndarray]
) -> Iterator[Grasps]:
    """With the fingers shut."""
    for spots, drags, extra in _surfaces(part, rest, motion):
        spots = np.unique(np.round(spots / _SPOT_SPACING), axis=0) * _SPOT_SPACING
        if not len(spots):
            continue
        spots = spots[np.argsort(cost_at(spots), kind="stable")[:_TRIED]]
        costs, (way,) = cost_at(spots) + extra, motion.at(spots[:1])
        ahead = way - way[2] * Z if way[:2].any() else X
        ahead = ahead / np.linalg.norm(ahead)
        for lean, closing in [*((lean, np.cross(Z, ahead)) for lean in _LEANS), (0.0, ahead)]:
            frame = frames(np.sin(lean) * ahead - np.cos(lean) * Z, closing)
            shut = np.zeros(len(spots))
            kept = has_room([part, rest], spots, frame, shut)
            yield grasps_at(spots[kept], frame, shut[kept], costs[kept] + 0.3 * abs(lean), drags)


def _surfaces(
    part: Volume, rest: Volume, motion: Motion
) -> Iterator[tuple[np.ndarray, bool, float]]:
    """For each kind: places for the fingers, whether they drag, and a cost."""

    def is_free(points: np.ndarray) -> np.ndarray:
        return ~(part.holds(points) | rest.holds(points))

    points = part.filled_points()
    ways = motion.at(points)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True).clip(1e-9)
    # The fingers would slip off an edge, or round a bar.
    faces = is_free(points - 0.003 * ways)
    for aside in (0.004 * Z, 0.014 * np.cross(Z, ways)):
        faces &= part.holds(points + 0.002 * ways + aside) & part.holds(
            points + 0.002 * ways - aside
        )
    yield (points - _PUSH_FROM * ways)[faces], False, 0.0
    tops, is_wide = is_free(points + 0.003 * Z), part.holds(points + 0.013 * ways)
    for kind, cost in ((is_wide, 2.5), (~is_wide, 4.0)):
        yield points[tops & kind] + _ABOVE * Z, True, cost
