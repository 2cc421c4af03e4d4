"""The compiled parts of a sweep: filling slots, asking a JAX policy, and taking steps."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.batching import for_each_env, on_cpu, select
from libero_mjx.errors import InvalidValueError, users_code
from libero_mjx.evaluation.scenario import Scenario, Slot
from libero_mjx.policies.policy import Policy, checked_chunk
from libero_mjx.steppable import step_if

TRAIL_LENGTH = 40


class Sight(NamedTuple):
    cameras: Sequence[str]
    size: int
    restore: Callable[[jax.Array], jax.Array] | None = None  # between camera and policy


class Cadence(NamedTuple):
    """How many actions of a chunk are run before the next query."""

    actions: int | None
    is_required: bool  # else a shorter chunk is run whole

    def of(self, chunk_length: int) -> int:
        if self.is_required and self.actions and self.actions > chunk_length:
            raise InvalidValueError(
                f"actions_per_query is {self.actions}, but the policy gives only {chunk_length}."
            )
        return min(self.actions or chunk_length, chunk_length)


class Programs:
    def __init__(
        self, scenario: Scenario, policy: Policy | None, sight: Sight, cadence: Cadence
    ) -> None:
        self._scenario, self._policy, self._sight, self._cadence = scenario, policy, sight, cadence
        self.trail_stride = math.ceil(scenario.step_limits.max() / TRAIL_LENGTH)
        self.fresh = jax.jit(self._fresh)
        self.fill = jax.jit(select)
        self.pictures = jax.jit(self._pictures)
        self.step = jax.jit(self._step)
        self.run = jax.jit(self._run)

    def _fresh(self, params: Any, task_id: Any, start: Any, key: Any, inputs: Any) -> Slot:
        count, arm = len(task_id), jnp.arange(len(task_id)) % len(self._scenario.arms)
        state, extra, running = jax.vmap(self._scenario.begin)(task_id, start, inputs, arm)
        slots = Slot(
            state=state,
            extra=extra,
            running=running,
            is_new=jnp.ones(count, bool),
            follows=arm,
            memory=None,
            key=key,
            queries=jnp.zeros(count, jnp.int32),
            reached=jnp.zeros_like(state.goal),
            acted_badly=jnp.zeros(count, bool),
            trail=jnp.repeat(state.qpos[:, None], TRAIL_LENGTH + 1, axis=1),
        )
        if self._policy is None:
            return slots

        def first_memory(slots: Slot) -> Any:
            assert self._policy
            own, state = jax.tree.map(lambda x: x[0], (params, self._seen(slots)))
            with users_code():
                return self._policy.init(own, state, jax.random.key(0))

        shapes = jax.eval_shape(first_memory, slots)
        memory = jax.tree.map(lambda x: jnp.zeros((count, *x.shape), x.dtype), shapes)
        return dataclasses.replace(slots, memory=memory)

    def _pictures(self, slots: Slot) -> dict[str, jax.Array]:
        cameras, size, restore = self._sight

        def draw(slot: Slot) -> dict[str, jax.Array]:
            pictures = {f"{name}_rgb": self._scenario.picture(slot, name, size) for name in cameras}
            with users_code():
                return jax.tree.map(restore, pictures) if restore else pictures

        def draw_if_running(slot: Slot) -> dict[str, jax.Array]:
            blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(draw, slot))
            return jax.lax.cond(slot.running, draw, lambda _: blank, slot)

        if not cameras:
            return {}
        # What draws one picture at a time can skip the envs that have finished.
        if on_cpu() or self._scenario.suite.renderer.startswith("opengl"):
            return jax.lax.map(draw_if_running, slots)
        return jax.vmap(draw)(slots)

    def _seen(self, slots: Slot) -> Any:
        return dataclasses.replace(slots.state, obs=slots.state.obs | self._pictures(slots))

    def _step(self, slots: Slot, actions: jax.Array, is_first: Any) -> Slot:
        """One control step. `is_first` says that the actions are the first of new chunks."""
        arm = self._scenario.arm_of(slots)
        slots = dataclasses.replace(
            slots,
            is_new=slots.is_new & ~(is_first & slots.running),
            follows=jnp.where(is_first, arm, slots.follows),
            queries=slots.queries + (is_first & slots.running),
        )
        actions = actions[jnp.arange(len(arm)) - arm + slots.follows]
        is_due = slots.running & ~slots.is_new
        is_finite = jnp.isfinite(actions).all(axis=1)
        moved = is_due & is_finite
        step = functools.partial(step_if, self._scenario.suite)
        state = jax.vmap(step)(moved, slots.state, actions)
        frame = -(-state.steps // self.trail_stride)
        slots = dataclasses.replace(
            slots,
            state=state,
            reached=slots.reached | state.goal,
            acted_badly=slots.acted_badly | (is_due & ~is_finite),
            trail=slots.trail.at[jnp.arange(len(arm)), frame].set(state.qpos),
        )
        slots = self._scenario.after_step(slots, moved)
        is_over = jax.vmap(self._scenario.is_over)(slots) & ~slots.is_new
        return dataclasses.replace(slots, running=slots.running & ~is_over & ~slots.acted_badly)

    def _ask(self, params: Any, slots: Slot) -> tuple[Any, jax.Array]:
        """The batch is in equal blocks, one for each checkpoint on the first axis of `params`."""
        policy = self._policy
        assert policy

        def ask(params: Any, state: Any, memory: Any, is_new: Any, key: Any, queries: Any) -> Any:
            key = jax.random.fold_in(jax.random.wrap_key_data(key, impl="threefry2x32"), queries)
            init_key, act_key = jax.random.split(key)
            memory = jax.lax.cond(
                is_new,
                lambda: _like(memory, policy.init(params, state, init_key)),
                lambda: memory,
            )
            with users_code():
                result = policy.act(params, memory, state, act_key)
            after, chunk = checked_chunk(result)
            return _like(memory, after), chunk[: self._cadence.of(len(chunk))]

        def ask_block(block: Any) -> Any:
            return for_each_env(lambda *inputs: ask(block[0], *inputs))(*block[1])

        inputs = self._seen(slots), slots.memory, slots.is_new, slots.key, slots.queries
        blocks = len(jax.tree.leaves(params)[0]) if jax.tree.leaves(params) else 1
        count = len(slots.running)
        inputs = jax.tree.map(lambda x: x.reshape(blocks, count // blocks, *x.shape[1:]), inputs)
        result = jax.lax.map(ask_block, (params, inputs))
        return jax.tree.map(lambda x: x.reshape(count, *x.shape[2:]), result)

    def _run(self, params: Any, slots: Slot, least_trials: Any, most_steps: Any) -> Slot:
        """Policy and simulation in one loop, until too few trials are running."""

        def query(carry: tuple[Slot, Any]) -> tuple[Slot, Any]:
            slots, steps = carry
            memory, chunks = self._ask(params, slots)
            slots = jax.lax.fori_loop(
                0,
                chunks.shape[1],
                lambda index, slots: self._step(slots, chunks[:, index], index == 0),
                dataclasses.replace(slots, memory=memory),
            )
            return slots, steps + chunks.shape[1]

        def goes_on(carry: tuple[Slot, Any]) -> jax.Array:
            trials = carry[0].running.reshape(-1, len(self._scenario.arms)).any(axis=1)
            return (trials.sum() >= least_trials) & (carry[1] < most_steps)

        return jax.lax.while_loop(goes_on, query, (slots, np.int32(0)))[0]


def _like(memory: Any, new: Any) -> Any:
    def describe(tree: Any) -> Any:
        return jax.tree.map(jnp.shape, tree)

    structures: Any = jax.tree.structure(new), jax.tree.structure(memory)
    if structures[0] != structures[1] or describe(new) != describe(memory):
        raise InvalidValueError(
            f"A Policy's act must return a memory shaped as init's: {describe(memory)}, "
            f"not {describe(new)}."
        )
    for old, x in zip(*map(jax.tree.leaves, (memory, new)), strict=True):
        is_float = jnp.issubdtype(jnp.asarray(x).dtype, jnp.floating)
        if is_float and not jnp.issubdtype(old.dtype, jnp.floating):
            raise InvalidValueError(
                f"A Policy's act put floats in a memory that init made of {old.dtype}."
            )
    return jax.tree.map(lambda old, x: jnp.asarray(x, old.dtype), memory, new)
