"""What one substep of `mjx` costs, in things that can be counted without a GPU.

    python -m bench.warp_counts

The states are 8 moments of each benchmark episode.
"""

import statistics
import time
from typing import Any
from unittest import mock

import jax
import mujoco
import numpy as np
import warp as wp
from mujoco.mjx.third_party import mujoco_warp as mjw
from rich.console import Console
from rich.table import Table

import libero_mjx as lm
from libero_mjx._warp.quiet import quieten_warp
from libero_mjx.benchmark.measure import Timeline
from libero_mjx.benchmark.workloads import TASKS, recorded_episode
from libero_mjx.physics.buffers import buffers_for

ENVS = 8


def data_at(model: mujoco.MjModel, states: Any) -> Any:
    room = buffers_for(model, ENVS, None)
    data = mjw.make_data(
        model, ENVS, naconmax=room.contacts, naccdmax=room.mesh_pairs, njmax=room.rows_per_env
    )
    data.qpos.assign(states.qpos)
    data.qvel.assign(states.qvel)
    data.qacc_warmstart.assign(states.warm_start)
    if model.nmocap:
        data.mocap_pos.assign(states.fixture_poses[..., :3].copy())
        data.mocap_quat.assign(states.fixture_poses[..., 3:].copy())
    return data


def substep(mj_model: mujoco.MjModel, states: Any, deterministic: bool) -> dict[str, float]:
    model = mjw.put_model(mj_model)
    model.opt.deterministic, model.opt.warn_overflow = deterministic, 0
    mjw.step(model, data_at(mj_model, states))  # builds the kernels
    data = data_at(mj_model, states)
    started = time.perf_counter()
    with (
        mock.patch.object(wp, "launch", wraps=wp.launch) as plain,
        mock.patch.object(wp, "launch_tiled", wraps=wp.launch_tiled) as tiled,
    ):
        mjw.step(model, data)
    seconds = time.perf_counter() - started
    groups = (data, data.contact, data.efc)
    arrays = [
        value for group in groups for value in vars(group).values() if isinstance(value, wp.array)
    ]
    return {
        "Kernel launches": plain.call_count + tiled.call_count,
        "Geom pairs tested": model.nxn_geom_pair_filtered.shape[0],
        "Pairs past the broadphase": data.ncollision.numpy()[0] / ENVS,
        "Contacts": data.nacon.numpy()[0] / ENVS,
        "Solver iterations, mean": statistics.mean(data.solver_niter.numpy().tolist()),
        "Solver iterations, most": data.solver_niter.numpy().max(),
        "Kilobytes of Data": sum(array.capacity for array in arrays) / ENVS / 1000,
        "Milliseconds here": 1000 * seconds / ENVS,
    }


def main() -> None:
    quieten_warp()
    columns = {}
    for task in TASKS:
        env = lm.make(task, engine="fused", protocol="raw", sleep=False)
        timeline = Timeline(env, [recorded_episode(task)])
        moments = np.linspace(0, len(timeline.actions) - 1, ENVS, dtype=int)
        states = jax.tree.map(lambda field, moments=moments: field[moments], timeline.states)
        columns[task] = substep(env.mj_model, states, deterministic=False)
        if task == TASKS[-1]:
            columns["the same, deterministic"] = substep(env.mj_model, states, deterministic=True)
    table = Table("For each env", *columns)
    for name in columns[TASKS[0]]:
        table.add_row(name, *(f"{column[name]:,.1f}" for column in columns.values()))
    Console().print(table)


if __name__ == "__main__":
    main()
