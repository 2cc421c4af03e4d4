"""`render` for a set of tasks: picks the renderer, and loads what it needs on first use."""

import ctypes
import functools
import logging
import platform
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx.batching import for_each_env, over_envs, require_host
from libero_mjx.errors import InvalidValueError, UnknownNameError, unknown
from libero_mjx.names import RENDERERS, camera_names
from libero_mjx.render import gl_context
from libero_mjx.render.camera import Camera, Size, height_and_width
from libero_mjx.render.detail import compile_coarse
from libero_mjx.render.opengl import OpenGlRenderer
from libero_mjx.render.stage import (
    FORMATS,
    Look,
    Shot,
    appearance_of,
    compose,
    instance_names,
    props_of,
    visual_scene,
)
from libero_mjx.scene.arenas import arena_of
from libero_mjx.scene.frames import Frames, locate
from libero_mjx.scene.scenes import Scenes
from libero_mjx.simulation import check_one_env
from libero_mjx.state import State
from libero_mjx.tables import row, stack_padded

_ROBOT_CAMERAS = ("eye_in_hand", "robotview")
_ARENA_CAMERAS = ("agentview", "frontview", "birdview", "sideview")

_log = logging.getLogger("libero_mjx")


class Renderer(Protocol):
    def draw(self, scene: jax.Array, shots: Shot, size: tuple[int, int], output: str) -> jax.Array:
        """Upright pictures of a batch. Segmentation gives the drawn geom's index, or -1."""
        ...


class CameraSettings(NamedTuple):
    cameras: bool | str | Sequence[str] | None
    image_size: Size
    renderer: str


class Cameras:
    def __init__(self, scenes: Scenes, settings: CameraSettings, prefer_device: bool) -> None:
        observed, size, renderer = settings
        if renderer not in RENDERERS:
            raise unknown("renderer", renderer, RENDERERS)
        if renderer.startswith("opengl"):
            require_host("OpenGL")
            gl_context.require()
        self._scenes = scenes
        self._asked_for = renderer
        self._prefer_device = prefer_device
        appearances = list(map(appearance_of, scenes.specs))
        distinct = list(dict.fromkeys(appearances))
        self._specs = [scenes.specs[appearances.index(each)] for each in distinct]
        self._scene_of_task = np.array(list(map(distinct.index, appearances)), np.int32)
        arenas = [arena_of(spec).cameras for spec in self._specs]
        everywhere = [name for name in arenas[0] if all(name in cameras for cameras in arenas)]
        self.names = tuple(dict.fromkeys([*_ARENA_CAMERAS, *_ROBOT_CAMERAS, *everywhere]))
        self._observed = list(map(self.checked_name, camera_names(observed)))
        self._observed_size = height_and_width(size)
        self._camera = jax.jit(self._locate_camera, static_argnums=0)
        self._render = jax.jit(self._render_env, static_argnums=(0, 1))

    @functools.cached_property
    def renderer(self) -> str:
        if self._asked_for != "auto":
            return self._asked_for
        if not self._prefer_device and gl_context.backend():
            _log.warning(
                "libero_mjx: rendering with 'opengl' (%s), as upstream does.", gl_context.backend()
            )
            return "opengl"
        _log.warning(
            "libero_mjx: rendering with 'warp', %s. Its pictures differ slightly from upstream's; "
            "renderer='opengl' matches them.",
            "on the GPU" if self._prefer_device else "since there is no OpenGL here",
        )
        return "warp"

    def release(self) -> None:
        """Frees the meshes and textures now: JAX's caches keep this object for a while."""
        for name in ("_models", "_stage"):
            vars(self).pop(name, None)

    @property
    def are_observed(self) -> bool:
        """Whether `state.obs` holds pictures."""
        return bool(self._observed)

    def checked_name(self, name: str) -> str:
        short = name.removeprefix("robot0_") if isinstance(name, str) else name
        if short not in self.names:
            raise UnknownNameError(
                f"Unknown camera {name!r}. Valid names: {', '.join(self.names)}."
            )
        return short

    def observe(self, state: State) -> dict[str, jax.Array]:
        """The pictures that go into `state.obs`."""
        return {
            f"{name}_rgb": self.render(state, name, self._observed_size, "rgb", 1.0, None)
            for name in self._observed
        }

    def camera(self, state: State, name: str) -> Camera:
        check_one_env(self._scenes, state)
        return self._camera(self.checked_name(name), state.task_id, state.qpos, state.fixture_poses)

    def render(
        self,
        state: State,
        camera: str | Camera,
        size: Size,
        output: str,
        light: Any,
        tint: Mapping[str, Any] | None,
        **changes: Any,
    ) -> jax.Array:
        """`changes` are other fields of `Look`."""
        check_one_env(self._scenes, state)
        shape = height_and_width(size)
        if output not in FORMATS:
            raise unknown("output", output, FORMATS)
        light, tints = _colour("light", light), self._tints(tint or {})
        if not isinstance(camera, Camera):
            camera = self.camera(state, camera)
        camera = Camera(
            *(jnp.asarray(x, jnp.float32) for x in (camera.pos, camera.quat, camera.fovy))
        )
        if (shapes := jax.tree.map(jnp.shape, camera)) != Camera((3,), (4,), ()):  # type: ignore[arg-type]
            raise InvalidValueError(
                f"A camera's fields have shapes (3,), (4,) and (), not {shapes}."
            )
        if not isinstance(camera.fovy, jax.core.Tracer) and not 0 < float(camera.fovy) < 180:
            raise InvalidValueError(f"fovy must lie between 0 and 180 degrees, not {camera.fovy}.")
        look = Look(light, light, tints, np.eye(3, dtype=np.float32), np.float32(0))
        where = state.task_id, state.qpos, state.fixture_poses
        return self._render(shape, output, *where, camera, look._replace(**changes))

    def _tints(self, tint: Mapping[str, Any]) -> jax.Array:
        """RGB factors for each scene and instance."""
        names = [instance_names(spec) for spec in self._specs]
        tints = jnp.ones((len(names), max(map(len, names)), 3), jnp.float32)
        for name, colour in tint.items():
            places = [(scene, held.index(name)) for scene, held in enumerate(names) if name in held]
            if not places:
                raise unknown("instance", name, {name for held in names for name in held})
            tints = tints.at[tuple(np.transpose(places))].set(_colour(f"tint[{name!r}]", colour))
        return tints

    @functools.cached_property
    def _models(self) -> list[mujoco.MjModel]:
        compile_scene = compile_coarse if self.renderer == "opengl_fast" else mujoco.MjSpec.compile
        if self.renderer.startswith("warp"):
            from libero_mjx.render.warp import compile_for_rays as compile_scene
        models = [compile_scene(visual_scene(spec)) for spec in self._specs]
        # MuJoCo would keep a copy of every mesh and texture, up to 500 MB.
        mujoco.mj_clearCache(mujoco.mj_getCache())
        # And glibc would keep what the compiler and dropped envs have freed: gigabytes in the end.
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
        return models

    @functools.cached_property
    def _camera_frames(self) -> dict[str, Any]:
        def frame(model: mujoco.MjModel, name: str) -> Any:
            camera = model.camera(f"robot0_{name}" if name in _ROBOT_CAMERAS else name)
            return Frames(model).on_body(camera.bodyid[0], camera.pos, camera.quat), camera.fovy[0]

        return {name: stack_padded([frame(m, name) for m in self._models]) for name in self.names}

    @functools.cached_property
    def _stage(self) -> tuple[Any, Renderer]:
        props = stack_padded(list(map(props_of, self._specs, self._models)))
        self._camera_frames  # noqa: B018  (read before a renderer writes to the models)
        if self.renderer.startswith("opengl"):
            return props, OpenGlRenderer(self._models)
        from libero_mjx.render.warp import WarpRenderer

        return props, WarpRenderer(
            self._models, self._scene_of_task, smooth=self.renderer == "warp"
        )

    def _locate_camera(self, name: str, *where: jax.Array) -> Camera:
        frames, of_task = self._camera_frames[name], self._scene_of_task

        def of_env(task_id: jax.Array, qpos: jax.Array, fixture_poses: jax.Array) -> Camera:
            frame, fovy = row(frames, row(of_task, task_id))
            pos, quat = locate(frame, qpos, fixture_poses)
            return Camera(pos, quat, fovy)

        return over_envs(for_each_env(of_env))(*where)

    def _render_env(
        self, size: tuple[int, int], output: str, task_id: jax.Array, *inputs: Any
    ) -> jax.Array:
        props, renderer = self._stage[0], weakref.proxy(self._stage[1])

        def shot(scene: jax.Array, *inputs: Any) -> Shot:
            qpos, fixture_poses, camera, look = inputs
            look = look._replace(tints=look.tints[scene])
            return compose(row(props, scene), qpos, fixture_poses, camera, look)

        def draw(scene: jax.Array, *inputs: Any) -> jax.Array:
            return renderer.draw(scene, for_each_env(shot)(scene, *inputs), size, output)

        scene = row(self._scene_of_task, task_id)
        picture = over_envs(draw)(scene, *inputs)
        if output == "segmentation":
            return jnp.where(picture < 0, 0, row(props.instance, (scene, picture)))
        return picture


def _colour(name: str, value: Any) -> jax.Array:
    colour = jnp.asarray(value, jnp.float32)
    if colour.shape not in ((), (3,)):
        raise InvalidValueError(f"{name} is one factor or three (RGB), not shape {colour.shape}.")
    return jnp.broadcast_to(colour, 3)
