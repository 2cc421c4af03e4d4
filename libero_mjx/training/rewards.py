"""Rewards that follow from the goal. Each lies in [0, 1], and is 1 only where the goal holds."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import row, stack_padded
from libero_mjx.env.base import BaseEnv
from libero_mjx.errors import unknown
from libero_mjx.goals.progress import partial_credit, progress_table, share_met
from libero_mjx.state import State

KINDS = ("sparse", "atoms", "dense")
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
