"""Finds where a shape can be pinched: between two faces that lie flat against the fingers' pads."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from libero_mjx._jax.tables import concatenate, take
from libero_mjx.policies.expert.hand import WIDEST, Grasps, X, Y, Z, frames, grasps_at, has_room
from libero_mjx.policies.expert.volume import Volume

Points = tuple[tuple[float, ...], ...]
MOST_GRASPS = 160
NO_GRASPS = Grasps(np.zeros((0, 3)), np.zeros((0, 4)), np.zeros(0), np.zeros(0), np.zeros(0, bool))
_RAY_SPACING, _STEP = 0.006, 0.002  # three by three rays cover a pad
_PAD = np.indices((3, 3)).reshape(2, -1).T - 1
_BETWEEN = np.linspace(-0.5, 0.5, 41)[:, None] * Y  # the fingers, as shares of their opening
_FINGER_ROOM = 0.024  # a narrower gap counts as filled
_CLEARANCE = 0.028  # of both fingers together, on the way in
_LEAST_CLEARANCE = 0.008
_TRIED = 150  # pinches in each direction
_LEAN = np.radians(55)


class Pinches(NamedTuple):
    centre: np.ndarray
    width: np.ndarray
    cost: np.ndarray


@functools.lru_cache(maxsize=256)
def object_grasps(shape: Volume, mass: float, up: tuple[float, ...], hints: Points) -> Grasps:
    """In the object's frame, from every side, so that one that has fallen can be picked up too."""
    middle = shape.filled_points().mean(0)

    def lever(centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
        offsets = centres - middle
        height = offsets @ up
        sideways = np.linalg.norm(offsets - np.outer(height, up), axis=1)
        # Its weight twists it in the fingers, which are springs, and so squeeze a thin part less.
        twist = mass * sideways / (widths + 0.008)
        return 4 * sideways + 5 * twist + 10 * np.maximum(-height, 0) + off_hints(centres, hints)

    grasps = best_of(list(pinch_grasps(shape, None, np.array(up), lever)))
    shape.forget_grid()
    return grasps


def pinch_grasps(
    part: Volume, rest: Volume | None, up: np.ndarray, cost_at: Callable[..., np.ndarray]
) -> Iterator[Grasps]:
    """Of a part, beside the rest of its entity. One group for each orientation."""
    first = min((X, Y, Z), key=lambda axis: abs(axis @ up).round(3))
    first = (flat := first - (first @ up) * up) / np.linalg.norm(flat)
    second = np.cross(up, first)
    level = [np.cos(a) * first + np.sin(a) * second for a in np.arange(12) * np.pi / 12]
    for closing in [*level, up]:
        top = first if closing is up else up
        side = np.cross(closing, top)
        pinches = _pinches(part, np.array([side, top, closing]))
        costs = pinches.cost + cost_at(pinches.centre, pinches.width)
        opening = np.clip(pinches.width + _CLEARANCE, 0.03, WIDEST)
        leans = (
            np.pi / 2 * np.arange(4)
            if closing is up
            else (0, _LEAN, -_LEAN, np.pi / 2, -np.pi / 2, np.pi)
        )
        for lean in leans:
            frame = frames(np.sin(lean) * side - np.cos(lean) * top, closing)
            # The fingers must be able to get to it, and the palm allows them only so far in.
            is_near = ~part.holds(pinches.centre - 0.04 * frame[:, 2])
            tried = np.flatnonzero(is_near)[np.argsort(costs[is_near], kind="stable")[:_TRIED]]
            kept = tried[has_room([part, rest], pinches.centre[tried], frame, opening[tried])]
            if rest:  # the fingers must not close on that too
                kept = kept[
                    ~rest.holds(
                        pinches.centre[kept, None] + opening[kept, None, None] * _BETWEEN @ frame.T
                    ).any(1)
                ]
            awkward = 0.5 * (lean != 0) + 0.5 * (abs(lean) > _LEAN or closing is up)
            yield grasps_at(pinches.centre[kept], frame, opening[kept], costs[kept] + awkward)


def off_hints(centres: np.ndarray, hints: Points) -> np.ndarray:
    if not hints:
        return np.zeros(len(centres))
    return 200 * np.linalg.norm(centres[:, None] - np.array(hints), axis=2).min(axis=1)


def best_of(groups: Sequence[Grasps], apart: float = 0.045, most: int = MOST_GRASPS) -> Grasps:
    """The cheapest of each orientation, and then those that lie `apart` from them."""
    chosen = [NO_GRASPS]
    for group in groups:
        left = np.argsort(group.cost, kind="stable")
        while len(left):
            chosen.append(take(group, left[:1]))
            left = left[np.linalg.norm(group.pos[left] - group.pos[left[0]], axis=1) > apart]
    grasps = concatenate(chosen)
    kept = take(grasps, np.argsort(grasps.cost, kind="stable")[:most])
    return kept._replace(cost=kept.cost - kept.cost[:1].sum())


def _pinches(shape: Volume, axes: np.ndarray) -> Pinches:
    """From a bundle of rays along the last of `axes`."""
    local = (shape.vertices - shape.centre) @ axes.T
    middle, half = (local.max(0) + local.min(0)) / 2, np.ptp(local, axis=0) / 2
    spacing = np.array([_RAY_SPACING, _RAY_SPACING, _STEP])
    counts = (half / spacing).astype(int) + 2
    ticks = [c + s * np.arange(-n, n + 1) for c, s, n in zip(middle, spacing, counts, strict=True)]
    grid = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1) @ axes + shape.centre
    filled = shape.holds(grid.astype(np.float32))

    # Where a pad would stop.
    blocked = ndimage.maximum_filter(filled, (3, 3, 1))
    gap = round(_FINGER_ROOM / _STEP) // 2 * 2 + 1
    padded = np.pad(blocked, ((0, 0), (0, 0), (gap, gap)))
    closed = ndimage.minimum_filter1d(ndimage.maximum_filter1d(padded, gap), gap)[..., gap:-gap]
    # A hollow shape can be held from outside too.
    whole = (
        np.maximum.accumulate(blocked, 2) & np.maximum.accumulate(blocked[..., ::-1], 2)[..., ::-1]
    )
    u, v, first, last = np.unique(np.vstack([_runs(closed), _runs(whole)]), axis=0).T

    # Where each ray of a pad meets the shape, from either side.
    depths = np.arange(filled.shape[2])
    ahead = np.minimum.accumulate(np.where(filled, depths, len(depths))[..., ::-1], 2)[..., ::-1]
    behind = np.maximum.accumulate(np.where(filled, depths, -1), 2)
    rays = (
        (u + _PAD[:, :1]).clip(0, len(filled) - 1),
        (v + _PAD[:, 1:]).clip(0, filled.shape[1] - 1),
    )
    enters, leaves = ahead[(*rays, first)], behind[(*rays, last)]
    is_hit = enters <= leaves
    flat = np.minimum((enters <= first + 1).mean(0), (leaves >= last - 1).mean(0))
    # A wedge would be squeezed out.
    thickness = np.where(is_hit, leaves - enters, 0) * _STEP
    taper = (is_hit * (thickness.max(0) - thickness)).sum(0) / is_hit.sum(0).clip(1)

    # Faces that lie askew would turn the object as the fingers close.
    middles = np.where(is_hit, enters + leaves, first + last).reshape(3, 3, -1).mean(1) * _STEP / 2
    skew = (middles[2] - middles[0]) / (2 * _RAY_SPACING)

    width = (last - first) * _STEP
    is_held = (
        (width <= WIDEST - _LEAST_CLEARANCE)
        & is_hit[len(_PAD) // 2]
        & (is_hit.mean(0) > 0.5)
        & (taper < 0.0055)
    )
    cost = (1 - flat) + (1 - is_hit.mean(0)) + 150 * taper + 4 * skew**2
    cost += 4 * width + 60 * np.maximum(width - 0.06, 0)
    centres = (grid[u, v, first] + grid[u, v, last]) / 2
    return take(Pinches(centres, width, cost), is_held)


def _runs(filled: np.ndarray) -> np.ndarray:
    """For each stretch along the last axis: its ray, and its first and last index."""
    edges = np.diff(filled.astype(np.int8), prepend=0, append=0)
    return np.column_stack([np.argwhere(edges > 0), np.nonzero(edges < 0)[2] - 1])
