"""Rewards that follow from the goal. Each lies in [0, 1], and is 1 only where the goal holds."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import row, stack_padded
from libero_mjx.env.base import BaseEnv
from libero_mjx.errors import InvalidTypeError, unknown
from libero_mjx.goals.progress import partial_credit, progress_table, share_met
from libero_mjx.state import State

KINDS = ("sparse", "atoms", "dense")
StepReward = Callable[[State, State], jax.Array]  # of the states before and after
_BELOW_ONE = np.float32(0.999)  # a goal that is nested deeply can round up to 1


def reward_function(env: BaseEnv, kind: str = "sparse") -> Callable[[State], jax.Array]:
    """Builds a reward from the env's goals, as a pure function of one state.

    Args:
        kind: `"sparse"`; `"atoms"`, the share of the goal that is met; or `"dense"`, which also
            pays for nearing each thing that the goal moves, and for moving it the right way.
    """
    if kind not in KINDS:
        raise unknown("reward", kind, KINDS)
    if kind == "sparse":
        return lambda state: jnp.asarray(state.success, jnp.float32)
    scenes = env.simulator.scenes
    tables = stack_padded([progress_table(*problem) for problem in scenes.problems])

    @jax.jit
    def reward(state: State) -> jax.Array:
        table, credit = row(tables, scenes.problem(state.task_id)), jnp.float32(0)
        if kind == "dense":
            credit = partial_credit(table, state.qpos, state.fixture_poses, state.obs["eef_pos"])
        share = jnp.minimum(share_met(table, state.goal, credit), _BELOW_ONE)
        return jnp.where(state.success, 1, jnp.where(state.fault, 0, share))

    return reward


def step_reward(env: BaseEnv, reward: str | StepReward) -> StepReward:
    """From the name of a kind, or from the user's function."""
    if isinstance(reward, str):
        of_state = reward_function(env, reward)
        return lambda before, after: of_state(after)
    if not callable(reward):
        raise InvalidTypeError(
            f"reward is one of {', '.join(KINDS)}, or a function (before, after), not {reward!r}."
        )
    return lambda before, after: jnp.asarray(reward(before, after), jnp.float32)
