"""What one substep of `mjx` costs, in things that can be counted without a GPU.

    python -m bench.warp_counts

Each figure is a mean over the substeps of a control step, from 8 moments of a benchmark episode.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import numpy as np
import warp as wp
from rich.console import Console
from rich.table import Table

import libero_mjx as lm
from libero_mjx._jax.tables import take
from libero_mjx.benchmark.measure import Timeline
from libero_mjx.benchmark.workloads import TASKS, recorded_episode
from libero_mjx.control.settings import ControlSettings
from libero_mjx.physics.mjx.engine import WarpScene

ENVS = 8
SUBSTEPS = ControlSettings().substeps
_STEPS_TO_REST = 10


@contextlib.contextmanager
def watched() -> Iterator[list[dict[str, float]]]:
    """Programs that are traced within this add a row of counts to the list after each substep."""
    rows: list[dict[str, float]] = []
    substep = WarpScene._substep

    def noted(scene: WarpScene, model: Any, fields: Any, data: Any) -> Any:
        # Warp lists the pairs that have an awake body. With no such list, it tests them all.
        before, after = data._impl, (moved := substep(scene, model, fields, data))._impl
        envs, pairs = len(data.qpos), jax.numpy.asarray(len(model._impl.nxn_geom_pair_filtered))
        if before.nxn_awake_tp_id.size:
            listed = before.nxn_awake_tp_prefix[np.arange(envs), before.nxn_awake_tp_count]
            pairs = jax.numpy.where(before.nxn_awake_tp_count < 0, pairs, listed).mean()
        counts = {
            "Geom pairs tested": pairs,
            "Pairs past the broadphase": after.ncollision.sum() / envs,
            "Contacts": after.nacon.sum() / envs,
            "Solver iterations": after.solver_niter.mean(),
        }
        jax.debug.callback(lambda counts: rows.append(jax.tree.map(float, counts)), counts)
        return moved

    with mock.patch.object(WarpScene, "_substep", noted):
        yield rows


def last_step(env: lm.Env, states: lm.State, actions: np.ndarray) -> dict[str, float]:
    """Plays the actions, of shape (steps, envs, 7), and counts in the last step."""
    with watched() as rows:
        step: Callable[..., lm.State] = jax.jit(jax.vmap(env.step))
        for action in actions[:-1]:
            states = jax.block_until_ready(step(states, action))
        with (
            mock.patch.object(wp, "launch", wraps=wp.launch) as plain,
            mock.patch.object(wp, "launch_tiled", wraps=wp.launch_tiled) as tiled,
        ):
            jax.block_until_ready(step(states, actions[-1]))
        jax.effects_barrier()
    launches = {"Warp's launches, for the batch": (plain.call_count + tiled.call_count) / SUBSTEPS}
    return launches | {k: float(np.mean([row[k] for row in rows[-SUBSTEPS:]])) for k in rows[0]}


def at_rest(task: str, **settings: Any) -> dict[str, float]:
    env = lm.make(task, engine="mjx", **settings)
    states = jax.vmap(env.reset_to)(np.arange(2))
    return last_step(env, states, np.zeros((_STEPS_TO_REST, 2, 7), np.float32))


def in_episode(task: str, **settings: Any) -> dict[str, float]:
    timeline = Timeline(lm.make(task, engine="fused", protocol="raw"), [recorded_episode(task)])
    moments = np.linspace(0, len(timeline.actions) - _STEPS_TO_REST, ENVS, dtype=int)
    env = lm.make(task, engine="mjx", protocol="raw", **settings)
    states = jax.vmap(env.observe)(take(timeline.states, moments))
    return last_step(env, states, timeline.actions[np.arange(_STEPS_TO_REST)[:, None] + moments])


def main() -> None:
    columns = {task: in_episode(task) for task in TASKS}
    columns["spatial, no sleep"] = in_episode(TASKS[0], sleep=False)
    columns["spatial, deterministic"] = in_episode(TASKS[0], deterministic=True)
    table = Table("For each env", *columns)
    for name in columns[TASKS[0]]:
        table.add_row(name, *(f"{column[name]:,.1f}" for column in columns.values()))
    Console(width=160).print(table)


if __name__ == "__main__":
    main()
