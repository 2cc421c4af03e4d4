"""A picture is its solid surfaces, then what its mirror shows, then each pane of glass in turn."""

import warp as wp

from libero_mjx._warp.arrays import count_of, tail
from libero_mjx.render.raster.arithmetic import HUGE
from libero_mjx.render.raster.data import (
    NOTHING,
    OPAQUE,
    REGION_SAMPLES,
    RGB,
    ROW_SAMPLES,
    SAMPLES,
    SEGMENTATION,
    SKY,
    STRIP_HEIGHT,
    Frame,
    Layer,
    Window,
    Work,
)
from libero_mjx.render.raster.geometry import (
    compose,
    frame_of,
    inverse,
    is_in_view,
    moved,
    sides_of,
    value_at,
    window_around,
)
from libero_mjx.render.raster.lanes import across_lanes, inlined

SOLID, REFLECTION, GLASS, FINISHED = range(4)
_AWAY = 1  # from the camera


@inlined
def closeness_of_row(work: wp.ref[Work], y: int) -> wp.array[float]:
    layer_start = wp.where(work.layer.kind == SOLID, 0, REGION_SAMPLES)
    return tail(work.scratch.closeness, layer_start + y * ROW_SAMPLES)


@inlined
def solid_layer(work: wp.ref[Work]) -> Layer:
    layer = Layer()
    layer.kind = SOLID
    layer.geom = NOTHING
    layer.to_camera = inverse(frame_of(work.shot.camera))
    layer.handedness = 1.0
    layer.window = Window(wp.vec2i(), work.lens.size)
    layer.nearest = wp.vec3(0.0, 0.0, 1.0 / work.scenery.near)
    layer.dimming = 1.0
    layer.own_share = 1.0
    return layer


@inlined
def next_layer(work: wp.ref[Work]) -> Layer:
    layer = solid_layer(work)
    if work.output != RGB:
        layer.kind = FINISHED
        return layer
    if work.layer.kind == SOLID and work.scenery.mirror != NOTHING:
        return _reflection(work, layer)
    return _glass(work, layer)


@inlined
def _reflection(work: wp.ref[Work], direct: Layer) -> Layer:
    """The scene as it lies behind the mirror's plane, dimmed and added to the mirror's colour."""
    layer, mirror = direct, work.scenery.mirror
    layer.kind = REFLECTION
    layer.geom = mirror
    layer.handedness = -1.0
    layer.dimming = work.scenery.reflectance
    layer.share_of_behind = 1.0
    own = compose(direct.to_camera, frame_of(work.geoms_in_shot[mirror].pose))
    normal = own.rot @ wp.vec3(0.0, 0.0, 1.0)
    height = -wp.dot(normal, own.offset) - work.scenery.mirror_height  # of the camera, above it
    flip = wp.identity(3, float) - 2.0 * wp.outer(normal, normal)
    layer.to_camera = compose(Frame(flip, -2.0 * height * normal), direct.to_camera)
    slope = wp.vec2(normal[0], normal[1]) / work.lens.focal
    towards = wp.vec3(slope[0], slope[1], -wp.dot(slope, work.lens.centre) - normal[2])
    layer.nearest = towards / -height
    layer.window = _window_of(work, direct, mirror)
    if height <= 0.0:
        layer.window = Window()
    return layer


@inlined
def _glass(work: wp.ref[Work], direct: Layer) -> Layer:
    """MuJoCo blends in the panes from near to far, and then again from far to near."""
    layer, is_first = direct, work.layer.kind != GLASS
    layer.way = wp.where(is_first, _AWAY, work.layer.way)
    layer.geom = _next_pane(work, wp.where(is_first, NOTHING, work.layer.geom), layer.way)
    if layer.geom == NOTHING:
        layer.kind = FINISHED
        return layer
    layer.kind = GLASS
    layer.window = _window_of(work, direct, layer.geom)
    layer.share_of_behind = 1.0 - work.geoms_in_shot[layer.geom].alpha
    if layer.way == _AWAY and _next_pane(work, layer.geom, _AWAY) == NOTHING:
        layer.way = -_AWAY
        layer.share_of_behind = layer.share_of_behind * layer.share_of_behind  # twice in a row
    layer.own_share = 1.0 - layer.share_of_behind
    return layer


@inlined
def _next_pane(work: wp.ref[Work], last: int, way: int) -> int:
    passed, found, nearest = float(-HUGE), int(NOTHING), float(HUGE)
    if last != NOTHING:
        passed = float(way) * _distance_of(work, last)
    count = count_of(work.scene.geoms)
    for turn in range(count):
        geom = wp.where(way == _AWAY, turn, count - 1 - turn)
        alpha = work.geoms_in_shot[geom].alpha
        if alpha > 0.0 and alpha < OPAQUE:
            place = float(way) * _distance_of(work, geom)
            is_to_come = place > passed or (place == passed and way * (geom - last) > 0)
            if is_to_come and place < nearest:
                found, nearest = geom, place
    return found


@inlined
def _distance_of(work: wp.ref[Work], geom: int) -> float:
    offset = work.geoms_in_shot[geom].pose.pos - work.shot.camera.pos
    return wp.length(offset) - work.scene.geoms[geom].bounds.radius


@inlined
def _window_of(work: wp.ref[Work], direct: Layer, geom: int) -> Window:
    own = compose(direct.to_camera, frame_of(work.geoms_in_shot[geom].pose))
    sphere = moved(own, work.scene.geoms[geom].bounds)
    if is_in_view(sides_of(work.lens, direct.window), sphere):
        return window_around(work.lens, sphere)
    return Window()


@inlined
def is_in_layer(work: wp.ref[Work], geom: int) -> bool:
    if work.layer.kind == GLASS:
        return geom == work.layer.geom
    if work.layer.kind == REFLECTION and (geom == work.layer.geom or geom == SKY):
        return False
    alpha = work.geoms_in_shot[geom].alpha
    return alpha >= OPAQUE or (alpha > 0.0 and work.output == SEGMENTATION)


@across_lanes
def _clear_solid(work: wp.ref[Work], y: int, index: int) -> None:
    is_inside = index < work.lens.size[0] * SAMPLES
    work.scratch.closeness[y * ROW_SAMPLES + index] = wp.where(
        is_inside, 1.0 / work.scenery.far, HUGE
    )
    work.scratch.triangle[y * ROW_SAMPLES + index] = NOTHING


@across_lanes
def _clear_overlay(work: wp.ref[Work], y: int, index: int) -> None:
    """Glass shows in front of what is solid, and a reflection where the mirror's face does."""
    scratch, layer, sample = work.scratch, work.layer, y * ROW_SAMPLES + index
    solid = scratch.closeness[sample]
    face = value_at(layer.nearest, scratch.sample_x[index], scratch.sample_y[index] + float(y))
    is_mirror = int(scratch.triangle[sample] >> work.scenery.triangle_bits == layer.geom)
    is_mirror &= int(solid > 0.9999 * face)
    in_mirror = wp.where(is_mirror != 0, 1.0 / work.scenery.far, HUGE)
    scratch.closeness[REGION_SAMPLES + sample] = wp.where(layer.kind == GLASS, solid, in_mirror)
    scratch.triangle[sample] = NOTHING


@inlined
def clear(work: wp.ref[Work]) -> None:
    low, high = work.layer.window.low[1], work.layer.window.high[1]
    for y in range(low & -STRIP_HEIGHT, (high + STRIP_HEIGHT - 1) & -STRIP_HEIGHT):
        if work.layer.kind == SOLID:
            _clear_solid(work, y, 0, ROW_SAMPLES)
        else:
            _clear_overlay(work, y, 0, ROW_SAMPLES)
