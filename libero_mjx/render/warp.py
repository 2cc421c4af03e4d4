"""MuJoCo Warp's batch ray tracer, on the device, made to shade as OpenGL does.

OpenGL clamps a surface's lighting and then multiplies it by the texture. Warp multiplies first,
which washes out every lit table. So a picture is two passes, one for each factor.
"""

import copy
import functools
import itertools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import warp as wp
from mujoco.mjx.third_party import mujoco_warp as mjw

from libero_mjx._jax.groups import by_scene, shares_of
from libero_mjx._warp.quiet import quieten_warp
from libero_mjx.render.camera import Camera
from libero_mjx.render.detail import prefilter_textures, triangle_areas
from libero_mjx.render.stage import DRAWN_GROUP, FORMATS, OUT_OF_SIGHT, Shot, drawn_geoms

# This many take half a gigabyte. Sixteen times as many would not fit in one array of Warp's.
_PIXELS_AT_ONCE = 2**26
_LARGE_TRIANGLE = 0.02  # m²

# JAX keeps what it calls for good, so it gets only a number, and memory goes when the env does.
_TRACERS: "weakref.WeakValueDictionary[int, _Tracer]" = weakref.WeakValueDictionary()
_TRACER_NUMBERS = itertools.count()


def compile_for_rays(scene: mujoco.MjSpec) -> mujoco.MjModel:
    # Warp builds the headlight into its kernel. An ordinary light can differ by env and pass.
    headlight = scene.visual.headlight
    scene.worldbody.add_light(
        name="headlight",
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        castshadow=False,
        **{part: getattr(headlight, part) for part in ("ambient", "diffuse", "specular")},
    )
    headlight.active = False
    model = scene.compile()
    # At zero shininess OpenGL spreads the highlight over the whole surface, and Warp drops it.
    model.mat_shininess[:] = model.mat_shininess.clip(min=1e-5)
    # OpenGL lights vertices, so it all but misses a highlight that falls inside a large triangle.
    for geom in drawn_geoms(model):
        if model.geom_dataid[geom] >= 0 and model.geom_matid[geom] >= 0:
            areas = triangle_areas(model, model.geom_dataid[geom])
            if np.average(areas, weights=areas) > _LARGE_TRIANGLE:
                model.mat_specular[model.geom_matid[geom]] = 0
    return model


class WarpRenderer:
    def __init__(
        self, models: Sequence[mujoco.MjModel], scene_of_task: np.ndarray, smooth: bool
    ) -> None:
        quieten_warp()
        self._smooth = smooth
        self._shares = shares_of(scene_of_task)
        self._models = models
        self._tracers: dict[tuple[int, tuple[int, int], str], _Tracer] = {}

    def draw(self, scene: jax.Array, shots: Shot, size: tuple[int, int], output: str) -> jax.Array:
        keys = [(index, size, output) for index in range(len(self._models))]
        for key in keys:
            if key not in self._tracers:
                self._tracers[key] = _Tracer(self._models[key[0]], size, output, self._smooth)
        channels, dtype = FORMATS[output]
        blank = jnp.zeros((len(scene), *size, *channels), dtype)
        functions = [self._tracers[key].draw for key in keys]
        most = max(1, _PIXELS_AT_ONCE // (size[0] * size[1]))
        return by_scene(functions, self._shares, scene, shots, blank, largest_group=most)


class _Tracer:
    """One scene at one size."""

    def __init__(
        self, model: mujoco.MjModel, size: tuple[int, int], output: str, smooth: bool
    ) -> None:
        self._model, self._size, self._output = model, size, output
        # OpenGL takes four samples a pixel. Depth and labels cannot be averaged.
        self._samples_per_side = 2 if smooth and output == "rgb" else 1
        self._geoms = drawn_geoms(model)
        self._number = next(_TRACER_NUMBERS)
        _TRACERS[self._number] = self
        self.lock = threading.Lock()
        self._worlds: dict[tuple[int, str], _Worlds] = {}

    def draw(self, _is_real: jax.Array, shots: Shot) -> jax.Array:
        model, count = self._model, len(shots.light)

        def for_all_geoms(drawn: jax.Array) -> jax.Array:
            rows = np.searchsorted(self._geoms, np.arange(model.ngeom)).clip(
                max=len(self._geoms) - 1
            )
            return drawn[:, rows]

        # Rays stop at anything, so glass is left out.
        pos = jnp.where(shots.geom_rgba[..., 3:] < 0.5, OUT_OF_SIGHT, shots.geom_pos)
        axes = jax.vmap(Camera.axes)(shots.camera)
        directions = jnp.tile(np.array(model.light_dir, np.float32), (count, 1, 1))
        headlight = model.light("headlight").id
        factors = jnp.repeat(shots.light[:, None], model.nlight, 1)
        factors = factors.at[:, headlight].set(shots.headlight)
        (words,) = _trace(
            self._number,
            *map(for_all_geoms, (pos, shots.geom_quat, shots.geom_rgba)),
            shots.camera.pos[:, None],
            axes.mT[:, None],
            shots.camera.fovy[:, None],
            directions.at[:, headlight].set(-axes[:, 2]),
            np.float32(model.light_ambient) * factors,
            np.float32(model.light_diffuse) * factors,
            np.float32(model.light_specular) * factors,
            output_dims={"words": (2 * count * self._size[0] * self._size[1],)},
        )
        first, second = words.reshape(2, count, *self._size)
        if self._output == "rgb":
            shifts = np.array([16, 8, 0], np.uint32)
            light, texture = ((x[..., None] >> shifts) & 255 for x in (first, second))
            # Warp truncates each pass to a byte, which the halves added here make up for.
            return jnp.minimum(((2 * light + 1) * (2 * texture + 1) + 510) // 1020, 255).astype(
                jnp.uint8
            )
        if self._output == "depth":
            depth = jax.lax.bitcast_convert_type(first, jnp.float32)
            return jnp.where(depth > 0, depth, np.float32(model.vis.map.zfar * model.stat.extent))
        geom = jax.lax.bitcast_convert_type(words.reshape(count, *self._size, 2)[..., 0], jnp.int32)
        drawn_index = np.searchsorted(self._geoms, np.arange(model.ngeom)).astype(np.int32)
        return jnp.where(geom < 0, -1, jnp.asarray(drawn_index)[geom])

    def worlds(self, count: int) -> "_Worlds":
        """Made on first use, since a render context has one batch size and lives on one device."""
        key = count, wp.get_device().alias
        if key not in self._worlds:
            self._worlds[key] = _Worlds(
                self._model, count, self._size, self._output, self._samples_per_side
            )
        return self._worlds[key]


class _Worlds:
    def __init__(
        self,
        model: mujoco.MjModel,
        count: int,
        size: tuple[int, int],
        output: str,
        samples_per_side: int,
    ) -> None:
        self.output = output
        model = copy.copy(model)
        prefilter_textures(model, size[0])
        self.model = mjw.put_model(model)
        self.data = mjw.make_data(model, nworld=count, nconmax=1, njmax=1)
        self.data.light_xpos.assign(np.tile(np.array(model.light_pos, np.float32), (count, 1, 1)))
        self.context = mjw.create_render_context(
            model,
            nworld=count,
            cam_res=size[::-1],
            cam_active=[0],
            render_rgb=output == "rgb",
            render_depth=output == "depth",
            render_seg=output == "segmentation",
            enabled_geom_groups=[DRAWN_GROUP],
            render_skybox=True,
            samples_per_pixel=samples_per_side,
            use_precomputed_rays=False,  # the field of view is an input
        )
        self.textures = self.model.mat_texid
        self.no_textures = wp.full_like(self.textures, -1)
        self.white = wp.ones((1, model.ngeom), wp.vec4)
        self.dark = wp.zeros((1, model.nlight), wp.vec3)
        self.flat_light = wp.full((1, model.nlight), wp.vec3(1.0 / model.nlight))

    def render(self, into: Any, part: int) -> None:
        mjw.render(self.model, self.data, self.context)
        field = {"rgb": "rgb_data", "depth": "depth_data", "segmentation": "seg_data"}[self.output]
        source = getattr(self.context, field).view(wp.uint32).flatten()
        wp.copy(into, source, dest_offset=part * source.size)


@functools.partial(wp.jax_callable, graph_mode=wp.JaxCallableGraphMode.NONE)
def _trace(
    number: int,
    geom_pos: wp.array2d[wp.vec3],
    geom_quat: wp.array2d[wp.quat],
    geom_rgba: wp.array2d[wp.vec4],
    camera_pos: wp.array2d[wp.vec3],
    camera_rot: wp.array2d[wp.mat33],
    fovy: wp.array2d[float],
    light_dir: wp.array2d[wp.vec3],
    ambient: wp.array2d[wp.vec3],
    diffuse: wp.array2d[wp.vec3],
    specular: wp.array2d[wp.vec3],
    words: wp.array[wp.uint32],
) -> None:
    """Refits and renders in one call. With two, XLA could run another refit between them."""
    tracer = _TRACERS[number]
    with tracer.lock:
        worlds = tracer.worlds(len(fovy))  # type: ignore[arg-type]
        model, data = worlds.model, worlds.data
        data.geom_xpos, data.geom_xquat, data.light_xdir = geom_pos, geom_quat, light_dir
        data.cam_xpos, data.cam_xmat, model.cam_fovy = camera_pos, camera_rot, fovy
        model.geom_rgba, model.mat_texid = geom_rgba, worlds.no_textures
        model.light_ambient, model.light_diffuse, model.light_specular = ambient, diffuse, specular
        mjw.refit_bvh(model, data, worlds.context)
        worlds.render(words, 0)
        if worlds.output == "rgb":
            model.geom_rgba, model.mat_texid = worlds.white, worlds.textures
            model.light_ambient = worlds.flat_light
            model.light_diffuse = model.light_specular = worlds.dark
            worlds.render(words, 1)
