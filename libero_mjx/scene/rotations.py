"""Quaternions (wxyz) and poses, without a matrix unit: a GPU's would round to TF32."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import materialise
from libero_mjx._jax.tables import Array, Column

UP = np.array([0, 0, 1], np.float32)


def dot(a: Array, b: Array) -> jax.Array:
    """Over the last axis."""
    first, *others = jnp.unstack(a * b, axis=-1)
    return sum(others, first)


@jax.jit
def rotate(quat: Array, vector: Array) -> jax.Array:
    twice = materialise(2 * jnp.cross(quat[..., 1:], vector))
    return vector + quat[..., :1] * twice + jnp.cross(quat[..., 1:], twice)


def multiply(outer: Array, inner: Array) -> jax.Array:
    w = outer[..., :1] * inner[..., :1] - dot(outer[..., 1:], inner[..., 1:])[..., None]
    xyz = outer[..., :1] * inner[..., 1:] + inner[..., :1] * outer[..., 1:]
    return jnp.concatenate([w, xyz + jnp.cross(outer[..., 1:], inner[..., 1:])], axis=-1)


def inverse(quat: Array) -> jax.Array:
    return jnp.asarray(quat) * np.array([1, -1, -1, -1], np.float32)


def about_z(angle: Array) -> jax.Array:
    half = jnp.asarray(angle)[..., None] / 2
    return jnp.concatenate([jnp.cos(half), jnp.sin(half) * UP], axis=-1)


def rotation_vector(quat: Array) -> jax.Array:
    """As robosuite's `quat2axisangle`: the sign of w counts, so the angle runs to 2 pi."""
    sine = length(quat[..., 1:])[..., None]
    return quat[..., 1:] * 2 * jnp.arctan2(sine, quat[..., :1]) / jnp.maximum(sine, 1e-12)


def from_xyzw(quat: Array) -> jax.Array:
    return jnp.roll(quat, 1, axis=-1)


def length(vector: Array) -> jax.Array:
    return jnp.sqrt(dot(vector, vector))


class Pose(NamedTuple):
    pos: Column
    quat: Column

    def apply(self, points: Array) -> jax.Array:
        return self.pos + rotate(self.quat, points)

    def compose(self, inner: "Pose") -> "Pose":
        return Pose(self.apply(inner.pos), multiply(self.quat, inner.quat))

    def inverse(self) -> "Pose":
        return Pose(-rotate(inverse(self.quat), self.pos), inverse(self.quat))
