"""One lasting change to an episode, as arrays and pure functions of one env."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from libero_mjx.errors import InvalidValueError
from libero_mjx.render.camera import Camera, Size
from libero_mjx.scene.rotations import UP, about_z, length, multiply
from libero_mjx.state import State
from libero_mjx.steppable import Steppable, tasks_of
from libero_mjx.tables import random_index

_MAX_STRENGTH = 2.0
# In the air, far behind the robot's wall. Under the floor, MuJoCo would push an object back out.
_PARKED_AT, _PARKED_APART = np.array([-50, 0, 2], np.float32), np.array([-1, 0, 0], np.float32)


@struct.dataclass
class Event:
    """Every kind has the same fields, so one batch can mix them. Make one with `draw_event`.

    The fields are private. An entity is an index into the objects and then the fixtures.
    """

    strength: Any
    trigger: Any
    trigger_distance: Any

    # One row for each object.
    qpos_address: Any
    qvel_address: Any
    is_hidden: Any
    turn: Any  # from 1, in the order that objects come back; 0 for one that does not
    anchor: Any
    offset: Any
    keeps_height: Any
    displacement: Any
    height: Any  # before it was hidden

    view: Any  # the agent's camera throughout, as position and wxyz; zeros leave it as it is
    camera_shift: Any  # position, yaw in radians, field of view in degrees
    light_change: Any
    gain_change: Any
    palette: Any
    repaints: Any
    noise_std: Any
    occlusion: Any
    noise_seed: Any

    def begin(self, env: Steppable, state: State) -> tuple["Event", State]:
        """Hides the objects that the event will bring in. Go on with the event that it returns."""
        event = dataclasses.replace(self, height=state.obs["object_pos"][:, 2])
        return event, event.hold(env, state, False)

    def hold(self, env: Steppable, state: State, has_fired: Any) -> State:
        """Keeps hidden objects where they touch nothing. Call it after every step."""
        spots = _PARKED_AT + np.arange(len(self.turn), dtype=np.float32)[:, None] * _PARKED_APART
        return self._put(env, state, self.is_hidden & ~(self._returns & has_fired), spots)

    def is_triggered(self, state: State) -> jax.Array:
        distance = length(_positions(state)[self.trigger] - state.obs["eef_pos"])
        return (distance <= self.trigger_distance) & ~state.success & ~state.fault

    def apply(self, env: Steppable, state: State) -> State:
        """Moves what the event moves. A visual event leaves the state as it is."""
        brought = _positions(state)[self.anchor] + self.offset
        brought = jnp.where(self.keeps_height[:, None] * UP, self.height[:, None], brought)
        shift = self.strength * self.displacement
        spots = jnp.where(self._returns[:, None], brought, state.obs["object_pos"] + shift)
        return self._put(env, state, self._returns | (shift != 0).any(1), spots)

    def render(
        self,
        env: Steppable,
        state: State,
        has_fired: Any,
        camera: str = "agentview",
        size: Size = 128,
    ) -> jax.Array:
        """As `env.render`. Noise is drawn anew for each step and camera."""
        amount, cameras = self.strength * has_fired, tasks_of(env).cameras
        seen_from = env.camera(state, camera)
        if camera == "agentview":
            seen_from = self._shifted(seen_from, amount * self.camera_shift)
        picture = cameras.render(
            *(state, seen_from, size, "rgb", jnp.maximum(1 + amount * self.light_change, 0), None),
            headlight=np.ones(3, np.float32),
            palette=self.palette,
            palette_share=jnp.minimum(amount * self.repaints, 1),
        )
        key = jax.random.fold_in(jax.random.key(self.noise_seed), state.steps)
        key = jax.random.fold_in(key, cameras.names.index(cameras.checked_name(camera)))
        lit = picture * (1 + amount * self.gain_change)
        return _corrupted(lit, amount * self.noise_std, amount * self.occlusion, key)

    @property
    def _returns(self) -> jax.Array:
        """A weaker event brings back fewer objects."""
        return (self.turn > 0) & (self.turn - 1 < self.strength * self.turn.max(initial=0))

    def _put(self, env: Steppable, state: State, which: jax.Array, spots: Any) -> State:
        def rows(addresses: Any, count: int) -> jax.Array:
            return jnp.where(which, addresses, len(state.qpos))[:, None] + np.arange(count)

        qpos = jnp.asarray(state.qpos).at[rows(self.qpos_address, 3)].set(spots, mode="drop")
        qvel = jnp.asarray(state.qvel).at[rows(self.qvel_address, 6)].set(0, mode="drop")
        return tasks_of(env).observe(dataclasses.replace(state, qpos=qpos, qvel=qvel))

    def _shifted(self, camera: Camera, shift: jax.Array) -> Camera:
        own = jnp.concatenate([camera.pos, camera.quat])
        pos, quat = jnp.split(jnp.where(self.view.any(), self.view, own), [3])
        fovy = jnp.clip(camera.fovy + shift[4], 1, 179)
        return Camera(pos + shift[:3], multiply(about_z(shift[3]), quat), fovy)


def checked_strength(strength: Any) -> np.float32:
    if not isinstance(strength, int | float | np.number) or not 0 <= strength <= _MAX_STRENGTH:
        raise InvalidValueError(f"strength must be from 0 to {_MAX_STRENGTH:g}, not {strength!r}.")
    return np.float32(strength)


def _positions(state: State) -> jax.Array:
    """With the world's origin last."""
    return jnp.vstack([state.obs["object_pos"], state.fixture_poses[:, :3], jnp.zeros(3)])


def _corrupted(picture: jax.Array, std: Any, share: Any, key: jax.Array) -> jax.Array:
    """With Gaussian noise, and one black block that covers `share` of it."""
    noise_key, block_key = jax.random.split(key)
    shape = np.array(picture.shape[:2])
    sides = jnp.round(shape * jnp.sqrt(jnp.minimum(share, 1))).astype(jnp.int32)
    corner = random_index(block_key, shape - sides + 1, (2,))
    offsets = np.moveaxis(np.indices(picture.shape[:2]), 0, -1) - corner
    is_covered = ((offsets >= 0) & (offsets < sides)).all(-1, keepdims=True)
    noisy = picture + std * jax.random.normal(noise_key, picture.shape, jnp.float32)
    return jnp.where(is_covered, 0, noisy).clip(0, 255).astype(jnp.uint8)
