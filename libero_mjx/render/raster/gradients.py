"""Lights the corners of a strip's triangles, and finds how their values change on the screen."""

import warp as wp

from libero_mjx._warp.arrays import count_of, tail, words_at
from libero_mjx.render.raster.arithmetic import from_bits, saturate, unit
from libero_mjx.render.raster.data import (
    CLUSTER_SIZE,
    NORMALS,
    POSITION_WORDS,
    ROW_WORDS,
    STRIP_COLUMN,
    TEXCOORDS,
    Light,
    Work,
    read3,
    write3,
)
from libero_mjx.render.raster.geometry import (
    planes_of,
    project,
    row_of_triangle,
    stored_frame,
    stored_position,
    transform,
    word_of_triangle,
)
from libero_mjx.render.raster.lanes import across_lanes, inlined, prefetch
from libero_mjx.render.raster.lighting import Surface, light_in_shot, reflected

# Where the columns of `Scratch.corners` begin: those of each corner, and then the material's.
_POS, _NORMAL, _LIT, _UV, _CORNER = (column * STRIP_COLUMN for column in (0, 3, 6, 9, 11))
_RGB, _SPECULAR, _SHININESS, CORNERS_LENGTH = (3 * _CORNER + n * STRIP_COLUMN for n in (0, 3, 4, 5))
# And those of `Scratch.planes`: closeness, and each of u, v, red, green and blue times closeness.
_PLANE = 3 * STRIP_COLUMN
_CLOSENESS, _U, _V, _RED, PLANES_LENGTH = (n * _PLANE for n in (0, 1, 2, 3, 6))


@wp.struct
class Gradients:
    """Planes over the screen. Each value comes times closeness, which makes it linear there."""

    closeness: wp.vec3
    u: wp.vec3
    v: wp.vec3
    lit: wp.mat33


@wp.struct
class _LightOnCorner:
    light: Light
    corner: int


@inlined
def fit_gradients(work: wp.ref[Work], leaders: int) -> None:
    """Each leader gets a row, which `row_of_leader` names."""
    _ask_for_corners(work, 0, 0, leaders)
    _fetch_corners(work, 0, 0, leaders)
    for index in range(count_of(work.scene.lights)):
        light = light_in_shot(work, index)
        for corner in range(0, 3 * _CORNER, _CORNER):
            _add_light(work, _LightOnCorner(light, corner), 0, leaders)
    _fit_planes(work, 0, 0, leaders)


@inlined
def gradients_in(work: wp.ref[Work], row: int) -> Gradients:
    planes = work.scratch.planes
    return Gradients(
        read3(planes, _CLOSENESS, STRIP_COLUMN, row),
        read3(planes, _U, STRIP_COLUMN, row),
        read3(planes, _V, STRIP_COLUMN, row),
        wp.matrix_from_rows(
            read3(planes, _RED, STRIP_COLUMN, row),
            read3(planes, _RED + _PLANE, STRIP_COLUMN, row),
            read3(planes, _RED + 2 * _PLANE, STRIP_COLUMN, row),
        ),
    )


@across_lanes
def _ask_for_corners(work: wp.ref[Work], _: int, row: int) -> None:
    index, triangle = _led_by(work, work.scratch.chosen[row])
    mesh = words_at(work.assets[work.scene.geoms[index].mesh])
    prefetch(wp.address_of(mesh[row_of_triangle(triangle)]), 1)
    prefetch(wp.address_of(mesh[row_of_triangle(triangle) + ROW_WORDS - 1]), 1)
    for column in range(wp.static(POSITION_WORDS // CLUSTER_SIZE)):
        prefetch(wp.address_of(mesh[word_of_triangle(triangle) + column * CLUSTER_SIZE]), 1)


@inlined
def _led_by(work: wp.ref[Work], leader: int) -> tuple[int, int]:
    """A geom, and a triangle of its mesh."""
    both, bits = work.scratch.fragment_triangle[leader], work.scenery.triangle_bits
    return both >> bits, both & ((1 << bits) - 1)


@across_lanes
def _fetch_corners(work: wp.ref[Work], _: int, row: int) -> None:
    scratch = work.scratch
    leader = scratch.chosen[row]
    scratch.row_of_leader[leader] = row
    index, triangle = _led_by(work, leader)
    geom, to_camera = work.scene.geoms[index], stored_frame(scratch.to_camera, index)
    mesh = words_at(work.assets[geom.mesh])
    word, own_row = word_of_triangle(triangle), tail(mesh, row_of_triangle(triangle))
    paint = work.geoms_in_shot[index]
    rgb = wp.vec3(paint.red, paint.green, paint.blue) * work.layer.dimming
    write3(scratch.corners, _RGB, STRIP_COLUMN, row, rgb)
    scratch.corners[_SPECULAR + row] = geom.specular
    scratch.corners[_SHININESS + row] = geom.shininess
    scratch.textures[row] = work.assets[geom.texture]
    for corner in range(3):
        own = corner * _CORNER
        pos = transform(to_camera, stored_position(mesh, word, corner))
        normal = _unpack_normal(own_row[NORMALS + corner])
        write3(scratch.corners, own + _POS, STRIP_COLUMN, row, pos)
        write3(scratch.corners, own + _NORMAL, STRIP_COLUMN, row, unit(to_camera.rot @ normal))
        write3(scratch.corners, own + _LIT, STRIP_COLUMN, row, geom.emission * rgb)
        for axis in range(2):
            value = from_bits(own_row[TEXCOORDS + 2 * corner + axis])
            scratch.corners[own + _UV + axis * STRIP_COLUMN + row] = value


@inlined
def _unpack_normal(word: int) -> wp.vec3:
    x, y, z = word & 1023, (word >> 10) & 1023, word >> 20
    return wp.vec3(float(x - 512), float(y - 512), float(z - 512))


@across_lanes
def _add_light(work: wp.ref[Work], given: _LightOnCorner, row: int) -> None:
    corners, own = work.scratch.corners, given.corner
    surface = Surface(
        read3(corners, own + _POS, STRIP_COLUMN, row),
        read3(corners, own + _NORMAL, STRIP_COLUMN, row),
        read3(corners, _RGB, STRIP_COLUMN, row),
        corners[_SPECULAR + row],
        corners[_SHININESS + row],
    )
    lit = read3(corners, own + _LIT, STRIP_COLUMN, row) + reflected(given.light, surface)
    write3(corners, own + _LIT, STRIP_COLUMN, row, lit)


@across_lanes
def _fit_planes(work: wp.ref[Work], _: int, row: int) -> None:
    corners, table = work.scratch.corners, work.scratch.planes
    on_screen, colours = wp.mat33(), wp.mat33()
    for corner in range(3):
        own = corner * _CORNER
        on_screen[corner] = project(work.lens, read3(corners, own + _POS, STRIP_COLUMN, row))
        colours[corner] = saturate(read3(corners, own + _LIT, STRIP_COLUMN, row))
    planes = planes_of(on_screen[0], on_screen[1], on_screen[2])
    # The first corner's value, and then the steps from it to the others.
    basis = wp.matrix_from_rows(planes.closeness, planes.weights[1], planes.weights[2])
    basis *= 1.0 / planes.determinant
    write3(table, _CLOSENESS, STRIP_COLUMN, row, basis[0])
    for axis in range(2):
        values = read3(corners, _UV + axis * STRIP_COLUMN, _CORNER, row)
        write3(table, _U + axis * _PLANE, STRIP_COLUMN, row, _steps(values) @ basis)
    for channel in range(3):
        values = wp.transpose(colours)[channel]
        write3(table, _RED + channel * _PLANE, STRIP_COLUMN, row, _steps(values) @ basis)


@inlined
def _steps(values: wp.vec3) -> wp.vec3:
    return wp.vec3(values[0], values[1] - values[0], values[2] - values[0])
