"""Finds the nearest triangle at each sample: geoms, then their clusters, then triangles."""

import warp as wp

from libero_mjx._warp.arrays import UNKNOWN_LENGTH, count_of, tail, words_at
from libero_mjx.render.raster.arithmetic import clamp, floor, least, most, sqrt
from libero_mjx.render.raster.data import (
    CLUSTER_SIZE,
    CLUSTER_WORDS,
    NOTHING,
    POSITION_WORDS,
    ROW_SAMPLES,
    SAMPLES,
    SEGMENTATION,
    TILE_HEIGHT,
    TILE_WIDTH,
    TILES_IN_ROW,
    ClusterBounds,
    Detail,
    Frame,
    Geom,
    Work,
    read3,
    write3,
)
from libero_mjx.render.raster.geometry import (
    compose,
    frame_of,
    is_in_view,
    moved,
    planes_of,
    project,
    sides_of,
    store_frame,
    stored_frame,
    stored_position,
    transform,
    value_at,
)
from libero_mjx.render.raster.lanes import GRAIN, across_lanes, inlined, list_flagged, prefetch
from libero_mjx.render.raster.layers import closeness_of_row, is_in_layer
from libero_mjx.render.raster.occlusion import is_hidden, update_tiles

EDGE_COLUMNS, SPAN_COLUMNS = 12, 2
# Triangles are grown by this many pixels, so that rounding leaves no sample between two of them.
_OVERLAP = 1e-3
_SAMPLE_MARGIN = 0.125  # no sample is nearer than this to a pixel's side
_SMALL = 96  # pixels in its bounds. A larger triangle is first tested against tiles
_EFFORT_BETWEEN_UPDATES = 3000  # pixels tested


@wp.struct
class _Cluster:
    to_camera: Frame
    address: wp.uint64


@wp.struct
class _Row:
    """One row of pixels of one triangle."""

    edges: wp.mat33
    closeness: wp.vec3
    triangle: int
    y: int


@inlined
def cover(work: wp.ref[Work]) -> None:
    scratch, sides = work.scratch, sides_of(work.lens, work.layer.window)
    count = int(0)
    for index in range(count_of(work.scene.geoms)):
        if is_in_layer(work, index):
            to_camera = compose(work.layer.to_camera, frame_of(work.geoms_in_shot[index].pose))
            sphere = moved(to_camera, work.scene.geoms[index].bounds)
            if is_in_view(sides, sphere):
                store_frame(scratch.to_camera, index, to_camera)
                scratch.reach[count] = sqrt(wp.length_sq(sphere.centre)) + sphere.radius
                scratch.chosen[count] = index
                count += 1
    for place in range(count):
        rank = int(0)
        for other in range(count):
            rank += int(scratch.reach[other] < scratch.reach[place])
            rank += int(scratch.reach[other] == scratch.reach[place]) & int(other < place)
        scratch.order[rank] = scratch.chosen[place]

    effort = int(_EFFORT_BETWEEN_UPDATES)
    for place in range(count):
        if effort >= _EFFORT_BETWEEN_UPDATES:
            update_tiles(work)
            effort = 0
        effort += _cover_geom(work, sides, scratch.order[place])


@inlined
def _cover_geom(work: wp.ref[Work], sides: wp.types.matrix((4, 3), float), index: int) -> int:
    geom, to_camera = work.scene.geoms[index], stored_frame(work.scratch.to_camera, index)
    whole = moved(to_camera, geom.bounds)
    if is_hidden(work, whole):
        return 0
    detail = _detail_for(work, geom, sqrt(wp.length_sq(whole.centre)) - whole.radius)
    mesh, effort = words_at(work.assets[geom.mesh]), int(0)
    all_bounds = wp.array(
        ptr=wp.address_of(mesh[geom.cluster_bounds]), shape=(UNKNOWN_LENGTH,), dtype=ClusterBounds
    )
    # Each cluster is covered when the next has been found, so that memory has time to answer.
    found = int(NOTHING)
    stop = detail.first_cluster + detail.cluster_count
    for cluster in range(detail.first_cluster, stop + 1):
        if cluster < stop:
            if not _may_show(work, sides, to_camera, all_bounds[cluster]):
                continue
            prefetch(wp.address_of(mesh[cluster * CLUSTER_WORDS]), 4 * POSITION_WORDS)
        if found != NOTHING:
            first_id = (index << work.scenery.triangle_bits) + found * CLUSTER_SIZE
            address = wp.address_of(mesh[found * CLUSTER_WORDS])
            effort += _cover_cluster(work, _Cluster(to_camera, address), first_id)
        found = cluster
    return effort


@inlined
def _may_show(
    work: wp.ref[Work],
    sides: wp.types.matrix((4, 3), float),
    to_camera: Frame,
    bounds: ClusterBounds,
) -> bool:
    sphere = moved(to_camera, bounds.sphere)
    if not is_in_view(sides, sphere):
        return False
    away = wp.dot(sphere.centre, to_camera.rot @ bounds.axis) - sphere.radius
    return away < bounds.sine * sqrt(wp.length_sq(sphere.centre)) and not is_hidden(work, sphere)


@inlined
def _detail_for(work: wp.ref[Work], geom: Geom, distance: float) -> Detail:
    """The coarsest that looks the same from this far."""
    chosen = int(geom.first_detail)
    for index in range(geom.first_detail + 1, geom.first_detail + geom.detail_count):
        if work.scene.details[index].error * work.lens.focal < work.scenery.tolerance * distance:
            chosen = index
    return work.scene.details[chosen]


@across_lanes
def _set_up(work: wp.ref[Work], cluster: _Cluster, index: int) -> None:
    """A triangle's edges, the pixels that it may touch, and whether there are any."""
    lens, layer, scratch = work.lens, work.layer, work.scratch
    words = words_at(cluster.address)
    a = project(lens, transform(cluster.to_camera, stored_position(words, index, 0)))
    b = project(lens, transform(cluster.to_camera, stored_position(words, index, 1)))
    c = project(lens, transform(cluster.to_camera, stored_position(words, index, 2)))
    planes = planes_of(a, b, c)
    for corner in range(3):
        edge = planes.weights[corner] * layer.handedness
        edge[2] = edge[2] + _OVERLAP * (wp.abs(edge[0]) + wp.abs(edge[1]))
        write3(scratch.edges, 3 * corner * CLUSTER_SIZE, CLUSTER_SIZE, index, edge)
    closeness = planes.closeness * (1.0 / planes.determinant)
    write3(scratch.edges, 9 * CLUSTER_SIZE, CLUSTER_SIZE, index, closeness)

    is_seen = int(planes.determinant * layer.handedness > 0.0)
    is_seen &= int(most(most(a[2], b[2]), c[2]) > work.scenery.near)
    is_in_front = least(least(a[2], b[2]), c[2]) > 0.0
    lines = wp.where(work.output == SEGMENTATION, 1.0, float(SAMPLES))  # in a pixel
    over_a, over_b, over_c = 1.0 / a[2], 1.0 / b[2], 1.0 / c[2]
    for axis in range(2):
        start, stop = float(layer.window.low[axis]), float(layer.window.high[axis])
        on_a, on_b, on_c = a[axis] * over_a, b[axis] * over_b, c[axis] * over_c
        low = wp.where(is_in_front, least(least(on_a, on_b), on_c), start)
        high = wp.where(is_in_front, most(most(on_a, on_b), on_c), stop)
        # Along either axis, samples lie only on evenly spaced lines.
        is_seen &= int(
            floor((low - _OVERLAP) * lines + 0.5) < floor((high + _OVERLAP) * lines + 0.5)
        )
        low = clamp(floor(low + (_SAMPLE_MARGIN - _OVERLAP)), start, stop)
        high = clamp(floor(high + (1.0 - _SAMPLE_MARGIN + _OVERLAP)), start, stop)
        is_seen &= int(low < high)
        is_seen &= int(_highest(a, b, c, axis, start) > 0.0)
        is_seen &= int(_highest(-a, -b, -c, axis, stop) > 0.0)
        spans = tail(scratch.spans, axis * CLUSTER_SIZE)
        spans[index] = int(low) | (int(high) << 16)
    scratch.flags[index] = is_seen


@inlined
def _highest(a: wp.vec3, b: wp.vec3, c: wp.vec3, axis: int, line: float) -> float:
    """Positive if a corner lies beyond a line on the screen, even one behind the camera."""
    return most(most(a[axis] - line * a[2], b[axis] - line * b[2]), c[axis] - line * c[2])


@across_lanes
def _test_samples(work: wp.ref[Work], row: _Row, index: int) -> None:
    scratch = work.scratch
    x, y = scratch.sample_x[index], scratch.sample_y[index] + float(row.y)
    closeness = value_at(row.closeness, x, y)
    inside = value_at(work.layer.nearest, x, y) - closeness
    for corner in range(3):
        inside = least(value_at(row.edges[corner], x, y), inside)
    held, ids = closeness_of_row(work, row.y), tail(scratch.triangle, row.y * ROW_SAMPLES)
    before, triangle = held[index], ids[index]
    wins = least(inside, closeness - before) >= 0.0
    held[index] = wp.where(wins, closeness, before)
    ids[index] = wp.where(wins, row.triangle, triangle)


@across_lanes
def _flag_tiles(work: wp.ref[Work], row: _Row, tile: int) -> None:
    """Those of a row of tiles in which some of the triangle may show."""
    x, y = float(tile * TILE_WIDTH), float(row.y)
    farthest = tail(work.scratch.farthest, row.y // TILE_HEIGHT * TILES_IN_ROW)[tile]
    inside = _most_in_tile(row.closeness, x, y) - farthest
    for corner in range(3):
        inside = least(_most_in_tile(row.edges[corner], x, y), inside)
    work.scratch.flags[tile] = int(inside >= 0.0)


@inlined
def _most_in_tile(plane: wp.vec3, x: float, y: float) -> float:
    rise = most(plane[0], 0.0) * float(TILE_WIDTH) + most(plane[1], 0.0) * float(TILE_HEIGHT)
    return value_at(plane, x, y) + rise


@inlined
def _cover_cluster(work: wp.ref[Work], cluster: _Cluster, first_id: int) -> int:
    """Gives about how many pixels it tested."""
    scratch, effort = work.scratch, int(0)
    _set_up(work, cluster, 0, CLUSTER_SIZE)
    for place in range(list_flagged(scratch.flags, CLUSTER_SIZE, scratch.chosen)):
        index = scratch.chosen[place]
        edges = wp.matrix_from_rows(
            read3(scratch.edges, 0, CLUSTER_SIZE, index),
            read3(scratch.edges, 3 * CLUSTER_SIZE, CLUSTER_SIZE, index),
            read3(scratch.edges, 6 * CLUSTER_SIZE, CLUSTER_SIZE, index),
        )
        closeness = read3(scratch.edges, 9 * CLUSTER_SIZE, CLUSTER_SIZE, index)
        across, up = scratch.spans[index], scratch.spans[CLUSTER_SIZE + index]
        left, right, low, high = across & 0xFFFF, across >> 16, up & 0xFFFF, up >> 16
        left &= -(GRAIN // SAMPLES)  # to the start of a SIMD register's samples
        area = (right - left) * (high - low)
        if area <= _SMALL:
            effort += area
            for y in range(low, high):
                row = _Row(edges, closeness, first_id + index, y)
                _test_samples(work, row, left * SAMPLES, right * SAMPLES)
            continue
        for bottom in range(low // TILE_HEIGHT * TILE_HEIGHT, high, TILE_HEIGHT):
            _flag_tiles(work, _Row(edges, closeness, 0, bottom), 0, TILES_IN_ROW)
            tiles = list_flagged(scratch.flags, TILES_IN_ROW, scratch.tiles)
            if tiles > 0:
                start = most(scratch.tiles[0] * TILE_WIDTH, left)
                stop = least((scratch.tiles[tiles - 1] + 1) * TILE_WIDTH, right)
                effort += (stop - start) * TILE_HEIGHT
                for y in range(most(bottom, low), least(bottom + TILE_HEIGHT, high)):
                    row = _Row(edges, closeness, first_id + index, y)
                    _test_samples(work, row, start * SAMPLES, stop * SAMPLES)
    return effort
