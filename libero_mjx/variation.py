"""How one episode's physics and pictures differ from its task's own."""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from numpy.typing import ArrayLike as Numbers

from libero_mjx.errors import unknown

# The instances before the objects, which are the arena and the robot. Fixtures come last.
FIRST_OBJECT = 2
_PARTS: dict[str, "_Part"] = {}


class _Part:
    """A named slice of `Variation.values`, with the value at which it changes nothing."""

    def __init__(self, neutral: Numbers) -> None:
        self.neutral = np.asarray(neutral, np.float32)

    def __set_name__(self, owner: type, name: str) -> None:
        self._start = _scene_wide_size()
        _PARTS[name] = self

    def __get__(self, variation: "Variation", owner: type) -> jax.Array:
        values = variation.values[..., self._start : self._start + self.neutral.size]
        return values.reshape((*values.shape[:-1], *self.neutral.shape))


def _scene_wide_size() -> int:
    return sum(part.neutral.size for part in _PARTS.values())


@struct.dataclass
class Variation:
    """Holds what `vary` and events have changed in a state. Physics and every renderer read it.

    It is one array, since each array of a state adds to the cost of calling `step`. Stored states
    hold that array, so a new part needs an upgrade in `libero_mjx.state`.
    """

    values: jax.Array

    # What `vary` sets.
    friction = _Part(1)  # a factor for every contact
    camera_pose = _Part(np.zeros(7))  # the agent's, as position and wxyz; zeros leave it as it is
    camera_fovy = _Part(0)
    light = _Part(np.ones(3))  # RGB factors on every light
    noise = _Part(0)  # the deviation, of 255, in every camera's sensor
    noise_seed = _Part(np.zeros(2))  # its high and low 16 bits, which floats hold exactly
    # What events set. These act on top of those above, so neither undoes the other.
    camera_shift = _Part(np.zeros(5))  # position, yaw in radians, field of view in degrees
    lamps = _Part(1)  # a factor on every light but the headlight
    palette = _Part(np.eye(3))  # a matrix on every geom's own colour,
    repaint = _Part(0)  # and how much of the result is mixed in
    gain = _Part(1)
    added_noise = _Part(0)
    occlusion = _Part(0)  # the share of the picture that one black block covers

    @classmethod
    def neutral(cls, instances: int) -> Self:
        """Builds the variation that changes nothing."""
        parts = [part.neutral.ravel() for part in _PARTS.values()]
        return cls(np.hstack([*parts, np.ones(4 * instances, np.float32)]))  # type: ignore[arg-type]

    @property
    def mass(self) -> jax.Array:
        """Gives the factor on each instance's mass and inertia. Only the objects' are read."""
        return self._by_instance[..., 0]

    @property
    def tint(self) -> jax.Array:
        """Gives the RGB factors on each instance's colours, of shape (instances, 3)."""
        return self._by_instance[..., 1:]

    def changed(self, **parts: ArrayLike) -> Self:
        """Gives one env's variation with other values for some parts. They are not checked."""
        for name in parts.keys() - (valid := [*_PARTS, "mass", "tint"]):
            raise unknown("part of a variation", name, valid)

        def part(name: str) -> jax.Array:
            old = getattr(self, name)
            return jnp.broadcast_to(jnp.asarray(parts.get(name, old), jnp.float32), old.shape)

        by_instance = jnp.column_stack([part("mass"), part("tint")])
        return type(self)(jnp.hstack([x.ravel() for x in (*map(part, _PARTS), by_instance)]))

    @property
    def _by_instance(self) -> jax.Array:
        values = self.values[..., _scene_wide_size() :]
        return values.reshape((*values.shape[:-1], values.shape[-1] // 4, 4))


def split_seed(seed: ArrayLike) -> jax.Array:
    """A 32-bit seed as a value of `Variation.noise_seed`."""
    seed = jnp.asarray(seed, jnp.uint32)
    return jnp.stack([seed >> 16, seed & 0xFFFF])


def joined_seed(halves: jax.Array) -> jax.Array:
    high, low = halves.astype(jnp.uint32)
    return high << 16 | low
