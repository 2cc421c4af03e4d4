"""A fixed batch of episodes in progress. Evaluations and the adapters' envs both run on it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from libero_mjx._jax.batching import only_where, select
from libero_mjx._jax.devices import on_host
from libero_mjx._jax.tables import PyTree
from libero_mjx._util.forks import refuse_forked_child
from libero_mjx.env.base import BaseEnv
from libero_mjx.errors import InvalidValueError, users_code
from libero_mjx.evaluation.run.log import Log
from libero_mjx.render.camera import Size
from libero_mjx.sim.simulator import Randomise
from libero_mjx.state import State

Pictures = dict[str, jax.Array]  # upright, by camera


class Slot(struct.PyTreeNode):
    """One place in the batch, and all that decides the rest of the episode in it."""

    state: State
    running: jax.Array  # a slot that is not stands still, at no cost
    step_limit: jax.Array
    extra: PyTree  # the scenario's own
    is_new: jax.Array  # it waits for the policy to begin afresh
    follows: jax.Array  # the arm whose chunk of actions it is working through
    memory: PyTree  # a JAX policy's
    key: jax.Array
    queries: jax.Array
    reached: jax.Array  # the goal's atoms that have held
    acted_badly: jax.Array  # the policy gave NaN or infinity
    log: Log | None


class Scenario:
    """How episodes begin and go on, as compiled functions of a batch.

    This is the plain benchmark. A study overrides `begin`, `after_step` and `details`, and may
    give each trial several arms, which lie side by side in the batch.
    """

    def __init__(
        self,
        env: BaseEnv,
        arms: tuple[str, ...] = ("",),
        *,
        randomise: Randomise | None = None,
        restore_image: Callable[[jax.Array], jax.Array] | None = None,
        keeps_history: bool = False,
        all_on_host: bool = False,
    ) -> None:
        self.all_on_host = all_on_host
        self.env, self.simulator, self.arms = env, env.simulator, arms
        self._randomise, self._restore = randomise, restore_image
        self._keeps_history = keeps_history
        self.start = self.jit(self._start)
        self.step = self.jit(self._step, static_argnames="absolute")
        self.draw = self.jit(self._draw, static_argnames=("cameras", "size"))
        self.select = self.jit(select)

    def jit(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        """On the scenario's device. The user's code between two calls keeps its own."""
        return on_host(self.all_on_host)(jax.jit(function, **options))

    def begin(self, slot: Slot, inputs: PyTree, arm: jax.Array) -> Slot:
        """For one episode, whose slot holds its start."""
        return slot

    def after_step(self, slots: Slot, moved: jax.Array) -> Slot:
        """For the whole batch. `moved` says which slots took a step."""
        return slots

    def details(self, slot: Slot) -> dict[str, int | None]:
        """What the record keeps of `extra`. It is called with one episode's NumPy arrays."""
        return {}

    def most_actions(self) -> int:
        """Of one episode."""
        return int(self.simulator.step_limits.max())

    def most_parts(self) -> int:
        """Of one episode. See `changed`."""
        return 1

    def held_objects(self, slot: Slot) -> jax.Array:
        """Those that `after_step` keeps where they are."""
        return jnp.zeros(self.simulator.scenes.nobject, bool)

    def changed(self, before: Slot, after: Slot) -> Slot:
        """`after`, for an episode that a study has changed in a way that no action could."""
        log = after.log and after.log.cut(before.state, after.state, self.held_objects(after))
        return after.replace(log=log)

    def arm_of(self, slots: Slot) -> jax.Array:
        return jnp.arange(len(slots.running)) % len(self.arms)

    def _start(
        self,
        task_id: jax.Array,
        init_id: jax.Array,
        step_limit: jax.Array,
        keys: jax.Array,
        inputs: PyTree,
    ) -> Slot:
        """`keys` holds the data of each slot's keys: the policy's, and that of `randomise`."""
        count, state = len(task_id), jax.vmap(self.simulator.reset_to)(init_id, task_id)
        randomised = jax.vmap(self.simulator.randomised, (0, 0, None))
        state = randomised(state, typed_key(keys[:, 1]), self._randomise)
        slots = Slot(
            state=state,
            running=jnp.ones(count, bool),
            step_limit=step_limit,
            extra=None,
            is_new=jnp.ones(count, bool),
            follows=jnp.arange(count) % len(self.arms),
            memory=None,
            key=keys[:, 0],
            queries=jnp.zeros(count, jnp.int32),
            reached=jnp.zeros_like(state.goal),
            acted_badly=jnp.zeros(count, bool),
            log=None,
        )
        slots = jax.vmap(self.begin)(slots, inputs, slots.follows)
        if not self._keeps_history:
            return slots
        room = self.most_parts(), self.most_actions(), self.env.action_size
        log = jax.vmap(lambda slot: Log.of(slot.state, self.held_objects(slot), *room))(slots)
        return slots.replace(log=log)

    def _step(
        self, slots: Slot, actions: jax.Array, is_first: bool, absolute: bool = False
    ) -> Slot:
        """One control step. `is_first` says that the actions are the first of new chunks."""
        arm, asks = self.arm_of(slots), slots.running & is_first
        is_new, follows = slots.is_new & ~asks, jnp.where(is_first, arm, slots.follows)
        actions = actions[jnp.arange(len(arm)) - arm + follows]
        is_due, is_finite = slots.running & ~is_new, jnp.isfinite(actions).all(axis=1)
        moved = is_due & is_finite
        step = jax.vmap(self.simulator.step, (0, 0, None, 0))
        state = step(slots.state, actions, absolute, moved)
        slots = slots.replace(
            state=state,
            is_new=is_new,
            follows=follows,
            queries=slots.queries + asks,
            reached=slots.reached | state.goal,
            acted_badly=slots.acted_badly | (is_due & ~is_finite),
            log=slots.log
            and jax.vmap(Log.after)(slots.log, state, actions, moved, slots.step_limit),
        )
        slots = self.after_step(slots, moved)
        is_over = slots.state.success | slots.state.fault | (slots.state.steps >= slots.step_limit)
        running = slots.running & ~(is_over & ~slots.is_new) & ~slots.acted_badly
        return slots.replace(running=running)

    def blank(self, states: State, cameras: tuple[str, ...], size: Size) -> Pictures:
        draw = jax.vmap(self._drawing(cameras, size))
        with on_host(self.all_on_host):
            return jax.tree.map(jnp.zeros_like, jax.eval_shape(draw, states)) if cameras else {}

    def _draw(
        self,
        is_due: jax.Array,
        states: State,
        old: Pictures,
        cameras: tuple[str, ...],
        size: Size,
    ) -> Pictures:
        """A slot that is not due keeps its `old` pictures."""
        return jax.vmap(only_where(self._drawing(cameras, size)))(is_due, old, states)

    def _drawing(self, cameras: tuple[str, ...], size: Size) -> Callable[[State], Pictures]:
        env, restore = self.env, self._restore

        def draw(state: State) -> Pictures:
            pictures = {name: env.render(state, name, size) for name in cameras}
            with users_code():
                return jax.tree.map(restore, pictures) if restore else pictures

        return draw


class Slots:
    """Holds the batch between the calls of a scenario's functions."""

    def __init__(
        self, scenario: Scenario, count: int, cameras: Sequence[str] = (), size: Size = 128
    ) -> None:
        self.scenario, self.count, self.size = scenario, count, size
        self.cameras = tuple(map(scenario.simulator.cameras.checked_name, cameras))
        self._batch: Slot | None = None
        self._pictures: Pictures | None = None
        self._is_stale = np.zeros(count, bool)

    @property
    def batch(self) -> Slot:
        refuse_forked_child()
        if self._batch is None:
            raise InvalidValueError("There is no episode yet. Reset every env first.")
        return self._batch

    @batch.setter
    def batch(self, batch: Slot) -> None:
        self._batch = batch

    @property
    def running(self) -> np.ndarray:
        return np.asarray(self.batch.running)

    def begin(self, mask: np.ndarray, fresh: Slot) -> None:
        """Takes the slots in `mask` from a batch that `Scenario.start` has made."""
        self.batch = fresh if mask.all() else self.scenario.select(mask, fresh, self.batch)
        self._is_stale |= mask

    def step(self, actions: np.ndarray, is_first: bool = True, absolute: bool = False) -> None:
        self._is_stale |= self.running
        self.batch = self.scenario.step(self.batch, actions, is_first, absolute=absolute)
        self._is_stale |= self.running  # an arm that has just forked

    def pictures(self, wanted: np.ndarray | bool = True) -> Pictures:
        """Only the wanted slots that have moved since their last picture are drawn."""
        states, is_due = self.batch.state, self._is_stale & wanted
        if self._pictures is None:  # so that there is one program to compile
            self._pictures = self.scenario.blank(states, self.cameras, self.size)
        if self.cameras and is_due.any():
            self._pictures = self.scenario.draw(
                is_due, states, self._pictures, self.cameras, self.size
            )
            self._is_stale = self._is_stale & ~is_due
        return self._pictures


def typed_key(data: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")
