"""What happens in an episode besides the policy's actions. The studies subclass this."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from libero_mjx.state import State
from libero_mjx.suite import Suite
from libero_mjx.tables import row


@struct.dataclass
class Slot:
    """One place in the batch, and all that decides the rest of the episode in it."""

    state: State
    extra: Any  # the scenario's
    running: Any
    is_new: Any  # it waits for the policy to begin afresh
    follows: Any  # the arm whose chunk of actions it is working through
    memory: Any  # a JAX policy's
    key: Any
    queries: Any
    reached: Any  # the goal's atoms that have held
    acted_badly: Any  # the policy gave NaN or infinity
    trail: Any  # qpos now and then, for the video of a failure


class Scenario:
    """The plain benchmark. A method is a pure function of one episode, unless it says otherwise."""

    def __init__(self, suite: Suite, arms: tuple[str, ...] = ("",)) -> None:
        self.suite, self.arms = suite, arms
        self.step_limits = np.array(suite.max_steps, np.int32)

    def begin(self, task_id: Any, start: Any, inputs: Any, arm: Any) -> tuple[State, Any, Any]:
        """The first state, `extra`, and whether the episode runs from the outset."""
        return self.suite.reset_to(start, task_id), None, True

    def after_step(self, slots: Slot, moved: jax.Array) -> Slot:
        """For the whole batch, with a trial's arms side by side. `moved` says which took a step."""
        return slots

    def is_over(self, slot: Slot) -> jax.Array:
        state = slot.state
        return state.success | state.fault | (state.steps >= row(self.step_limits, state.task_id))

    def picture(self, slot: Slot, camera: str, size: int) -> jax.Array:
        return self.suite.render(slot.state, camera, size)

    def details(self, slot: Slot) -> dict[str, Any]:
        """What the record keeps of `extra`. It is called with NumPy arrays."""
        return {}

    def arm_of(self, slots: Slot) -> jax.Array:
        return jnp.arange(len(slots.running)) % len(self.arms)
