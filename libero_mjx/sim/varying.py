"""Checks the arguments of `vary`, and puts them into a state's variation."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from libero_mjx.errors import InvalidValueError
from libero_mjx.faults import Fault
from libero_mjx.render.camera import Camera, checked_camera
from libero_mjx.render.cameras import Cameras, rgb_factors
from libero_mjx.sim.arguments import factors, seed_bits
from libero_mjx.state import State, with_fault
from libero_mjx.variation import FIRST_OBJECT, split_seed


def with_physics(state: State, mass: ArrayLike | None, friction: ArrayLike | None) -> State:
    objects = len(state.mass_scale)
    mass = factors("mass", state.mass_scale if mass is None else mass, objects)
    friction = factors("friction", state.friction_scale if friction is None else friction)
    masses = jnp.asarray(state.variation.mass).at[FIRST_OBJECT : FIRST_OBJECT + objects].set(mass)
    variation = state.variation.changed(mass=masses, friction=friction)
    state = state.replace(variation=variation, sleep=jnp.zeros_like(state.sleep))
    is_valid = (mass > 0).all() & (friction > 0) & jnp.isfinite(mass.sum() + friction)
    return _checked(state, is_valid, "The factors on mass and friction must be finite and above 0.")


def with_pictures(
    cameras: Cameras,
    state: State,
    camera: Camera | None,
    light: ArrayLike | None,
    tint: Mapping[str, ArrayLike] | None,
    noise: ArrayLike | None,
    noise_seed: ArrayLike | None,
) -> State:
    parts = {"tint": cameras.tinted(state.variation.tint, tint, state.task_id)}
    if camera is not None:
        camera = checked_camera(camera)
        parts["camera_pose"], parts["camera_fovy"] = jnp.r_[camera.pos, camera.quat], camera.fovy
        parts["camera_shift"] = jnp.zeros(5)  # `env.camera` has added it already
    if light is not None:
        parts["light"] = rgb_factors("light", light)
    if noise is not None:
        parts["noise"] = factors("noise", noise)
    if noise_seed is not None:
        parts["noise_seed"] = split_seed(seed_bits("noise_seed", noise_seed))
    variation = state.variation.changed(**parts)
    amounts = jnp.hstack([variation.light, variation.tint.ravel(), variation.noise])
    is_valid = (amounts >= 0).all() & jnp.isfinite(variation.values).all()
    if camera is not None:
        is_valid &= camera.quat.any() & (camera.fovy > 0) & (camera.fovy < 180)
    rule = "light, tint and noise must be finite and not below 0, and a camera must be valid."
    state = _checked(state.replace(variation=variation), is_valid, rule)
    # Only those that it has: `evaluate` steps the states of an env with cameras without them.
    if any(f"{name}_rgb" in state.obs for name in cameras.observed):
        return state.replace(obs=state.obs | cameras.observe(state))
    return state


def _checked(state: State, is_valid: jax.Array, rule: str) -> State:
    if not isinstance(is_valid, jax.core.Tracer) and not is_valid:
        raise InvalidValueError(rule)
    return with_fault(state, ~is_valid, Fault.BAD_FACTOR)
