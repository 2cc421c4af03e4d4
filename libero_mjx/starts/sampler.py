"""Draws a start from a `StartTable`, in pure JAX, with the distribution of upstream's `reset()`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import random_index
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import BddlError
from libero_mjx.scene.frames import locate
from libero_mjx.scene.rotations import about_z, length, multiply, rotate
from libero_mjx.starts.placements import Placement, StartTable, placing_facts

# Upstream tries 5,000 spots for an object, and then begins again without end.
_SPOTS, _ATTEMPTS = 256, 64


class Drawn(NamedTuple):
    qpos: jax.Array
    fixture_poses: jax.Array
    unplaced: jax.Array  # the first placement that found no room, or -1


def draw_start(table: StartTable, key: jax.Array) -> Drawn:
    def again(carry: tuple[Any, Drawn]) -> tuple[Any, Drawn]:
        return carry[0] + 1, _attempt(table, jax.random.fold_in(key, carry[0]))

    nothing = Drawn(table.lowest_qpos, table.fixture_poses, jnp.int32(0))
    return jax.lax.while_loop(
        lambda carry: (carry[1].unplaced >= 0) & (carry[0] < _ATTEMPTS), again, (0, nothing)
    )[1]


def no_room(spec: TaskSpec, unplaced: int) -> BddlError:
    fact = placing_facts(spec)[unplaced]
    return fact.locations[2].error(
        f"There is no room for {fact.entity_name!r} at {fact.target_name!r}: it overlaps another "
        "object wherever it is put. Widen the region, or move the other object."
    )


def _uniform(key: jax.Array, shape: tuple[int, ...] = ()) -> jax.Array:
    return jax.random.uniform(key, shape, jnp.float32)


def _attempt(table: StartTable, key: jax.Array) -> Drawn:
    # One key for each joint and each placement, so that padding changes no draw.
    joint_key, place_key = jax.random.split(key)
    shares = jax.vmap(lambda index: _uniform(jax.random.fold_in(joint_key, index)))(
        table.joint_draw
    )
    qpos = table.lowest_qpos + shares * (table.highest_qpos - table.lowest_qpos)
    everything = table.placements
    count = len(everything.present)
    at_origin = jnp.zeros_like(table.fixture_poses).at[:, 3].set(1)

    def place(poses: jax.Array, item: tuple[jax.Array, Placement]) -> tuple[jax.Array, jax.Array]:
        index, one = item
        pick_key, spot_key, yaw_key = jax.random.split(jax.random.fold_in(place_key, index), 3)
        base, base_quat = jnp.split(poses[one.reference], [3])
        site = rotate(base_quat, locate(one.site, qpos, at_origin)[0])
        centre = base + one.offset + jnp.where(one.on_site, site, 0)
        picked = one.rectangles[random_index(pick_key, one.rectangle_count, (_SPOTS,))]
        low, high = picked[:, :2], picked[:, 2:]
        spots = centre[:2] + low + _uniform(spot_key, (_SPOTS, 2)) * (high - low)

        others = poses[1:]
        in_the_way = (np.arange(count) < index) & one.avoids_overlap
        in_the_way &= centre[2] - others[:, 2] <= everything.top - one.bottom - 1e-6
        is_near = length(spots[:, None] - others[:, :2]) <= everything.radius + one.radius
        is_free = ~(is_near & in_the_way).any(axis=1)

        yaw = one.yaw[0] + _uniform(yaw_key) * (one.yaw[1] - one.yaw[0])
        pose = jnp.hstack([spots[is_free.argmax()], centre[2], multiply(about_z(yaw), one.upright)])
        return poses.at[1 + index].set(pose), one.present & ~is_free.any()

    world = jnp.zeros((1 + count, 7), jnp.float32).at[:, 3].set(1)
    poses, failed = jax.lax.scan(place, world, (jnp.arange(count), everything))

    def write(target: jax.Array, chosen: jax.Array, first: jax.Array) -> jax.Array:
        first = jnp.where(everything.present & chosen, first, target.size)
        flat = target.ravel().at[first[:, None] + np.arange(7)].set(poses[1:], mode="drop")
        return flat.reshape(target.shape)

    return Drawn(
        write(qpos, ~everything.is_fixture, everything.address),
        write(table.fixture_poses, everything.is_fixture, 7 * everything.address),
        jnp.where(failed.any(), failed.argmax(), -1).astype(jnp.int32),
    )
