"""Compiles the scenes that are drawn, and hands them to a renderer."""

import ctypes
import platform
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import jax
import mujoco
import numpy as np

from libero_mjx._jax.tables import stack_padded
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.render.detail import compile_coarse
from libero_mjx.render.legacy_textures import compile_with_legacy_textures
from libero_mjx.render.opengl import OpenGlRenderer
from libero_mjx.render.stage import Props, Shot, geom_names, props_of, visual_scene
from libero_mjx.scene.arenas import drawn_arena
from libero_mjx.scene.frames import Frame, Frames
from libero_mjx.scene.parts import load_arena

ROBOT_CAMERAS = ("eye_in_hand", "robotview")

Kept = TypeVar("Kept")


class Renderer(Protocol):
    def draw(self, scene: jax.Array, shots: Shot, size: tuple[int, int], output: str) -> jax.Array:
        """Upright pictures of a batch. Segmentation gives the drawn geom's index, or -1."""
        ...


class Layout(NamedTuple):
    """All but the renderer's own part of some scenes. Each field has a row for each scene."""

    props: Props
    cameras: dict[str, tuple[Frame, float]]  # each with its field of view
    geom_names: list[tuple[str, ...]]


def load(
    specs: Sequence[TaskSpec],
    scene_of_task: np.ndarray,
    cameras: Sequence[str],
    renderer: str,
    threads: int,
) -> tuple[Layout, Renderer]:
    if renderer.startswith("opengl"):
        compile_scene = compile_with_legacy_textures if renderer == "opengl" else compile_coarse
        layout, models = _compiled(specs, cameras, compile_scene, lambda model: model)
        return layout, OpenGlRenderer(models)

    if any(map(_casts_shadows, specs)):
        warnings.warn(
            f"The lights of some tasks cast shadows, which the renderer {renderer!r} does not "
            "draw. For their scores, use renderer='opengl'.",
            stacklevel=1,
        )
    # Imported late: Warp takes seconds to load.
    if renderer == "raster":
        from libero_mjx.render.raster.renderer import RasterRenderer
        from libero_mjx.render.raster.tables import scene_arrays

        layout, scenes = _compiled(specs, cameras, mujoco.MjSpec.compile, scene_arrays)
        return layout, RasterRenderer(scenes, threads)
    from libero_mjx.render.warp import WarpRenderer, compile_for_rays

    layout, models = _compiled(specs, cameras, compile_for_rays, lambda model: model)
    return layout, WarpRenderer(models, scene_of_task, smooth=renderer == "warp")


def _compiled(
    specs: Sequence[TaskSpec],
    cameras: Sequence[str],
    compile_scene: Callable[[mujoco.MjSpec], mujoco.MjModel],
    keep: Callable[[mujoco.MjModel], Kept],
) -> tuple[Layout, list[Kept]]:
    """One model at a time, since each has hundreds of megabytes and `keep` may not need it."""

    def read(spec: TaskSpec) -> tuple[Props, dict[str, tuple[Frame, float]], tuple[str, ...], Kept]:
        _return_freed_memory()
        model = compile_scene(visual_scene(spec))
        frames = {name: _camera_frame(model, name) for name in cameras}
        return props_of(spec, model), frames, geom_names(model), keep(model)

    props, frames, names, kept = map(list, zip(*map(read, specs), strict=True))
    # MuJoCo would keep a copy of every mesh and texture, up to 500 MB.
    mujoco.mj_clearCache(mujoco.mj_getCache())
    _return_freed_memory()
    return Layout(stack_padded(props), stack_padded(frames), names), kept


def _casts_shadows(spec: TaskSpec) -> bool:
    if any(x.field == "light_castshadow" and x.values[0] for x in spec.perturbation.model_edits):
        return True
    if spec.perturbation.scenery is None:
        return False
    lights = load_arena(drawn_arena(spec), visuals=True).find("worldbody").iter("light")
    return any(light.get("castshadow", "true") == "true" for light in lights)


def _return_freed_memory() -> None:
    """glibc would keep what the compiler and dropped envs have freed: gigabytes in the end."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _camera_frame(model: mujoco.MjModel, name: str) -> tuple[Frame, float]:
    camera = model.camera(f"robot0_{name}" if name in ROBOT_CAMERAS else name)
    return Frames(model).on_body(camera.bodyid[0], camera.pos, camera.quat), camera.fovy[0]
