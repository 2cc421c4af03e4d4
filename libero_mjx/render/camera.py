"""A pinhole camera as a value."""

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from libero_mjx.errors import InvalidValueError
from libero_mjx.scene.frames import dot, rotate

Size = int | tuple[int, int]
MAX_SIDE = 4096


@struct.dataclass
class Camera:
    """In the world's frame. As in MuJoCo, it looks along its -z axis, with +y up in the picture."""

    pos: jax.Array
    quat: jax.Array  # wxyz
    fovy: jax.Array  # the vertical field of view, in degrees

    def intrinsics(self, size: Size = 128) -> jax.Array:
        """3 x 3, for upright pictures. The centre of the top left pixel is at (0, 0)."""
        height, width = height_and_width(size)
        focal = height / 2 / jnp.tan(jnp.radians(self.fovy) / 2)
        return jnp.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])

    def extrinsics(self) -> jax.Array:
        """4 x 4, from the world to OpenCV's camera frame: x right, y down, z forward."""
        axes = self.axes() * np.array([[1], [-1], [-1]], np.float32)
        return jnp.eye(4).at[:3].set(jnp.column_stack([axes, -dot(axes, jnp.asarray(self.pos))]))

    def axes(self) -> jax.Array:
        """The camera's x, y and z axes, one a row."""
        quat = jnp.asarray(self.quat, jnp.float32)
        return rotate(quat / jnp.sqrt(dot(quat, quat)), jnp.eye(3, dtype=jnp.float32))


def height_and_width(size: Any) -> tuple[int, int]:
    try:
        height, width = map(operator.index, (size, size) if np.ndim(size) == 0 else size)
    except (TypeError, ValueError):
        height = width = 0
    if not (1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE):
        raise InvalidValueError(
            f"A picture's size is one whole number or (height, width), each from 1 to {MAX_SIDE}, "
            f"not {size!r}."
        )
    return height, width
