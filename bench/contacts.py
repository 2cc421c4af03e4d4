"""Each stock scene's peak of contacts and constraint rows, against the room that `mjx` gives.

    python -m bench.contacts [--episodes DIR]

The peaks are over unsettled starts, random actions that press on the table, and recorded episodes.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import jax
import mujoco
import numpy as np

import libero_mjx as lm
from libero_mjx import catalog
from libero_mjx.physics.mjx.buffers import buffers_for
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.fixtures import fixture_array
from libero_mjx.scene.layout import Layout, layout_of
from libero_mjx.training.replay import load_episodes

_STARTS, _STEPS = 8, 150
_DOWN_AND_FORWARD = np.array([0.15, 0, -0.35, 0, 0, 0, 0])


def configurations(
    specs: list[lm.TaskSpec], episodes: Path
) -> Iterator[tuple[Layout, np.ndarray, np.ndarray]]:
    suite = lm.make_suite(specs, engine="fused", protocol="raw")
    task_ids, init_ids = np.indices((len(specs), _STARTS)).reshape(2, -1)
    layouts = [layout_of(specs[task_id]) for task_id in task_ids]
    state, step = jax.vmap(suite.reset_to)(init_ids, task_ids), jax.jit(jax.vmap(suite.step))
    pushes = (
        np.random.default_rng(0).uniform(-1, 1, (_STEPS // 5, len(task_ids), 7)) + _DOWN_AND_FORWARD
    )
    for action in pushes.repeat(5, axis=0):
        yield from zip(
            layouts, np.asarray(state.qpos), np.asarray(state.fixture_poses), strict=True
        )
        state = step(state, action)
    for episode in load_episodes([episodes]):
        layout, poses = (
            layout_of(episode.spec),
            np.asarray(fixture_array(episode.spec, episode.fixture_poses)),
        )
        for flat in () if episode.states is None else episode.states:
            yield layout, flat[1:], poses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--episodes", type=Path, default=Path(__file__).parents[1] / "tests/data/episodes"
    )
    specs = {layout_of(spec): spec for spec in catalog.resolve_tasks(lm.get_task_names())}
    datas = {layout: mujoco.MjData(compile_scene(spec)) for layout, spec in specs.items()}
    peaks = dict.fromkeys(specs, np.zeros(2, int))
    for layout, qpos, poses in configurations(list(specs.values()), parser.parse_args().episodes):
        data = datas[layout]
        data.qpos = qpos[: data.model.nq]
        data.mocap_pos, data.mocap_quat = np.hsplit(poses[: data.model.nmocap], [3])
        mujoco.mj_fwdPosition(data.model, data)
        peaks[layout] = np.maximum(peaks[layout], (data.ncon, data.nefc))

    print(f"{'Scene of':18} {'Contacts':>10} {'Rows':>12}")
    headroom = []
    for layout, (contacts, rows) in peaks.items():
        room = buffers_for(datas[layout].model, 1, None)
        headroom.append(min(room.contacts / contacts, room.rows_per_env / rows))
        name = catalog.task_id_string(specs[layout].name)
        print(f"{name:18} {contacts:4} / {room.contacts:3} {rows:5} / {room.rows_per_env:4}")
    print(f"The least room is {min(headroom):.2f} times the peak.")


if __name__ == "__main__":
    main()
