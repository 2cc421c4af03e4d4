"""Colours the samples, a strip of rows at a time."""

import warp as wp

from libero_mjx._warp.arrays import tail, words_at
from libero_mjx.render.raster.arithmetic import least, pack_rgb, unpack_rgb
from libero_mjx.render.raster.data import (
    BLANK,
    NOTHING,
    REGION_WIDTH,
    ROW_SAMPLES,
    SAMPLES,
    STRIP_HEIGHT,
    STRIP_PIXELS,
    Work,
)
from libero_mjx.render.raster.fragments import (
    SHORTEST_RUN,
    find_fragments,
    find_leaders,
    triangles_in,
)
from libero_mjx.render.raster.geometry import value_at
from libero_mjx.render.raster.gradients import Gradients, fit_gradients, gradients_in
from libero_mjx.render.raster.lanes import across_lanes, inlined, list_flagged
from libero_mjx.render.raster.layers import SOLID
from libero_mjx.render.raster.texturing import Filter, bilinear, filter_for, trilinear

_ROW_BITS = REGION_WIDTH.bit_length() - 1
_STRETCH = 32  # pixels of a run that share their choice of mipmaps


@wp.struct
class _Run:
    gradients: Gradients
    texture: wp.uint64
    filter: Filter
    y: float
    row_start: int
    stop: int


@inlined
def shade(work: wp.ref[Work]) -> None:
    window = work.layer.window
    for y in range(window.low[1] & -STRIP_HEIGHT, window.high[1], STRIP_HEIGHT):
        fragments = find_fragments(work, y)
        fit_gradients(work, find_leaders(work, y, fragments))
        _shade_fragments(work, y, 0, fragments)
        _shade_runs(work, y)
        if work.layer.kind == SOLID:
            _paint(work, y, 0, STRIP_PIXELS)
        else:
            _blend(work, y, 0, STRIP_PIXELS)


@inlined
def _uv_at(of: Gradients, x: float, y: float) -> wp.vec2:
    depth = 1.0 / value_at(of.closeness, x, y)
    return wp.vec2(value_at(of.u, x, y), value_at(of.v, x, y)) * depth


@inlined
def _filter_at(texture: wp.array[int], of: Gradients, x: float, y: float) -> Filter:
    uv, depth = _uv_at(of, x, y), 1.0 / value_at(of.closeness, x, y)
    by_x = (wp.vec2(of.u[0], of.v[0]) - uv * of.closeness[0]) * depth
    by_y = (wp.vec2(of.u[1], of.v[1]) - uv * of.closeness[1]) * depth
    return filter_for(texture, by_x, by_y)


@inlined
def _lit_at(of: Gradients, x: float, y: float, texel: int) -> int:
    colour, depth = unpack_rgb(texel), 1.0 / value_at(of.closeness, x, y)
    for channel in range(3):
        colour[channel] = colour[channel] * value_at(of.lit[channel], x, y) * depth
    return pack_rgb(colour)


@across_lanes
def _shade_fragments(work: wp.ref[Work], bottom: int, fragment: int) -> None:
    scratch = work.scratch
    row = scratch.row_of_leader[scratch.fragment_leader[fragment]]
    slot = scratch.fragment_slot[fragment]
    x = float(slot & (REGION_WIDTH - 1)) + 0.5
    y = float(bottom + ((slot >> _ROW_BITS) & (STRIP_HEIGHT - 1))) + 0.5
    gradients = gradients_in(work, row)
    texture = words_at(scratch.textures[row])
    texel = trilinear(texture, _filter_at(texture, gradients, x, y), _uv_at(gradients, x, y))
    scratch.shaded[slot] = _lit_at(gradients, x, y, texel)
    scratch.row_in_slot[slot] = row


def _run_shader(mipmaps: int) -> wp.Function:
    @across_lanes
    def shade_run(work: wp.ref[Work], run: _Run, column: int) -> None:
        x, texel = float(column) + 0.5, 0xFFFFFF
        if wp.static(mipmaps == 1):
            texel = bilinear(
                words_at(run.texture), run.filter.sharp, _uv_at(run.gradients, x, run.y)
            )
        if wp.static(mipmaps == 2):
            texel = trilinear(words_at(run.texture), run.filter, _uv_at(run.gradients, x, run.y))
        shaded = tail(work.scratch.shaded, run.row_start)
        before, colour = shaded[column], _lit_at(run.gradients, x, run.y, texel)
        shaded[column] = wp.where(column < run.stop, colour, before)

    return shade_run


_shade_plain, _shade_magnified, _shade_minified = map(_run_shader, range(3))


@inlined
def _shade_runs(work: wp.ref[Work], bottom: int) -> None:
    scratch = work.scratch
    for index in range(0, list_flagged(scratch.run_flags, STRIP_PIXELS, scratch.run_ends), 2):
        first = scratch.run_ends[index]
        row, run = scratch.row_in_slot[first], _Run()
        run.gradients = gradients_in(work, row)
        run.texture = scratch.textures[row]
        run.row_start = first & ~(REGION_WIDTH - 1)
        run.y = float(bottom + (first >> _ROW_BITS)) + 0.5
        stop = scratch.run_ends[index + 1] + SHORTEST_RUN - 1 - run.row_start
        for start in range(first + 1 - run.row_start, stop, _STRETCH):
            run.stop = least(start + _STRETCH, stop)
            if run.texture == work.assets[BLANK]:
                _shade_plain(work, run, start, run.stop)
                continue
            middle = 0.5 * float(start + run.stop)
            run.filter = _filter_at(words_at(run.texture), run.gradients, middle, run.y)
            if run.filter.blur == 0:
                _shade_magnified(work, run, start, run.stop)
            else:
                _shade_minified(work, run, start, run.stop)


@inlined
def _colours_of(work: wp.ref[Work], ids: wp.vec4i, pixel: int) -> wp.vec4i:
    """Each sample takes the colour that its fragment left at the first sample of it."""
    colours = wp.vec4i()
    for sample in range(SAMPLES):
        colour = tail(work.scratch.shaded, sample * STRIP_PIXELS)[pixel]
        for earlier in range(sample):
            colour = wp.where(ids[earlier] == ids[sample], colours[earlier], colour)
        colours[sample] = wp.where(ids[sample] == NOTHING, 0, colour)
    return colours


@across_lanes
def _paint(work: wp.ref[Work], y: int, pixel: int) -> None:
    colours = _colours_of(work, triangles_in(work, y, pixel), pixel)
    painted = tail(work.scratch.colour, y * ROW_SAMPLES)
    for sample in range(SAMPLES):
        painted[pixel * SAMPLES + sample] = colours[sample]


@across_lanes
def _blend(work: wp.ref[Work], y: int, pixel: int) -> None:
    ids, layer = triangles_in(work, y, pixel), work.layer
    colours, painted = _colours_of(work, ids, pixel), tail(work.scratch.colour, y * ROW_SAMPLES)
    for sample in range(SAMPLES):
        behind = painted[pixel * SAMPLES + sample]
        mixed = unpack_rgb(colours[sample]) * layer.own_share
        blended = pack_rgb(mixed + unpack_rgb(behind) * layer.share_of_behind)
        painted[pixel * SAMPLES + sample] = wp.where(ids[sample] == NOTHING, behind, blended)
