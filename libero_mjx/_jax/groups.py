"""Runs each env of a mixed batch through the function of its own scene.

`vmap` over a `switch` would run every env through every scene. Here each scene takes its envs in
groups of a fixed size. A group has a cost however few it holds, so one should be enough.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import PyTree, Tree, row

# With tasks drawn at random, a scene then needs a second group in one batch of about 10,000.
_SLACK_IN_DEVIATIONS = 4


def shares_of(scene_of_task: np.ndarray) -> list[float]:
    """Each scene's part of a batch in which every task is equally likely."""
    return (np.bincount(scene_of_task) / len(scene_of_task)).tolist()


def group_size(count: int, share: float) -> int:
    deviation = math.sqrt(count * share * (1 - share))  # of the binomial distribution
    return min(count, math.ceil(count * share + _SLACK_IN_DEVIATIONS * deviation))


def by_scene(
    functions: Sequence[Callable[[jax.Array, PyTree], Tree]],
    shares: Sequence[float],
    scene: jax.Array,
    inputs: PyTree,
    outputs: Tree,
    largest_group: int | None = None,
) -> Tree:
    """Fills the rows of `outputs`. A function takes which rows are real, and a group of inputs."""
    if not (count := len(scene)):
        return outputs
    largest_group = largest_group or count
    if len(functions) == 1 and count <= largest_group:
        return functions[0](scene == 0, inputs)

    def run_group(scene_index: int, groups: jax.Array, index: jax.Array, outputs: Tree) -> Tree:
        rows = groups[index]
        results = functions[scene_index](rows < count, row(inputs, rows))
        return jax.tree.map(lambda x, new: x.at[rows].set(new, mode="drop"), outputs, results)

    for index, share in enumerate(shares):
        size, is_member = min(group_size(count, share), largest_group), scene == index
        (members,) = jnp.nonzero(is_member, size=size * math.ceil(count / size), fill_value=count)
        run = functools.partial(run_group, index, members.reshape(-1, size))
        if size == count:  # XLA would hoist the work out of a loop, and so always do it
            outputs = jax.lax.cond(is_member.any(), run, lambda _, outputs: outputs, 0, outputs)
        else:
            outputs = jax.lax.fori_loop(0, (is_member.sum() + size - 1) // size, run, outputs)
    return outputs
