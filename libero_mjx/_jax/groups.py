"""Runs each env of a mixed batch through the function of its own scene.

`vmap` over a `switch` would run every env through every scene. Here each scene takes its envs in
groups of a fixed size, chosen so that one group is enough when the tasks are mixed evenly.
"""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import PyTree, Tree, row


def by_scene(
    functions: Sequence[Callable[[jax.Array, PyTree], Tree]],
    scene_of_task: np.ndarray,
    scene: jax.Array,
    inputs: PyTree,
    outputs: Tree,
) -> Tree:
    """Fills the rows of `outputs`. A function takes which rows are real, and a group of inputs."""
    if len(functions) == 1:
        return functions[0](scene == 0, inputs)
    count = len(scene)

    def run_group(scene_index: int, groups: jax.Array, index: jax.Array, outputs: Tree) -> Tree:
        rows = groups[index]
        results = functions[scene_index](rows < count, row(inputs, rows))
        return jax.tree.map(lambda x, new: x.at[rows].set(new, mode="drop"), outputs, results)

    for index in range(len(functions)):
        size = min(
            count, math.ceil(count / len(scene_of_task)) * int((scene_of_task == index).sum())
        )
        (members,) = jnp.nonzero(
            scene == index, size=size * math.ceil(count / size), fill_value=count
        )
        needed = ((scene == index).sum() + size - 1) // size
        run = functools.partial(run_group, index, members.reshape(-1, size))
        outputs = jax.lax.fori_loop(0, needed, run, outputs)
    return outputs
