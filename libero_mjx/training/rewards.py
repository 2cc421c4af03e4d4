"""Rewards that follow from the goal. Each lies in [0, 1], and is 1 where the goal holds."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx.errors import unknown
from libero_mjx.policies.expert.planner import pose_of
from libero_mjx.policies.expert.skills import Skill, is_prepared, scripts_for
from libero_mjx.scene.rotations import length
from libero_mjx.state import State
from libero_mjx.steppable import Steppable, tasks_of
from libero_mjx.tables import row

KINDS = ("sparse", "atoms", "dense")
# Of an unfinished skill's worth: being at the handle or grasp, and having moved it all the way.
_REACH, _PROGRESS = 0.3, 0.5


def reward_function(env: Steppable, kind: str = "sparse") -> Callable[[State], jax.Array]:
    """A pure function of one state.

    Args:
        kind: `"sparse"`; `"atoms"`, the share of the goal's atoms that hold; or `"dense"`, which
            also pays for nearing each thing that the goal moves, and for moving it the right way.
    """
    if kind not in KINDS:
        raise unknown("reward", kind, KINDS)
    scenes = tasks_of(env).scenes
    counts = np.array([len(spec.goal_state) for spec in scenes.specs])
    skills = scripts_for(scenes).skills if kind == "dense" else None

    def reward(state: State) -> jax.Array:
        value = jnp.float32(0)
        if kind == "atoms":
            value = jnp.mean(
                state.goal, where=np.arange(len(state.goal)) < row(counts, state.task_id)
            )
        elif skills is not None:
            ours = row(skills, state.task_id)
            worths = jax.vmap(_worth, (0, None))(ours, state)
            value = jnp.sum(worths, where=ours.present) / jnp.maximum(ours.present.sum(), 1)
        return jnp.where(state.success, 1.0, jnp.where(state.fault, 0.0, value))

    return reward


def _worth(skill: Skill, state: State) -> jax.Array:
    subject, target = pose_of(skill.subject, state), pose_of(skill.target, state)
    gaps = length(subject.apply(skill.grasps.pos) - state.obs["eef_pos"])
    gap = jnp.min(gaps, where=np.arange(len(gaps)) < skill.grasp_count, initial=10.0)
    turned = 1 - jnp.tanh(abs(skill.joint_goal - state.qpos[skill.address]) / (6 * skill.lead))
    carried = 1 - jnp.tanh(length(subject.apply(skill.anchor) - target.pos) / 0.3)
    partial = _REACH * (1 - jnp.tanh(gap / 0.2)) + _PROGRESS * jnp.where(
        skill.is_joint, turned, carried
    )
    return jnp.where(state.goal[skill.atom] | is_prepared(skill, state.qpos), 1.0, partial)
