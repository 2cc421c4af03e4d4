"""A task as a Brax environment, for Brax's and MuJoCo Playground's trainers."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from libero_mjx._jax.batching import only_where
from libero_mjx.env.base import BaseEnv
from libero_mjx.errors import InvalidValueError, LiberoError, require_extra, unknown
from libero_mjx.sim.extra_obs import is_extra
from libero_mjx.sim.simulator import Randomise
from libero_mjx.state import State
from libero_mjx.training.auto_reset import AutoReset
from libero_mjx.training.rewards import StepReward, step_reward
from libero_mjx.training.rollouts import flat_observation

_base = require_extra("brax.envs.base", "brax")
_training = require_extra("brax.envs.wrappers.training", "brax")

__all__ = ["BraxEnv", "wrap_for_training"]

_ROBOT = (
    "eef_pos", "eef_quat", "arm_joint_pos", "arm_joint_vel", "gripper_joint_pos",
    "gripper_joint_vel",
)  # fmt: skip
_USE_RANDOMISE = "Vary the physics with BraxEnv(randomise=...), not randomization_fn."


class BraxEnv(_base.Env):  # type: ignore[name-defined]
    """Runs a task or a suite for Brax. Train it with `wrap_env_fn=wrap_for_training`.

    `pipeline_state` is our `State`, and so is `data`, which is MuJoCo Playground's name for it.

    Args:
        pool: A batch of starts, from `sample_pool`. The default is the env's own starts.
        reward: `"sparse"`, `"atoms"`, `"dense"`, or a function `(before, after)` of two states.
        end_on_success: True by default, but for `"atoms"` and `"dense"`: with a reward at every
            step, ending early would be a penalty.
        observe: `"state"` for one vector, `"pixels"` for the dict that Brax's vision networks
            take, or a function of a state. The vectors end with the entries of `extra_obs`, by
            name, and among several tasks with the task's id, one-hot.
        randomise: As in `AutoReset`.
    """

    def __init__(
        self,
        env: BaseEnv,
        *,
        pool: State | None = None,
        reward: str | StepReward = "sparse",
        end_on_success: bool | None = None,
        observe: str | Callable[[State], Any] = "state",
        randomise: Randomise | None = None,
    ) -> None:
        self._env, self._pool, self._observe = env, pool, _observer(env, observe)
        self._starts = AutoReset(env, randomise=randomise)
        self._reward = step_reward(env, reward)
        self._ends = reward not in ("atoms", "dense") if end_on_success is None else end_on_success
        # Brax 0.14's trainers call it, under any wrapper.
        if not hasattr(jax, "device_put_replicated"):
            vars(jax)["device_put_replicated"] = _replicated

    def reset(self, rng: jax.Array) -> Any:
        """Begins an episode from a start that is drawn at random."""
        state, zero = self._starts.reset(rng, self._pool).state, jnp.float32(0)
        metrics, info = {"success": zero}, {"has_succeeded": zero}
        return _BraxState(state, self._observe(state), zero, zero, metrics, info)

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
            reward=self._reward(before, after),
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

    @property
    def mjx_model(self) -> Any:
        """Raises, since a change to such a model would not reach `step`."""
        raise _NoModelError(
            "A BraxEnv has no mjx_model for MuJoCo Playground's wrap_for_brax_training to vary. "
            f"{_USE_RANDOMISE}"
        )


class _NoModelError(LiberoError, AttributeError):
    """An `AttributeError`, so that `hasattr` still works."""


@struct.dataclass
class _BraxState(_base.State):  # type: ignore[name-defined]
    """Playground's wrapper reads and replaces `data`, where Brax's take `pipeline_state`."""

    @property
    def data(self) -> State:
        return self.pipeline_state


def _replace(state: _BraxState, **fields: Any) -> _BraxState:
    if "data" in fields:
        fields["pipeline_state"] = fields.pop("data")
    return dataclasses.replace(state, **fields)


_BraxState.replace = _replace  # here, since Flax overwrites a method of that name


def _observer(env: BaseEnv, observe: str | Callable[[State], Any]) -> Callable[[State], Any]:
    if callable(observe):
        return observe
    if observe == "state":
        return lambda state: _completed(env, state, flat_observation(state))
    if observe != "pixels":
        raise unknown("observe", observe, ("state", "pixels"))
    if not env.simulator.cameras.observed:
        raise InvalidValueError('observe="pixels" needs an env that was made with `cameras`.')
    return functools.partial(_pixels, env)


def _pixels(env: BaseEnv, state: State) -> dict[str, jax.Array]:
    cameras = env.simulator.cameras.observed
    robot = jnp.concatenate([state.obs[name] for name in _ROBOT])
    return {f"pixels/{name}": state.obs[f"{name}_rgb"] / jnp.float32(255) for name in cameras} | {
        "state": _completed(env, state, robot),
        "privileged_state": _completed(env, state, flat_observation(state)),
    }


def _completed(env: BaseEnv, state: State, vector: jax.Array) -> jax.Array:
    """With the user's own entries, and the task's id: those of one scene differ in nothing else."""
    parts = [vector, *(jnp.ravel(state.obs[key]) for key in sorted(filter(is_extra, state.obs)))]
    if (tasks := len(env.simulator.specs)) > 1:
        parts.append(jax.nn.one_hot(state.task_id, tasks))
    return jnp.concatenate(parts, dtype=vector.dtype)


def wrap_for_training(
    env: Any, episode_length: int = 600, action_repeat: int = 1, randomization_fn: Any = None
) -> Any:
    """Wraps an env as Brax does, but gives each episode a new start, and not its first again."""
    if randomization_fn is not None:
        raise InvalidValueError(_USE_RANDOMISE)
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
