"""`render` for a set of tasks: picks the renderer, and loads what it needs on first use."""

import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from libero_mjx._jax.batching import for_each_env, over_envs
from libero_mjx._jax.devices import on_cpu, require_host
from libero_mjx._jax.tables import row
from libero_mjx._util.names import RENDERERS, camera_names
from libero_mjx._warp.cuda import require_warp_on_device
from libero_mjx.errors import InvalidTypeError, InvalidValueError, UnknownNameError, unknown
from libero_mjx.render import choice, gl_context
from libero_mjx.render.camera import Camera, Size, checked_camera, height_and_width, varied_camera
from libero_mjx.render.loading import ROBOT_CAMERAS, Layout, Renderer, load
from libero_mjx.render.sensor import sensed
from libero_mjx.render.stage import FORMATS, Shot, appearance_of, compose, instance_names
from libero_mjx.render.task_sensor import TaskSensors
from libero_mjx.scene.arenas import arena_of
from libero_mjx.scene.frames import locate
from libero_mjx.scene.rewinding import POSES_DELAY, Rewinding
from libero_mjx.scene.scenes import Scenes
from libero_mjx.state import State
from libero_mjx.variation import Variation, joined_seed

_ARENA_CAMERAS = ("agentview", "frontview", "birdview", "sideview")
_OUTPUTS = (*FORMATS, "geom_segmentation")
_MOST_APPEARANCES = 128


class CameraSettings(NamedTuple):
    cameras: bool | str | Sequence[str] | None = None
    image_size: Size = 128
    renderer: str = "auto"


class Cameras:
    def __init__(
        self,
        scenes: Scenes,
        settings: CameraSettings,
        threads: int,
        rewinding: Rewinding | None = None,
    ) -> None:
        """With `rewinding`, pictures are as old as upstream's."""
        observed, size, renderer = settings
        if renderer not in RENDERERS:
            raise unknown("renderer", renderer, RENDERERS)
        if renderer.startswith("opengl"):
            require_host("OpenGL")
            gl_context.require()
        self._scenes, self._rewinding = scenes, rewinding
        self._asked_for = renderer
        self._is_on_cpu, self._threads = on_cpu(), threads
        samples, self._scene_of_task = scenes.distinct(lambda i: appearance_of(scenes.specs[i]))
        self._specs = [scenes.specs[task_id] for task_id in samples]
        # Zeros leave the agent's camera where its arena has it.
        self._views = np.array([s.perturbation.camera or np.zeros(7) for s in scenes.specs], "f4")
        self._sensors = TaskSensors(scenes.specs, scenes.is_loaded)
        arenas = [arena_of(spec).cameras for spec in self._specs]
        everywhere = [name for name in arenas[0] if all(name in cameras for cameras in arenas)]
        self.names = tuple(dict.fromkeys([*_ARENA_CAMERAS, *ROBOT_CAMERAS, *everywhere]))
        self.observed = list(map(self.checked_name, camera_names(observed)))
        self._observed_size = height_and_width(size)
        self._camera = jax.jit(self._locate_camera, static_argnums=0)
        self._render = jax.jit(self._render_env, static_argnums=(0, 1, 2))

    @functools.cached_property
    def renderer(self) -> str:
        is_named = self._asked_for != "auto"
        return self._asked_for if is_named else choice.automatic(self._is_on_cpu)

    @property
    def geom_names(self) -> tuple[tuple[str, ...], ...]:
        """For each task."""
        return tuple(self._loaded[0].geom_names[scene] for scene in self._scene_of_task)

    def release(self) -> None:
        """Frees the meshes and textures now: JAX's caches keep this object for a while."""
        vars(self).pop("_loaded", None)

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
        return self._camera(self.checked_name(name), self._view_of(state))

    def render(
        self,
        state: State,
        camera: str | Camera,
        size: Size,
        output: str = "rgb",
        light: ArrayLike = 1.0,
        tint: Mapping[str, ArrayLike] | None = None,
        is_corrupted: bool = True,
        moved_to: Camera | None = None,
    ) -> jax.Array:
        """`light` and `tint` are factors on those of the state's variation.

        Without `is_corrupted`, the task's own corruption of its pictures is left out.
        `moved_to` puts a named camera elsewhere, with its sensor.
        """
        self._scenes.check_one_env(state.qpos)
        shape = height_and_width(size)
        if output not in _OUTPUTS:
            raise unknown("output", output, _OUTPUTS)
        # Outside `jit`, each operation of JAX's would add a tenth to a small picture's time.
        factors = (
            {} if np.isscalar(light) and light == 1 else {"light": rgb_factors("light", light)}
        )
        if tint is not None:
            ones = np.ones(state.variation.tint.shape, np.float32)
            factors["tint"] = self.tinted(ones, tint, state.task_id)
        view = self._view_of(state)
        if isinstance(camera, Camera):
            number, camera = len(self.names), checked_camera(camera)
        else:
            name = self.checked_name(camera)
            number, camera = self.names.index(name), moved_to or self._camera(name, view)
        return self._render(shape, output, is_corrupted, view, camera, number, factors)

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
    def _loaded(self) -> tuple[Layout, Renderer]:
        if sum(spec.origin is not None for spec in self._specs) > _MOST_APPEARANCES:
            raise InvalidValueError(
                f"These tasks have {len(self._specs):,} sets of textures and lights, which would "
                f"not fit in memory together. Take at most {_MOST_APPEARANCES} at a time, as "
                "`evaluate` does by itself."
            )
        if not self.renderer.startswith("opengl"):
            require_warp_on_device(f"The renderer {self.renderer!r}")
        return load(self._specs, self._scene_of_task, self.names, self.renderer, self._threads)

    def _view_of(self, state: State) -> "_View":
        view = _View(*(getattr(state, name) for name in _View._fields))
        if self._rewinding:
            return view._replace(qpos=self._rewinding.qpos(state, POSES_DELAY))
        return view

    def _locate_camera(self, name: str, view: "_View") -> Camera:
        frames, of_task, views = self._loaded[0].cameras[name], self._scene_of_task, self._views

        def of_env(view: _View) -> Camera:
            frame, fovy = row(frames, row(of_task, view.task_id))
            pos, quat = locate(frame, view.qpos, view.fixture_poses)
            if name == "agentview" and views.any():
                own = row(views, view.task_id)
                pos, quat = jnp.where(own.any(), own[:3], pos), jnp.where(own.any(), own[3:], quat)
            camera = Camera(pos, quat, jnp.asarray(fovy))
            return varied_camera(camera, view.variation) if name == "agentview" else camera

        return over_envs(for_each_env(of_env))(view)

    def _render_env(
        self,
        size: tuple[int, int],
        output: str,
        is_corrupted: bool,
        view: "_View",
        camera: Camera,
        camera_number: int,
        factors: dict[str, jax.Array],
    ) -> jax.Array:
        props, renderer = self._loaded[0].props, weakref.proxy(self._loaded[1])
        drawn = output.removeprefix("geom_")

        def shot(scene: jax.Array, view: _View, camera: Camera) -> Shot:
            return compose(row(props, scene), view.qpos, view.fixture_poses, camera, view.variation)

        def draw(scene: jax.Array, view: _View, camera: Camera) -> jax.Array:
            return renderer.draw(scene, for_each_env(shot)(scene, view, camera), size, drawn)

        own = view.variation
        lit = own.changed(**{name: getattr(own, name) * factor for name, factor in factors.items()})
        scene = row(self._scene_of_task, view.task_id)
        picture = over_envs(draw)(scene, view._replace(variation=lit), camera)
        if output == "segmentation":
            return jnp.where(picture < 0, 0, row(props.instance, (scene, picture)))
        if output == "geom_segmentation":
            return picture + 1
        if output != "rgb":
            return picture
        if is_corrupted:
            seed = jnp.stack([joined_seed(own.noise_seed), view.init_id.astype(jnp.uint32)])
            picture = self._sensors.sensed(picture, camera_number, view.task_id, seed, view.steps)
        return sensed(picture, own, view.steps, camera_number)


class _View(NamedTuple):
    """The fields of a state that its pictures depend on."""

    task_id: jax.Array
    qpos: jax.Array
    fixture_poses: jax.Array
    variation: Variation
    steps: jax.Array
    init_id: jax.Array


def rgb_factors(name: str, value: ArrayLike) -> jax.Array:
    colour = jnp.asarray(value, jnp.float32)
    if colour.shape not in ((), (3,)):
        raise InvalidValueError(f"{name} is one factor or three (RGB), not shape {colour.shape}.")
    return jnp.broadcast_to(colour, 3)
