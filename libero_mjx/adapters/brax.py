"""A task as a Brax environment, for Brax's and MuJoCo Playground's trainers."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.batching import only_where
from libero_mjx.env.base import BaseEnv
from libero_mjx.errors import InvalidValueError, require_extra
from libero_mjx.sim.simulator import Randomise
from libero_mjx.state import State
from libero_mjx.training.auto_reset import AutoReset
from libero_mjx.training.rewards import reward_function
from libero_mjx.training.rollouts import flat_observation

_base = require_extra("brax.envs.base", "brax")
_training = require_extra("brax.envs.wrappers.training", "brax")

__all__ = ["BraxEnv", "wrap_for_training"]


class BraxEnv(_base.Env):  # type: ignore[name-defined]
    """Runs a task for Brax. Train it with `wrap_env_fn=wrap_for_training`.

    `pipeline_state` is our `State`.

    Args:
        pool: A batch of starts, from `sample_pool`. The default is the env's own starts.
        reward: `"sparse"`, `"atoms"` or `"dense"`.
        end_on_success: With a reward at every step, ending early would be a penalty.
        observe: From a state to the observation.
        randomise: As in `AutoReset`.
    """

    def __init__(
        self,
        env: BaseEnv,
        *,
        pool: State | None = None,
        reward: str = "sparse",
        end_on_success: bool | None = None,
        observe: Callable[[State], Any] = flat_observation,
        randomise: Randomise | None = None,
    ) -> None:
        self._env, self._pool, self._observe = env, pool, observe
        self._starts = AutoReset(env, randomise=randomise)
        self._reward = reward_function(env, reward)
        self._ends = reward == "sparse" if end_on_success is None else end_on_success

    def reset(self, rng: jax.Array) -> Any:
        """Begins an episode from a start that is drawn at random."""
        state, zero = self._starts.reset(rng, self._pool).state, jnp.float32(0)
        metrics, info = {"success": zero}, {"has_succeeded": zero}
        return _base.State(state, self._observe(state), zero, zero, metrics, info)

    def step(self, state: Any, action: jax.Array) -> Any:
        """Applies an action of shape (7,)."""
        before = state.pipeline_state
        after = self._env.step(before, action)
        # Brax sums a metric over an episode, so only the first success counts. Its own auto-reset
        # leaves `info` as it is.
        had_succeeded = state.info["has_succeeded"] * (before.steps > 0)
        has_succeeded = jnp.maximum(had_succeeded, after.success)
        return state.replace(
            pipeline_state=after,
            obs=self._observe(after),
            reward=self._reward(after),
            done=jnp.maximum(state.done, after.fault | (after.success & self._ends)),
            metrics=state.metrics | {"success": has_succeeded - had_succeeded},
            info=state.info | {"has_succeeded": has_succeeded},
        )

    @property
    def observation_size(self) -> Any:
        """Gives the observation's length, or the shape of each entry if it is a dict."""
        obs = jax.eval_shape(self.reset, jax.random.key(0)).obs
        return (
            {name: x.shape for name, x in obs.items()} if isinstance(obs, dict) else obs.shape[-1]
        )

    @property
    def action_size(self) -> int:
        """Gives the length of an action."""
        return self._env.action_size

    @property
    def backend(self) -> str:
        """Names the engine."""
        return self._env.engine


def wrap_for_training(
    env: Any, episode_length: int = 600, action_repeat: int = 1, randomization_fn: Any = None
) -> Any:
    """Wraps an env as Brax does, but gives each episode a new start where Brax repeats the first.

    It also gives JAX back `device_put_replicated`, which Brax 0.14's trainers call.
    """
    if randomization_fn is not None:
        raise InvalidValueError(
            "Vary the physics with BraxEnv(randomise=...), not randomization_fn."
        )
    if not hasattr(jax, "device_put_replicated"):
        vars(jax)["device_put_replicated"] = _replicated
    batched = _training.VmapWrapper(env)
    return _NewStarts(_training.EpisodeWrapper(batched, episode_length, action_repeat), env)


class _NewStarts(_base.Wrapper):  # type: ignore[name-defined]
    def __init__(self, batched: Any, one_env: Any) -> None:
        super().__init__(batched)

        def new_start(rng: jax.Array) -> tuple[Any, ...]:
            rng = jax.random.fold_in(rng, 1)
            fresh = one_env.reset(rng)
            return fresh.pipeline_state, fresh.obs, rng

        self._new_starts = jax.vmap(only_where(new_start))

    def reset(self, rng: jax.Array) -> Any:
        rng = jax.random.key_data(rng)  # Brax takes the batch's shape from keys of the old kind
        state = self.env.reset(rng)
        return state.replace(info=state.info | {"rng": rng})

    def step(self, state: Any, action: jax.Array) -> Any:
        info = {
            name: jnp.where(state.done, 0, state.info[name]) for name in ("steps", "has_succeeded")
        }
        cleared = state.replace(done=jnp.zeros_like(state.done), info=state.info | info)
        state = self.env.step(cleared, action)
        going_on = state.pipeline_state, state.obs, state.info["rng"]
        pipeline_state, obs, rng = self._new_starts(state.done > 0, going_on, state.info["rng"])
        # Of an action's repeats, Brax keeps only the last one's metrics.
        has_succeeded = state.info["has_succeeded"]
        totals = state.info["episode_metrics"] | {"success": has_succeeded}
        return state.replace(
            pipeline_state=pipeline_state,
            obs=obs,
            metrics=state.metrics | {"success": has_succeeded - info["has_succeeded"]},
            info=state.info | {"rng": rng, "episode_metrics": totals},
        )


def _replicated(tree: Any, devices: Any) -> Any:
    sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), "copy"), jax.P("copy"))
    return jax.tree.map(lambda x: jax.device_put(jnp.stack([x] * len(devices)), sharding), tree)
