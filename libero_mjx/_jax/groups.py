"""Runs each env of a mixed batch through the function of its own scene.

`vmap` over a `switch` would run every env through every scene. Here each scene takes its envs in
groups of a fixed size, chosen so that one group is enough when the tasks are mixed evenly.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def by_scene(
    functions: Sequence[Callable[[jax.Array, Any], Any]],
    scene_of_task: np.ndarray,
    scene: jax.Array,
    inputs: Any,
    outputs: Any,
) -> Any:
    """Fills the rows of `outputs`. A function takes which rows are real, and a group of inputs."""
    if len(functions) == 1:
        return functions[0](scene == 0, inputs)
    count = len(scene)

    def run_group(function: Any, groups: jax.Array, index: jax.Array, outputs: Any) -> Any:
        rows = groups[index]
        results = function(
            rows < count, jax.tree.map(lambda x: x.at[rows].get(mode="clip"), inputs)
        )
        return jax.tree.map(lambda x, new: x.at[rows].set(new, mode="drop"), outputs, results)

    for index, function in enumerate(functions):
        size = min(
            count, math.ceil(count / len(scene_of_task)) * int((scene_of_task == index).sum())
        )
        (members,) = jnp.nonzero(
            scene == index, size=size * math.ceil(count / size), fill_value=count
        )
        needed = ((scene == index).sum() + size - 1) // size
        run = functools.partial(run_group, function, members.reshape(-1, size))
        outputs = jax.lax.fori_loop(0, needed, run, outputs)
    return outputs
