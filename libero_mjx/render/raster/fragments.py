"""Finds what must be shaded in a strip of rows, and which triangles must be lit for that.

As under OpenGL's multisampling, the samples of a pixel that show one triangle are one *fragment*,
which is coloured at the pixel's centre. Its *slot* says its first sample and its pixel. A *run* is
neighbours in a row that one triangle fills, which are cheaper to shade together. One fragment of
each triangle, its *leader*, has the triangle lit for all of them.
"""

import warp as wp

from libero_mjx._warp.arrays import tail
from libero_mjx.render.raster.data import (
    NOTHING,
    REGION_WIDTH,
    ROW_SAMPLES,
    SAMPLES,
    STRIP_PIXELS,
    Work,
)
from libero_mjx.render.raster.lanes import GRAIN, across_lanes, inlined, list_flagged

LEADER_SLOTS = 4096
SHORTEST_RUN = 5
_PIXEL_BITS = STRIP_PIXELS.bit_length() - 1


@inlined
def find_fragments(work: wp.ref[Work], y: int) -> int:
    """Lists their slots in `fragment_slot`, and flags the ends of runs."""
    _no_runs_before(work, 0, 0, SHORTEST_RUN)
    _flag_fragments(work, y, 0, STRIP_PIXELS)
    _find_runs(work, 0, 0, STRIP_PIXELS)
    _leave_to_runs(work, 0, 0, STRIP_PIXELS)
    return list_flagged(work.scratch.flags, STRIP_PIXELS * SAMPLES, work.scratch.fragment_slot)


@inlined
def find_leaders(work: wp.ref[Work], y: int, fragments: int) -> int:
    """Lists them in `chosen`. One of the repeats that fill up the last loop may have won."""
    _stand_for_leader(work, y, 0, fragments)
    _find_leader(work, 0, 0, fragments)
    return list_flagged(work.scratch.flags, (fragments + GRAIN - 1) & -GRAIN, work.scratch.chosen)


@across_lanes
def _flag_fragments(work: wp.ref[Work], y: int, pixel: int) -> None:
    ids = triangles_in(work, y, pixel)
    later = int(0)
    for sample in range(SAMPLES):
        is_first = int(1)
        for earlier in range(sample):
            is_first &= int(ids[earlier] != ids[sample])
        if wp.static(sample > 0):
            later |= is_first
        flags = tail(work.scratch.flags, sample * STRIP_PIXELS)
        flags[pixel] = is_first & int(ids[sample] != NOTHING)
    work.scratch.sole_triangle[pixel] = wp.where(later == 0, ids[0], NOTHING)


@across_lanes
def _find_runs(work: wp.ref[Work], _: int, pixel: int) -> None:
    triangle = work.scratch.sole_triangle[pixel]
    opens_run = int(triangle != NOTHING) & int(
        pixel & (REGION_WIDTH - 1) <= REGION_WIDTH - SHORTEST_RUN
    )
    for ahead in range(1, SHORTEST_RUN):
        opens_run &= int(tail(work.scratch.sole_triangle, ahead)[pixel] == triangle)
    opens = tail(work.scratch.opens_run, SHORTEST_RUN)
    opens[pixel] = opens_run


@across_lanes
def _leave_to_runs(work: wp.ref[Work], _: int, pixel: int) -> None:
    """All of a run but its first pixel, which stays a fragment so that the triangle gets lit."""
    opens, is_left = work.scratch.opens_run, int(0)
    for behind in range(1, SHORTEST_RUN):
        is_left |= tail(opens, SHORTEST_RUN - behind)[pixel]
    work.scratch.flags[pixel] = work.scratch.flags[pixel] & ~is_left
    work.scratch.run_flags[pixel] = (
        tail(opens, SHORTEST_RUN)[pixel] ^ tail(opens, SHORTEST_RUN - 1)[pixel]
    )


@across_lanes
def _no_runs_before(work: wp.ref[Work], _: int, index: int) -> None:
    work.scratch.opens_run[index] = 0


@inlined
def triangles_in(work: wp.ref[Work], y: int, pixel: int) -> wp.vec4i:
    ids, sample = tail(work.scratch.triangle, y * ROW_SAMPLES), pixel * SAMPLES
    return wp.vec4i(ids[sample], ids[sample + 1], ids[sample + 2], ids[sample + 3])


@inlined
def _slot_of(work: wp.ref[Work], triangle: int) -> int:
    """The prime sets apart the first triangles of different geoms."""
    return (triangle + 617 * (triangle >> work.scenery.triangle_bits)) & (LEADER_SLOTS - 1)


@across_lanes
def _stand_for_leader(work: wp.ref[Work], y: int, fragment: int) -> None:
    """Whichever fragment writes last leads. The picture is the same in any case."""
    slot = work.scratch.fragment_slot[fragment]
    sample = (slot & (STRIP_PIXELS - 1)) * SAMPLES + (slot >> _PIXEL_BITS)
    triangle = work.scratch.triangle[y * ROW_SAMPLES + sample]
    work.scratch.fragment_triangle[fragment] = triangle
    work.scratch.leaders[_slot_of(work, triangle)] = fragment


@across_lanes
def _find_leader(work: wp.ref[Work], _: int, fragment: int) -> None:
    """If another triangle has taken the slot, a fragment leads itself."""
    scratch = work.scratch
    triangle = scratch.fragment_triangle[fragment]
    leader = scratch.leaders[_slot_of(work, triangle)]
    leader = wp.where(scratch.fragment_triangle[leader] == triangle, leader, fragment)
    scratch.fragment_leader[fragment] = leader
    scratch.flags[fragment] = int(leader == fragment)
