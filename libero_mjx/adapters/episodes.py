"""A batch of episodes in progress."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.adapters.programs import Pictures, Programs, checked_actions
from libero_mjx.errors import InvalidValueError
from libero_mjx.forks import refuse_forked_child
from libero_mjx.render.camera import Size, height_and_width
from libero_mjx.state import State


class Outcome(NamedTuple):
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Episodes:
    """An env whose episode has ended stands still, at no cost, until it is begun again."""

    def __init__(
        self,
        programs: Programs,
        task_ids: Sequence[int],
        limits: Sequence[int | None],
        cameras: Sequence[str],
        size: Size,
    ) -> None:
        self.programs = programs
        self._task_ids = np.array(task_ids, np.int32)
        self._limits = np.array([limit or np.inf for limit in limits])
        self._size = height_and_width(size)
        self._state: State | None = None
        self._terminated, self._truncated, self._moved = np.zeros((3, len(task_ids)), bool)
        self.cameras = tuple(map(programs.tasks.cameras.checked_name, cameras))
        self._pictures = self._blank(self.cameras)

    @property
    def state(self) -> State:
        refuse_forked_child()
        if self._state is None:
            raise InvalidValueError("There is no episode yet. Reset every env first.")
        return self._state

    @property
    def ended(self) -> np.ndarray:
        return self._terminated | self._truncated

    def init_ids(self, env: int) -> tuple[int, ...]:
        return self.programs.tasks.init_ids[self._task_ids[env]]

    def check_init_id(self, init_id: int, env: int) -> None:
        self.programs.tasks.check_init_id(init_id, self._task_ids[env])

    def begin(self, mask: np.ndarray, init_ids: Sequence[int]) -> None:
        """Takes one id for each env in `mask`."""
        refuse_forked_child()
        every_id = np.zeros(len(mask), np.int32)
        every_id[mask] = init_ids
        fresh = self.programs.starts(every_id, self._task_ids)
        self._state = fresh if mask.all() else self.programs.merge(mask, fresh, self.state)
        self._terminated, self._truncated = self._terminated & ~mask, self._truncated & ~mask
        self._moved = self._moved | mask

    def step(self, actions: Any, absolute: bool = False) -> Outcome:
        """A fault truncates the episode."""
        running = ~self.ended
        actions = checked_actions(actions, len(running))
        self._state = state = self.programs.step(running, self.state, actions, absolute=absolute)
        self._terminated = np.array(state.success)
        is_over = (np.asarray(state.steps) >= self._limits) | np.asarray(state.fault)
        self._truncated = is_over & ~self._terminated
        self._moved = self._moved | running
        reward = (self._terminated & running).astype(np.float32)
        return Outcome(reward, self._terminated.copy(), self._truncated.copy())

    def pictures(self) -> Pictures:
        """Upright, by camera. Only the envs that have moved since the last call are drawn."""
        if self._pictures and self._moved.any():
            self._pictures = self.programs.draw(self._moved, self.state, self._pictures, self._size)
            self._moved = np.zeros_like(self._moved)
        return self._pictures

    def draw(self, camera: str) -> jax.Array:
        """From any camera."""
        if camera in self.cameras:
            return self.pictures()[camera]
        everyone = np.ones_like(self._moved)
        return self.programs.draw(everyone, self.state, self._blank([camera]), self._size)[camera]

    def _blank(self, cameras: Sequence[str]) -> Pictures:
        shape = len(self._task_ids), *self._size, 3
        return {camera: jnp.zeros(shape, np.uint8) for camera in cameras}
