"""The camera methods that `Env` and `Suite` share."""

import weakref
from collections.abc import Mapping

import chex
import jax

from libero_mjx.render.camera import Camera, Size
from libero_mjx.render.cameras import Cameras
from libero_mjx.state import State


class Viewable:
    def __init__(self, cameras: Cameras) -> None:
        self._cameras = cameras
        weakref.finalize(self, cameras.release).atexit = False
        self.camera_names: tuple[str, ...] = cameras.names

    @property
    def renderer(self) -> str:
        """The renderer that was asked for, or what `"auto"` came to on this machine."""
        return self._cameras.renderer

    def camera(self, state: State, name: str = "agentview") -> Camera:
        """Where a camera is in this state. Change it with `replace`, and pass it to `render`."""
        return self._cameras.camera(state, name)

    def render(
        self,
        state: State,
        camera: str | Camera = "agentview",
        size: Size = 128,
        *,
        output: str = "rgb",
        light: chex.Numeric = 1.0,
        tint: Mapping[str, chex.Numeric] | None = None,
    ) -> jax.Array:
        """An upright picture of one env. Like `step`, it is pure and works under `jit` and `vmap`.

        Args:
            camera: One of `camera_names`, or any `Camera`.
            size: One number, or (height, width).
            output: `"rgb"` (uint8), `"depth"` (float32, metres along the camera's axis) or
                `"segmentation"` (int32, an index into `instance_names`).
            light: A factor on every light, or one each for red, green and blue.
            tint: Such factors on the colours of some of `instance_names`.
        """
        return self._cameras.render(state, camera, size, output, light, tint)
