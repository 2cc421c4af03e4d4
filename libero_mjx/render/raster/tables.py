"""Turns compiled scenes into the tables that the kernel reads."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from libero_mjx._warp.packing import PackedArrays, array_fields, lay_out, records
from libero_mjx.errors import InvalidValueError
from libero_mjx.render.raster import coverage, data, fragments, gradients
from libero_mjx.render.raster.assets import ASSETS
from libero_mjx.render.raster.clusters import sphere_around
from libero_mjx.render.raster.data import BLANK, NOTHING, Geom, Light, Scene, Scenery, Scratch
from libero_mjx.render.raster.geometry import FRAME_WORDS
from libero_mjx.render.raster.kernel import DIRECTORY_BYTES
from libero_mjx.render.raster.looks import look_of, sky
from libero_mjx.render.raster.meshes import curved_mesh, details_of, flat_mesh
from libero_mjx.render.raster.mipmaps import packed_texture
from libero_mjx.render.stage import FLAT_GEOMS, drawn_geoms, rgba_of

TOLERANCE = 0.02  # pixels
_CACHE_LINE = 64
_SLACK = 256  # loops run on past the end of a row, and `list_flagged` reads whole blocks
_MOST_LIGHTS = 8  # in OpenGL
SceneArrays = dict[str, np.ndarray]


class Tables(NamedTuple):
    words: np.ndarray
    scratch_bytes: int  # for one worker


def scene_arrays(model: mujoco.MjModel, tolerance: float = TOLERANCE) -> SceneArrays:
    """The fields of `Scene`. The model is not needed afterwards."""
    ASSETS.add(packed_texture, np.full((1, 1, 3), 255, np.uint8))  # it comes first, as BLANK
    textures = [ASSETS.add(packed_texture, _picture(model, index)) for index in range(model.ntex)]
    near, far = np.array([model.vis.map.znear, model.vis.map.zfar]) * model.stat.extent
    looks = [sky(model, far), *(look_of(model, geom, far) for geom in drawn_geoms(model))]
    meshes = [ASSETS.add(flat_mesh if x.is_flat else curved_mesh, *x.triangles) for x in looks]
    details = [details_of(ASSETS.words[mesh]) for mesh in meshes]
    counts = list(map(len, details))
    spheres = [sphere_around(look.triangles.positions.reshape(-1, 3)) for look in looks]
    geoms = records(
        Geom,
        len(looks),
        bounds={name: [sphere[name] for sphere in spheres] for name in spheres[0]},
        mesh=meshes,
        cluster_bounds=[data.CLUSTER_WORDS * levels["cluster_count"].sum() for levels in details],
        first_detail=np.cumsum(counts) - counts,
        detail_count=counts,
        texture=[BLANK if look.texture is None else textures[look.texture] for look in looks],
        specular=[look.specular for look in looks],
        shininess=[128 * look.shininess for look in looks],
        emission=[look.emission for look in looks],
    )
    triangle_bits = 31 - len(looks).bit_length()
    if geoms["cluster_bounds"].max() // data.CLUSTER_WORDS * data.CLUSTER_SIZE >> triangle_bits:
        raise InvalidValueError(
            f"A mesh has too many triangles to draw in a scene of {len(looks)} geoms. Simplify "
            "it, or use renderer='opengl'."
        )
    limits = {"near": near, "far": far, "triangle_bits": triangle_bits}
    return {
        "scenery": records(Scenery, 1, tolerance=tolerance, **limits, **_mirror(model)),
        "geoms": geoms,
        "details": np.concatenate(details),
        "lights": _lights(model),
    }


def build_tables(scenes: Sequence[SceneArrays]) -> Tables:
    packed = PackedArrays(len(scenes) * DIRECTORY_BYTES)
    lengths = _scratch_lengths(max(len(scene["geoms"]) for scene in scenes))
    scratch, scratch_bytes = lay_out(Scratch, lengths, _CACHE_LINE)
    directories = np.vstack([part for x in scenes for part in (packed.add(Scene, x), scratch)])
    packed.content[: directories.nbytes] = directories.tobytes()
    return Tables(np.frombuffer(packed.content, np.int32), scratch_bytes)


def _picture(model: mujoco.MjModel, texture: int) -> np.ndarray:
    shape = model.tex_height[texture], model.tex_width[texture], model.tex_nchannel[texture]
    return model.tex_data[model.tex_adr[texture] :][: np.prod(shape)].reshape(shape)[..., :3]


def _mirror(model: mujoco.MjModel) -> dict[str, float]:
    """MuJoCo lets only the first such geom reflect."""
    for index, geom in enumerate(drawn_geoms(model), start=data.SKY + 1):
        material, kind = model.geom_matid[geom], model.geom_type[geom]
        share = model.mat_reflectance[material] if material >= 0 else 0
        if share > 0 and kind in FLAT_GEOMS and rgba_of(model, geom)[3] >= data.OPAQUE:
            height = model.geom_size[geom, 2] if kind == mujoco.mjtGeom.mjGEOM_BOX else 0
            return {"mirror": index, "mirror_height": height, "reflectance": share}
    return {"mirror": NOTHING, "mirror_height": 0, "reflectance": 0}


def _lights(model: mujoco.MjModel) -> np.ndarray:
    def with_headlight(name: str) -> np.ndarray:
        return np.vstack([getattr(model.vis.headlight, name), getattr(model, f"light_{name}")])

    is_spot = np.append(False, model.light_type != mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
    direction = np.vstack([(0, 0, -1), model.light_dir0])
    place = np.vstack([(0, 0, 0), model.light_pos0])
    fading = np.vstack([(1, 0, 0), model.light_attenuation])
    lights = records(
        Light,
        1 + model.nlight,
        pos=np.where(is_spot[:, None], place, -direction),
        has_place=is_spot,
        direction=direction,
        **{name: with_headlight(name) for name in ("ambient", "diffuse", "specular")},
        attenuation=np.where(is_spot[:, None], fading, (1, 0, 0)),
        spot_cosine=np.where(is_spot, np.cos(np.radians(np.append([0], model.light_cutoff))), -2),
        spot_exponent=is_spot * np.append([0], model.light_exponent),
        is_headlight=np.arange(1 + model.nlight) == 0,
    )
    return lights[np.append(model.vis.headlight.active, model.light_active) > 0][:_MOST_LIGHTS]


def _scratch_lengths(geoms: int) -> dict[str, int]:
    """An array that is not named has an entry for each sample of a strip."""
    return dict.fromkeys(array_fields(Scratch), max(data.STRIP_COLUMN, geoms)) | {
        "to_camera": FRAME_WORDS * geoms,
        "reach": geoms,
        "order": geoms,
        "farthest": data.TILES_IN_ROW * data.REGION_HEIGHT // data.TILE_HEIGHT,
        "halving": 2 * data.ROW_SAMPLES,
        "sample_x": data.ROW_SAMPLES,
        "sample_y": data.ROW_SAMPLES,
        "closeness": 2 * data.REGION_SAMPLES + _SLACK,
        "triangle": data.REGION_SAMPLES + _SLACK,
        "colour": data.REGION_SAMPLES,
        "edges": coverage.EDGE_COLUMNS * data.CLUSTER_SIZE,
        "spans": coverage.SPAN_COLUMNS * data.CLUSTER_SIZE,
        "leaders": fragments.LEADER_SLOTS,
        "corners": gradients.CORNERS_LENGTH,
        "planes": gradients.PLANES_LENGTH,
    }
