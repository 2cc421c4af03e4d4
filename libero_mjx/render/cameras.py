"""`render` for a set of tasks: picks the renderer, and loads what it needs on first use."""

import ctypes
import functools
import logging
import platform
import weakref
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from libero_mjx._jax.batching import for_each_env, over_envs, require_host
from libero_mjx._jax.tables import Array, row, stack_padded
from libero_mjx._util.names import RENDERERS, camera_names
from libero_mjx.errors import InvalidTypeError, InvalidValueError, UnknownNameError, unknown
from libero_mjx.render import gl_context
from libero_mjx.render.camera import Camera, Size, checked_camera, height_and_width, varied_camera
from libero_mjx.render.detail import compile_coarse
from libero_mjx.render.opengl import OpenGlRenderer
from libero_mjx.render.sensor import sensed
from libero_mjx.render.stage import (
    FORMATS,
    Props,
    Shot,
    appearance_of,
    compose,
    instance_names,
    props_of,
    visual_scene,
)
from libero_mjx.scene.arenas import arena_of
from libero_mjx.scene.frames import Frame, Frames, locate
from libero_mjx.scene.scenes import Scenes
from libero_mjx.state import State
from libero_mjx.variation import Variation

_ROBOT_CAMERAS = ("eye_in_hand", "robotview")
_ARENA_CAMERAS = ("agentview", "frontview", "birdview", "sideview")

_log = logging.getLogger("libero_mjx")


class Renderer(Protocol):
    def draw(self, scene: jax.Array, shots: Shot, size: tuple[int, int], output: str) -> jax.Array:
        """Upright pictures of a batch. Segmentation gives the drawn geom's index, or -1."""
        ...


class CameraSettings(NamedTuple):
    cameras: bool | str | Sequence[str] | None = None
    image_size: Size = 128
    renderer: str = "auto"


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
        self.observed = list(map(self.checked_name, camera_names(observed)))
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
            f"{name}_rgb": self.render(state, name, self._observed_size) for name in self.observed
        }

    def camera(self, state: State, name: str) -> Camera:
        self._scenes.check_one_env(state.qpos)
        return self._camera(self.checked_name(name), _view_of(state))

    def render(
        self,
        state: State,
        camera: str | Camera,
        size: Size,
        output: str = "rgb",
        light: ArrayLike = 1.0,
        tint: Mapping[str, ArrayLike] | None = None,
    ) -> jax.Array:
        """`light` and `tint` are factors on those of the state's variation."""
        self._scenes.check_one_env(state.qpos)
        shape = height_and_width(size)
        if output not in FORMATS:
            raise unknown("output", output, FORMATS)
        tints = self.tinted(np.ones(state.variation.tint.shape, np.float32), tint, state.task_id)
        factors = rgb_factors("light", light), tints
        if isinstance(camera, Camera):
            number, camera = len(self.names), checked_camera(camera)
        else:
            number, camera = self.names.index(self.checked_name(camera)), self.camera(state, camera)
        return self._render(shape, output, _view_of(state), camera, number, *factors)

    def tinted(
        self, tints: ArrayLike, given: Mapping[str, ArrayLike] | None, task_id: jax.Array
    ) -> jax.Array:
        """`tints`, which has a row for each instance, with the rows that `given` names replaced."""
        if not isinstance(given, Mapping | None):
            raise InvalidTypeError(
                f"tint is a dict of factors by name, not {type(given).__name__}."
            )
        tints = jnp.asarray(tints)
        names = list(map(instance_names, self._specs))
        for name, colour in (given or {}).items():
            if not any(name in held for held in names):
                raise unknown("instance", name, {name for held in names for name in held})
            places = np.array([held.index(name) if name in held else len(tints) for held in names])
            place = row(places[self._scene_of_task], task_id)
            tints = tints.at[place].set(rgb_factors(f"tint[{name!r}]", colour), mode="drop")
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
    def _camera_frames(self) -> dict[str, tuple[Frame, float]]:
        def frame(model: mujoco.MjModel, name: str) -> tuple[Frame, float]:
            camera = model.camera(f"robot0_{name}" if name in _ROBOT_CAMERAS else name)
            return Frames(model).on_body(camera.bodyid[0], camera.pos, camera.quat), camera.fovy[0]

        return {name: stack_padded([frame(m, name) for m in self._models]) for name in self.names}

    @functools.cached_property
    def _stage(self) -> tuple[Props, Renderer]:
        props = stack_padded(list(map(props_of, self._specs, self._models)))
        self._camera_frames  # noqa: B018  (read before a renderer writes to the models)
        if self.renderer.startswith("opengl"):
            return props, OpenGlRenderer(self._models)
        from libero_mjx.render.warp import WarpRenderer

        return props, WarpRenderer(
            self._models, self._scene_of_task, smooth=self.renderer == "warp"
        )

    def _labels(self) -> Array:
        """What a segmentation holds, by scene and drawn geom."""
        return self._stage[0].instance

    def _locate_camera(self, name: str, view: "_View") -> Camera:
        frames, of_task = self._camera_frames[name], self._scene_of_task

        def of_env(view: _View) -> Camera:
            frame, fovy = row(frames, row(of_task, view.task_id))
            pos, quat = locate(frame, view.qpos, view.fixture_poses)
            camera = Camera(pos, quat, jnp.asarray(fovy))
            return varied_camera(camera, view.variation) if name == "agentview" else camera

        return over_envs(for_each_env(of_env))(view)

    def _render_env(
        self,
        size: tuple[int, int],
        output: str,
        view: "_View",
        camera: Camera,
        camera_number: int,
        light: jax.Array,
        tints: jax.Array,
    ) -> jax.Array:
        props, renderer = self._stage[0], weakref.proxy(self._stage[1])

        def shot(scene: jax.Array, view: _View, camera: Camera) -> Shot:
            return compose(row(props, scene), view.qpos, view.fixture_poses, camera, view.variation)

        def draw(scene: jax.Array, view: _View, camera: Camera) -> jax.Array:
            return renderer.draw(scene, for_each_env(shot)(scene, view, camera), size, output)

        own = view.variation
        lit = own.changed(light=own.light * light, tint=own.tint * tints)
        scene = row(self._scene_of_task, view.task_id)
        picture = over_envs(draw)(scene, view._replace(variation=lit), camera)
        if output == "segmentation":
            return jnp.where(picture < 0, 0, row(self._labels(), (scene, picture)))
        return sensed(picture, own, view.steps, camera_number) if output == "rgb" else picture


class _View(NamedTuple):
    """The fields of a state that its pictures depend on."""

    task_id: jax.Array
    qpos: jax.Array
    fixture_poses: jax.Array
    variation: Variation
    steps: jax.Array


def _view_of(state: State) -> _View:
    return _View(*(getattr(state, name) for name in _View._fields))


def rgb_factors(name: str, value: ArrayLike) -> jax.Array:
    colour = jnp.asarray(value, jnp.float32)
    if colour.shape not in ((), (3,)):
        raise InvalidValueError(f"{name} is one factor or three (RGB), not shape {colour.shape}.")
    return jnp.broadcast_to(colour, 3)
