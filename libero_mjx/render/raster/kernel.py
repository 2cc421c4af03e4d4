"""Draws a batch of pictures of any scenes in one launch, region by region."""

import platform

import warp as wp

from libero_mjx._warp.arrays import UNKNOWN_LENGTH, tail
from libero_mjx._warp.packing import array_fields, opener
from libero_mjx.render.raster.arithmetic import bits_of, most
from libero_mjx.render.raster.coverage import cover
from libero_mjx.render.raster.data import (
    DEPTH,
    NOTHING,
    REGION_HEIGHT,
    REGION_WIDTH,
    RGB,
    ROW_SAMPLES,
    SAMPLES,
    SEGMENTATION,
    GeomInShot,
    Lens,
    Scene,
    Scratch,
    Shot,
    Work,
)
from libero_mjx.render.raster.lanes import across_lanes, copy_bytes, inlined, take_ticket
from libero_mjx.render.raster.layers import FINISHED, clear, next_layer, solid_layer
from libero_mjx.render.raster.shading import shade

_CPU_FLAGS = (
    "-march=native -ffp-contract=fast -mprefer-vector-width=512 -fno-slp-vectorize "
    "-mllvm=-inline-threshold=3000 -Wno-pass-failed"
)
if platform.machine().lower() in ("x86_64", "amd64"):
    # On most of these, one load for each lane beats the instructions that gather and scatter.
    _CPU_FLAGS += " -target-feature +prefer-no-gather -target-feature +prefer-no-scatter"
wp.set_module_options({"enable_backward": False, "cpu_compiler_flags": _CPU_FLAGS})

# `control` holds the kind of picture, its size, and two counters that begin at zero.
_OUTPUT, _HEIGHT, _WIDTH, _FOR_SCRATCH, _FOR_REGION = range(5)
# The tables begin with one directory for each scene, of these structs in turn.
STRUCTS = (Scene, Scratch)
DIRECTORY_BYTES = 8 * sum(len(array_fields(struct)) for struct in STRUCTS)
_open_scene, _open_scratch = map(opener, STRUCTS)
_SHOT_WORDS = Shot.numpy_dtype()["itemsize"] // 4


@across_lanes
def _place_samples(work: wp.ref[Work], _: int, index: int) -> None:
    """The standard pattern of four samples. OpenGL draws labels without it."""
    sample, is_centred = index & (SAMPLES - 1), work.output == SEGMENTATION
    x = 0.375 + 0.5 * float(sample & 1) - 0.25 * float(sample >> 1)
    work.scratch.sample_x[index] = float(index >> 2) + wp.where(is_centred, 0.5, x)
    work.scratch.sample_y[index] = wp.where(is_centred, 0.5, 0.125 + 0.25 * float(sample))


@across_lanes
def _resolve_colours(work: wp.ref[Work], y: int, x: int) -> None:
    colours, outer, green = tail(work.scratch.colour, y * ROW_SAMPLES), 0x00020002, 0x0200
    for sample in range(SAMPLES):
        outer += colours[x * SAMPLES + sample] & 0x00FF00FF
        green += colours[x * SAMPLES + sample] & 0xFF00
    destination = wp.array(ptr=work.scratch.shaded.ptr, shape=(UNKNOWN_LENGTH,), dtype=wp.uint8)
    destination[3 * x] = wp.uint8(outer >> 2)
    destination[3 * x + 1] = wp.uint8(green >> 10)
    destination[3 * x + 2] = wp.uint8(outer >> 18)


@across_lanes
def _resolve_words(work: wp.ref[Work], y: int, x: int) -> None:
    sample = y * ROW_SAMPLES + x * SAMPLES
    geom = work.scratch.triangle[sample] >> work.scenery.triangle_bits
    depth = bits_of(1.0 / work.scratch.closeness[sample])
    label = most(geom - 1, NOTHING)  # the sky has none
    work.scratch.shaded[x] = wp.where(work.output == DEPTH, depth, label)


@inlined
def _draw_region(work: wp.ref[Work]) -> None:
    work.layer = solid_layer(work)
    while work.layer.kind != FINISHED:
        window = work.layer.window
        if window.low[0] < window.high[0] and window.low[1] < window.high[1]:
            clear(work)
            cover(work)
            if work.output == RGB:
                shade(work)
        work.layer = next_layer(work)


@inlined
def _store(work: wp.ref[Work], picture: wp.uint64, corner: int, width: int) -> None:
    """Upright. `corner` is the picture's pixel at the region's lower left."""
    pixel_bytes = wp.where(work.output == RGB, 3, 4)
    for y in range(work.lens.size[1]):
        if work.output == RGB:
            _resolve_colours(work, y, 0, work.lens.size[0])
        else:
            _resolve_words(work, y, 0, work.lens.size[0])
        row = picture + wp.uint64(pixel_bytes * (corner - y * width))
        copy_bytes(work.scratch.shaded.ptr, row, pixel_bytes * work.lens.size[0])


@wp.kernel
def draw_pictures(
    tables: wp.array[int],
    shots: wp.array2d[float],
    control: wp.array[int],
    pictures: wp.array2d[wp.uint8],
    scratch: wp.array2d[int],
    assets: wp.array[wp.uint64],
) -> None:
    """Each worker takes regions until none is left, and draws them in its own row of `scratch`."""
    workspace = wp.address_of(scratch[take_ticket(control, _FOR_SCRATCH), 0])
    height, width = control[_HEIGHT], control[_WIDTH]
    columns = (width + REGION_WIDTH - 1) // REGION_WIDTH
    regions = columns * ((height + REGION_HEIGHT - 1) // REGION_HEIGHT)
    ticket = take_ticket(control, _FOR_REGION)
    while ticket < shots.shape[0] * regions:
        picture, region = ticket // regions, ticket % regions
        left, bottom = region % columns * REGION_WIDTH, region // columns * REGION_HEIGHT

        work, scene, own = Work(), Scene(), Scratch()
        work.shot = wp.array(ptr=wp.address_of(shots[picture, 0]), shape=(1,), dtype=Shot)[0]
        directory = tables.ptr + wp.uint64(int(work.shot.scene) * DIRECTORY_BYTES)
        _open_scene(scene, tables.ptr, directory)
        _open_scratch(own, workspace, directory)
        work.scene = scene
        work.scratch = own
        work.scenery = scene.scenery[0]
        work.assets = wp.array(ptr=assets.ptr, shape=(UNKNOWN_LENGTH,), dtype=wp.uint64)
        geoms = wp.address_of(shots[picture, _SHOT_WORDS])
        work.geoms_in_shot = wp.array(ptr=geoms, shape=(UNKNOWN_LENGTH,), dtype=GeomInShot)
        work.output = control[_OUTPUT]
        work.lens = Lens(
            0.5 * float(height) / wp.tan(0.5 * wp.radians(work.shot.fovy)),
            wp.vec2(0.5 * float(width) - float(left), 0.5 * float(height) - float(bottom)),
            wp.vec2i(wp.min(width - left, REGION_WIDTH), wp.min(height - bottom, REGION_HEIGHT)),
        )
        _place_samples(work, 0, 0, ROW_SAMPLES)
        _draw_region(work)
        corner = (height - 1 - bottom) * width + left
        _store(work, wp.address_of(pictures[picture, 0]), corner, width)
        ticket = take_ticket(control, _FOR_REGION)
