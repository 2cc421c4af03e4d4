"""The starts of some tasks: stored or sampled, and settled, so that a reset is a gather."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from libero_mjx.batching import for_each_env, over_envs
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, unknown, whole_number
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.protocols import STARTS, Protocol, get_protocol
from libero_mjx.scene.scenes import Scenes
from libero_mjx.settling import settled_starts
from libero_mjx.starts.bundle import save_state_bundle
from libero_mjx.starts.convert import Starts, from_flat_states, to_bundle
from libero_mjx.starts.placements import start_table
from libero_mjx.starts.sampler import Drawn, draw_start, no_room
from libero_mjx.starts.stored import load_starts, task_folder
from libero_mjx.state import State
from libero_mjx.tables import row, stack_padded


class StartSettings(NamedTuple):
    bundle_root: str | Path | None = None
    starts: str | None = None
    num_starts: int = 50
    start_seed: int = 0
    # Upstream's flat states for some tasks, by position, in place of any others.
    flat_states: Mapping[int, np.ndarray] | None = None

    def kind_for(self, spec: TaskSpec, protocol: Protocol, has_flat_states: bool) -> str:
        """A task file of the user's own is sampled, unless stored starts are asked for."""
        kind = self.starts or ("stored" if self.bundle_root else protocol.starts)
        if kind not in STARTS:
            raise unknown("kind of starts", kind, STARTS)
        is_asked = self.bundle_root is not None or self.starts
        return kind if spec.suite_name or has_flat_states or is_asked else "sampled"


class StartBank:
    def __init__(
        self, scenes: Scenes, protocol: Protocol, engine: EngineSettings, settings: StartSettings
    ) -> None:
        self._scenes, self._protocol, self._engine = scenes, protocol, engine
        self._count = whole_number("num_starts", settings.num_starts, most=1_000_000)
        self._seed = whole_number("start_seed", settings.start_seed, least=0)
        flat, tasks = settings.flat_states or {}, range(len(scenes.specs))
        self.kinds = tuple(settings.kind_for(scenes.specs[i], protocol, i in flat) for i in tasks)

        def stored(task_id: int) -> Starts:
            spec, model = scenes.specs[task_id], scenes.model_of(task_id)
            if task_id in flat:
                return from_flat_states(spec, model, flat[task_id])
            folder = task_folder(spec, settings.bundle_root)
            return load_starts(spec, model, folder, protocol.corrects_starts)

        self._stored = {i: stored(i) for i in tasks if self.kinds[i] == "stored"}
        self.init_ids = tuple(
            tuple(self._stored[task_id].init_ids.tolist())
            if task_id in self._stored
            else tuple(range(self._count))
            for task_id in tasks
        )
        self.draw: Callable[[jax.Array, Any], Drawn] = jax.jit(self._draw)

    @functools.cached_property
    def settled(self) -> State:
        """A table of states by task and position, worked out on first use."""
        # That may be while the caller's function is traced. Another thread is outside the trace.
        with ThreadPoolExecutor(1) as outside:
            return outside.submit(self._settle).result()

    def unsettled(self, task_id: int) -> Starts:
        if task_id in self._stored:
            return self._stored[task_id]
        ids, model = np.arange(self._count), self._scenes.model_of(task_id)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(self._seed), ids)
        drawn = jax.device_get(jax.vmap(self.draw, (0, None))(keys, np.int32(task_id)))
        if (unplaced := drawn.unplaced.max()) >= 0:
            raise no_room(self._scenes.specs[task_id], unplaced)
        qpos, poses = drawn.qpos[:, : model.nq], drawn.fixture_poses[:, : model.nmocap]
        return Starts(ids, qpos, np.zeros((len(ids), model.nv)), poses)

    def _settle(self) -> State:
        starts = {task_id: self.unsettled(task_id) for task_id in range(len(self.kinds))}
        return stack_padded(settled_starts(self._scenes, starts, self._protocol, self._engine))

    @functools.cached_property
    def tables(self) -> Any:
        scenes = self._scenes
        return stack_padded(
            [start_table(spec, scenes.model_of(index)) for index, spec in enumerate(scenes.specs)]
        )

    def _draw(self, key: jax.Array, task_id: jax.Array) -> Drawn:
        tables = self.tables

        def draw(key: jax.Array, task_id: jax.Array) -> Drawn:
            return draw_start(row(tables, task_id), key)

        return over_envs(for_each_env(draw))(key, task_id)


def write_sampled_bundles(
    specs: Sequence[TaskSpec], folders: Sequence[Path], count: int, seed: int, settle_steps: int
) -> None:
    settle_steps = whole_number("settle_steps", settle_steps, least=0)
    protocol = dataclasses.replace(get_protocol("upstream"), settle_steps=settle_steps)
    scenes, settings = Scenes(specs), StartSettings(None, "sampled", count, seed)
    settled = StartBank(scenes, protocol, EngineSettings(), settings).settled
    for task_id, (spec, folder) in enumerate(zip(specs, folders, strict=True)):
        model = scenes.model_of(task_id)
        if settled.fault[task_id].any():
            raise InvalidValueError(f"The simulation of {spec.name} faults while it settles.")
        starts = Starts(
            np.arange(count),
            np.array(settled.qpos[task_id, :, : model.nq], np.float64),
            np.array(settled.qvel[task_id, :, : model.nv], np.float64),
            np.array(settled.fixture_poses[task_id, :, : model.nmocap], np.float64),
        )
        save_state_bundle(to_bundle(spec, model, starts), folder / "state-bundle")
