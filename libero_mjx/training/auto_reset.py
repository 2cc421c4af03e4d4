"""Episodes without end: one that is over is replaced by a start from a pool, inside `jit`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.batching import only_where, select
from libero_mjx.errors import InvalidValueError, whole_number
from libero_mjx.forks import refuse_forked_child
from libero_mjx.state import State
from libero_mjx.steppable import Steppable, tasks_of
from libero_mjx.tables import random_index, row
from libero_mjx.training.rewards import reward_function


class Episode(NamedTuple):
    """What is carried from step to step."""

    state: State  # the one to act on
    key: jax.Array  # decides the next start
    total_reward: jax.Array


class Transition(NamedTuple):
    final: State  # what the action led to, before any reset
    reward: jax.Array
    terminated: jax.Array  # by success
    truncated: jax.Array  # by the step limit or a fault
    total_reward: jax.Array  # of the episode, this step included

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated


def sample_pool(env: Steppable, key: chex.PRNGKey, size: int) -> State:
    """A batch of new starts, settled. A suite's tasks take turns. Call it again to refresh."""
    tasks = tasks_of(env)
    keys = jax.random.split(key, whole_number("size", size))
    task_ids = np.arange(size) % len(tasks.init_ids)
    pool = jax.vmap(tasks.sample_start)(keys, task_ids)
    if not isinstance(pool.fault, jax.core.Tracer) and pool.fault.any():
        first = int(pool.fault.argmax())
        tasks.sample_start(keys[first], task_ids[first])  # on its own, it raises and says why
    return jax.vmap(env.settle)(pool)


class AutoReset:
    """Pure functions of one env, as an `Env`'s are.

    `pool` is a batch of states to start from, such as `sample_pool` gives. It is an argument, so
    that it can be refreshed without compiling again. Without it, the env's own starts are used.

    Args:
        max_steps: In place of the protocol's limit.
        reward: `"sparse"`, `"atoms"`, `"dense"`, or a function `(before, after)` of two states.
        end_on_success: If false, only the limit or a fault ends an episode.
        randomise: A function `(state, key) -> state` for each new start; see `Env.vary`.
    """

    def __init__(
        self,
        env: Steppable,
        *,
        max_steps: int | None = None,
        reward: str | Callable[[State, State], jax.Array] = "sparse",
        end_on_success: bool = True,
        randomise: Callable[[State, jax.Array], State] | None = None,
    ) -> None:
        self._env, self._end_on_success, self._randomise = env, end_on_success, randomise
        limits = tasks_of(env).max_steps
        if max_steps is not None:
            limits = (whole_number("max_steps", max_steps),) * len(limits)
        self._limits = np.array([limit or np.iinfo(np.int32).max for limit in limits], np.int32)
        if isinstance(reward, str):
            of_state = reward_function(env, reward)
            self._reward = lambda before, after: of_state(after)
        else:
            self._reward = reward

    def reset(self, key: chex.PRNGKey, pool: State | None = None) -> Episode:
        """Envs with equal keys get the same start, and the same ones after it."""
        return self._begin(key, pool, self._own_start)

    def reset_batch(
        self, key: chex.PRNGKey, num_envs: int, pool: State | None = None, *, group_size: int = 1
    ) -> Episode:
        """A batch, in which each run of `group_size` neighbours shares its starts."""
        refuse_forked_child()
        if whole_number("num_envs", num_envs) % whole_number("group_size", group_size):
            raise InvalidValueError(f"{num_envs} envs do not divide into groups of {group_size}.")
        keys = jax.random.split(key, num_envs // group_size)[np.arange(num_envs) // group_size]
        return jax.vmap(self.reset, (0, None))(keys, pool)

    def step(
        self, episode: Episode, action: chex.Array, pool: State | None = None
    ) -> tuple[Episode, Transition]:
        final = self._env.step(episode.state, action)
        reward = jnp.asarray(self._reward(episode.state, final), jnp.float32)
        terminated = final.success & self._end_on_success
        is_cut = final.fault | (final.steps >= row(self._limits, final.task_id))
        final = dataclasses.replace(final, terminated=terminated, truncated=is_cut & ~terminated)
        total_reward = episode.total_reward + reward
        transition = Transition(final, reward, final.terminated, final.truncated, total_reward)

        own_start = self._own_start
        if pool is None and tasks_of(self._env).cameras.are_observed:
            # Only an env that is done needs the pictures of a start.
            blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(own_start, episode.key))
            own_start = functools.partial(only_where(own_start), transition.done, blank)
        fresh = self._begin(episode.key, pool, own_start)
        going_on = Episode(final, episode.key, total_reward)
        return select(transition.done, fresh, going_on), transition

    def _begin(
        self, key: chex.PRNGKey, pool: State | None, own_start: Callable[[jax.Array], State]
    ) -> Episode:
        refuse_forked_child()
        start_key, vary_key, key = jax.random.split(key, 3)
        if pool is None:
            state = own_start(start_key)
        elif not isinstance(pool, State) or pool.qpos.ndim != 2:
            raise InvalidValueError(
                "A pool is a batch of states. Under vmap, give it in_axes None."
            )
        else:
            state = row(pool, random_index(start_key, len(pool.qpos)))
        if self._randomise:
            state = self._randomise(state, vary_key)
        return Episode(state, key, jnp.float32(0))

    def _own_start(self, key: jax.Array) -> State:
        task_key, start_key = jax.random.split(key)
        return tasks_of(self._env).reset(start_key, random_index(task_key, len(self._limits)))
