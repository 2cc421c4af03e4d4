"""Skips what is hidden. Geoms go from near to far, and each tile knows its farthest sample."""

import warp as wp

from libero_mjx._warp.arrays import tail
from libero_mjx.render.raster.arithmetic import least
from libero_mjx.render.raster.data import (
    ROW_SAMPLES,
    TILE_HEIGHT,
    TILE_WIDTH,
    TILES_IN_ROW,
    Sphere,
    Work,
)
from libero_mjx.render.raster.geometry import window_around
from libero_mjx.render.raster.lanes import across_lanes, inlined
from libero_mjx.render.raster.layers import closeness_of_row


@across_lanes
def _farthest_in_columns(work: wp.ref[Work], tile_row: int, index: int) -> None:
    farthest = float(closeness_of_row(work, tile_row * TILE_HEIGHT)[index])
    for row in range(1, TILE_HEIGHT):
        farthest = least(closeness_of_row(work, tile_row * TILE_HEIGHT + row)[index], farthest)
    work.scratch.halving[index] = farthest


@across_lanes
def _halve(work: wp.ref[Work], places: wp.vec2i, index: int) -> None:
    pairs = tail(work.scratch.halving, places[0])
    halved = tail(work.scratch.halving, places[1])
    halved[index] = least(pairs[2 * index], pairs[2 * index + 1])


@across_lanes
def _keep(work: wp.ref[Work], tile_row: int, index: int) -> None:
    farthest = tail(work.scratch.halving, 2 * ROW_SAMPLES - 2 * TILES_IN_ROW)[index]
    tiles = tail(work.scratch.farthest, tile_row * TILES_IN_ROW)
    tiles[index] = farthest


@inlined
def update_tiles(work: wp.ref[Work]) -> None:
    window = work.layer.window
    for tile_row in range(window.low[1] // TILE_HEIGHT, (window.high[1] - 1) // TILE_HEIGHT + 1):
        _farthest_in_columns(work, tile_row, 0, ROW_SAMPLES)
        start, count = int(0), int(ROW_SAMPLES)
        while count > TILES_IN_ROW:
            _halve(work, wp.vec2i(start, start + count), 0, count // 2)
            start, count = start + count, count // 2
        _keep(work, tile_row, 0, TILES_IN_ROW)


@inlined
def is_hidden(work: wp.ref[Work], sphere: Sphere) -> bool:
    """For a sphere in the camera's frame."""
    depth = -sphere.centre[2] - sphere.radius
    if depth <= 0.0:
        return False
    around, window = window_around(work.lens, sphere), work.layer.window
    low, high = wp.max(around.low, window.low), wp.min(around.high, window.high) - wp.vec2i(1)
    for row in range(low[1] // TILE_HEIGHT, high[1] // TILE_HEIGHT + 1):
        for column in range(low[0] // TILE_WIDTH, high[0] // TILE_WIDTH + 1):
            if work.scratch.farthest[row * TILES_IN_ROW + column] * depth < 1.0:
                return False
    return True
