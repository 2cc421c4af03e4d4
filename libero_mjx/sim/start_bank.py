"""The starts of some tasks, stored or sampled."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike

from libero_mjx._jax.batching import for_each_env, over_envs
from libero_mjx._jax.tables import row, stack_padded
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import OutOfRangeError, unknown, whole_number
from libero_mjx.protocols import STARTS, Protocol
from libero_mjx.scene.scenes import Scenes
from libero_mjx.starts.convert import Starts, from_flat_states
from libero_mjx.starts.placements import StartTable, start_table
from libero_mjx.starts.sampler import Drawn, draw_start, no_room
from libero_mjx.starts.stored import load_starts, task_folder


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
    def __init__(self, scenes: Scenes, protocol: Protocol, settings: StartSettings) -> None:
        self._scenes = scenes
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
        self.counts = np.array(list(map(len, self.init_ids)), np.int32)
        self.draw: Callable[[jax.Array, ArrayLike], Drawn] = jax.jit(self._draw)

    def check_init_id(self, init_id: int, task_id: int) -> None:
        ids = self.init_ids[task_id]
        if init_id not in ids:
            is_range = len(ids) == max(ids) - min(ids) + 1
            valid = f"{min(ids)} to {max(ids)}" if is_range else ", ".join(map(str, ids[:50]))
            raise OutOfRangeError(
                f"There is no start {init_id} of {self._scenes.specs[task_id].name}. "
                f"Its init ids are {valid}."
            )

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

    @functools.cached_property
    def tables(self) -> StartTable:
        return stack_padded([start_table(*task) for task in self._scenes.by_task])

    def _draw(self, key: jax.Array, task_id: jax.Array) -> Drawn:
        tables = self.tables

        def draw(key: jax.Array, task_id: jax.Array) -> Drawn:
            return draw_start(row(tables, task_id), key)

        return over_envs(for_each_env(draw))(key, task_id)
