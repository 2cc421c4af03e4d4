"""MuJoCo's classic renderer, which is what upstream draws with."""

import contextlib
import weakref
from collections.abc import Iterator, Sequence

import jax
import mujoco
import numpy as np

from libero_mjx._jax.tables import take
from libero_mjx.render import gl_context
from libero_mjx.render.camera import Camera
from libero_mjx.render.hidden_sites import add_shadow_casters, shadow_casters
from libero_mjx.render.stage import DRAWN_GROUP, FLAT_GEOMS, FORMATS, Shot, drawn_geoms


class OpenGlRenderer:
    def __init__(self, models: Sequence[mujoco.MjModel]) -> None:
        self._painters = [_Painter(model) for model in models]

    def draw(self, scene: jax.Array, shots: Shot, size: tuple[int, int], output: str) -> jax.Array:
        channels, dtype = FORMATS[output]
        pictures = jax.ShapeDtypeStruct((len(scene), *size, *channels), dtype)
        # Weakly, so that JAX's caches do not keep hundreds of megabytes of textures alive.
        painters = [weakref.proxy(painter) for painter in self._painters]

        def paint_all(scene: np.ndarray, shots: Shot, axes: np.ndarray) -> np.ndarray:
            gl_context.context().make_current()
            result = np.zeros(pictures.shape, dtype)
            for env, index in enumerate(scene):
                shot = take(shots, env)
                result[env] = painters[index].paint(shot, axes[env], size, output)[::-1]
            return result

        def on_host(*arrays: object) -> np.ndarray:
            return gl_context.thread().submit(paint_all, *jax.tree.map(np.asarray, arrays)).result()

        axes = jax.vmap(Camera.axes)(shots.camera)
        return jax.pure_callback(on_host, pictures, scene, shots, axes)


class _Painter:
    """Draws one scene. Only for calls on the OpenGL thread."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        mujoco.mj_kinematics(model, self._data)
        mujoco.mj_comPos(model, self._data)
        mujoco.mj_camlight(model, self._data)
        self._geoms = drawn_geoms(model)
        materials = model.geom_matid[self._geoms]
        is_flat = np.isin(model.geom_type[self._geoms], FLAT_GEOMS)
        self._mirrors = is_flat & (materials >= 0) & (model.mat_reflectance[materials] > 0)
        self._has_shadows = bool(model.light_castshadow.any())
        self._casters = shadow_casters(model, self._data) if self._has_shadows else []
        self._scene = mujoco.MjvScene(model, model.ngeom + len(self._casters))
        self._options = mujoco.MjvOption()
        self._options.geomgroup = np.arange(len(self._options.geomgroup)) == DRAWN_GROUP
        # Every picture is taken with camera 0, moved to where the shot says.
        self._camera = mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        self._context: mujoco.MjrContext | None = None

    def paint(
        self, shot: Shot, camera_axes: np.ndarray, size: tuple[int, int], output: str
    ) -> np.ndarray:
        """The picture, bottom row first. Segmentation gives the drawn geom's index, or -1."""
        with _restored(self._model.geom_rgba, self._model.geom_group, self._model.cam_fovy):
            self._arrange(shot, camera_axes, size)
        scene, context = self._scene, self._context_for(size)
        if output == "rgb":
            add_shadow_casters(self._data, self._casters, scene)
        for flag in (mujoco.mjtRndFlag.mjRND_SEGMENT, mujoco.mjtRndFlag.mjRND_IDCOLOR):
            scene.flags[flag] = output == "segmentation"
        viewport = mujoco.MjrRect(0, 0, size[1], size[0])
        mujoco.mjr_render(viewport, scene, context)
        if output == "depth":
            depth = np.empty(size, np.float32)
            mujoco.mjr_readPixels(None, depth, viewport, context)
            near, far = scene.camera[0].frustum_near, scene.camera[0].frustum_far
            return near * far / (near + depth * (far - near))
        rgb = np.empty((*size, 3), np.uint8)
        mujoco.mjr_readPixels(rgb, None, viewport, context)
        if output == "rgb":
            return rgb
        geoms = [geom.objid for geom in scene.geoms[: scene.ngeom]]
        return np.append(-1, np.searchsorted(self._geoms, geoms))[rgb @ (1, 256, 256**2)]

    def _arrange(self, shot: Shot, camera_axes: np.ndarray, size: tuple[int, int]) -> None:
        model, data, geoms = self._model, self._data, self._geoms
        data.geom_xpos[geoms] = shot.geom_pos[: len(geoms)]
        for geom, quat in zip(geoms, np.asarray(shot.geom_quat, float), strict=False):
            mujoco.mju_quat2Mat(data.geom_xmat[geom], quat)
        model.geom_rgba[geoms] = shot.geom_rgba[: len(geoms)]
        data.cam_xpos[0], data.cam_xmat[0] = shot.camera.pos, camera_axes.T.ravel()
        model.cam_fovy[0] = shot.camera.fovy
        if not self._has_shadows:  # what is out of view can cast one into it
            self._skip_unseen(shot, camera_axes, size)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, data, self._options, None, self._camera, everything, self._scene
        )
        for light in self._scene.lights[: self._scene.nlight]:
            for part in (light.ambient, light.diffuse, light.specular):
                part *= shot.headlight if light.headlight else shot.light

    def _skip_unseen(self, shot: Shot, camera_axes: np.ndarray, size: tuple[int, int]) -> None:
        """Hides geoms whose bounding box is out of view. MuJoCo would transform every vertex."""
        model, data, geoms = self._model, self._data, self._geoms
        up = np.tan(np.radians(shot.camera.fovy) / 2)
        side = up * size[1] / size[0]
        outward = np.array([[1, 0, side], [-1, 0, side], [0, 1, up], [0, -1, up]]) @ camera_axes
        normals = outward @ data.geom_xmat[geoms].reshape(-1, 3, 3)
        centre, half_size = model.geom_aabb[geoms, None, :3], model.geom_aabb[geoms, None, 3:]
        gaps = (data.geom_xpos[geoms] - shot.camera.pos) @ outward.T
        is_seen = (gaps + (normals * centre - abs(normals) * half_size).sum(2) < 0).all(1)
        # A mirror in view shows what is outside it.
        model.geom_group[geoms] = np.where(is_seen | is_seen[self._mirrors].any(), DRAWN_GROUP, 5)

    def _context_for(self, size: tuple[int, int]) -> mujoco.MjrContext:
        height, width = size
        if self._context is None:
            if not self._has_shadows:
                self._model.vis.quality.shadowsize = 0
            self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
            self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
            weakref.finalize(self, _free, self._context)
        if (self._context.offHeight, self._context.offWidth) != size:
            mujoco.mjr_resizeOffscreen(width, height, self._context)
        # Every time, since the scenes of all envs share one OpenGL context.
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        return self._context


@contextlib.contextmanager
def _restored(*arrays: np.ndarray) -> Iterator[None]:
    """Others read the model too, and it is too large to copy."""
    before = [array.copy() for array in arrays]
    try:
        yield
    finally:
        for array, values in zip(arrays, before, strict=True):
            array[:] = values


def _free(context: mujoco.MjrContext) -> None:
    with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
        gl_context.thread().submit(context.free)
