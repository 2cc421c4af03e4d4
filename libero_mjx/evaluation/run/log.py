"""What is noted of an episode as it runs, so that the run's folder can keep it."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from libero_mjx._jax.tables import Column, take
from libero_mjx.state import State, unobserved
from libero_mjx.training.episode_files import End, Part

_TRAIL_LENGTH = 40


class History(NamedTuple):
    """Of an episode that has ended, as NumPy arrays. Its states may be padded for a suite."""

    parts: list[Part]
    trail: Column


class _Opening(NamedTuple):
    first: State
    held: jax.Array
    actions_before: jax.Array
    earlier_end: End


class Log(struct.PyTreeNode):
    """Each change that a study makes begins a new part, which its actions alone then decide."""

    openings: _Opening  # with room for the most parts
    part_count: jax.Array
    actions: jax.Array  # with room for the longest episode
    action_count: jax.Array
    trail: jax.Array  # qpos now and then, for a video

    @classmethod
    def of(cls, state: State, held: jax.Array, parts: int, actions: int, action_size: int) -> Self:
        opening = _Opening(unobserved(state), held, jnp.int32(0), End.of(state))
        return cls(
            openings=jax.tree.map(lambda x: jnp.repeat(x[None], parts, axis=0), opening),
            part_count=jnp.int32(1),
            actions=jnp.zeros((actions, action_size), jnp.float32),
            action_count=jnp.int32(0),
            trail=jnp.tile(state.qpos, (_TRAIL_LENGTH + 1, 1)),
        )

    def after(self, state: State, action: jax.Array, moved: jax.Array, limit: jax.Array) -> Self:
        return self.replace(
            actions=self.actions.at[self.action_count].set(action, mode="drop"),
            action_count=self.action_count + moved,
            trail=self.trail.at[_frame(state.steps, limit)].set(state.qpos),
        )

    def cut(self, before: State, after: State, held: jax.Array) -> Self:
        new = _Opening(unobserved(after), held, self.action_count, End.of(before))
        openings = jax.tree.map(
            lambda rows, x: rows.at[self.part_count].set(x, mode="drop"), self.openings, new
        )
        return self.replace(openings=openings, part_count=self.part_count + 1)

    def history(self, last: State, limit: jax.Array) -> History:
        """On the host. It holds copies, which do not keep the whole batch alive."""
        openings = [take(self.openings, index) for index in range(self.part_count)]
        stops = [(x.actions_before, x.earlier_end) for x in openings[1:]]
        stops.append((self.action_count, End.of(last)))
        parts = [
            Part(opening.first, opening.held, self.actions[opening.actions_before : stop], end)
            for opening, (stop, end) in zip(openings, stops, strict=True)
        ]
        return jax.tree.map(np.array, History(parts, self.trail[: 1 + _frame(last.steps, limit)]))


def _frame(steps: jax.Array, step_limit: jax.Array) -> jax.Array:
    """The entry of `trail` that holds a step. Both divisions round up."""
    return -(-steps // -(-step_limit // _TRAIL_LENGTH))
