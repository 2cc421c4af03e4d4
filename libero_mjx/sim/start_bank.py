"""The starts of some tasks, stored or sampled."""

import functools
from collections.abc import Callable, Hashable, Mapping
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
from libero_mjx.scene import panda
from libero_mjx.scene.scenes import Scenes
from libero_mjx.starts.convert import Starts, from_flat_states
from libero_mjx.starts.placements import StartTable, start_table
from libero_mjx.starts.sampler import Drawn, draw_start, no_room
from libero_mjx.starts.stored import load_starts, official_starts, task_folder


class StartSettings(NamedTuple):
    bundle_root: str | Path | None = None
    starts: str | None = None
    num_starts: int = 50
    start_seed: int = 0
    # Upstream's flat states for some tasks, by position, in place of any others.
    flat_states: Mapping[int, np.ndarray] | None = None
    # How many of its stored starts a task of a fork needs. Each may have its own to settle.
    most_stored: int | None = None

    def kind_for(self, spec: TaskSpec, protocol: Protocol, has_flat_states: bool) -> str:
        """A task file of the user's own is sampled, unless stored starts are asked for."""
        kind = self.starts or ("stored" if self.bundle_root else protocol.starts)
        if kind not in STARTS:
            raise unknown("kind of starts", kind, STARTS)
        is_asked = self.bundle_root is not None or self.starts
        origin = spec.origin
        has_own = (
            (origin.starts or origin.stock_task or origin.missing) if origin else spec.is_stock
        )
        return kind if has_own or has_flat_states or is_asked else "sampled"


class StartBank:
    """Tasks that start alike are one group, whose starts are loaded and settled once."""

    def __init__(self, scenes: Scenes, protocol: Protocol, settings: StartSettings) -> None:
        self._scenes = scenes
        self._count = whole_number("num_starts", settings.num_starts, most=1_000_000)
        self._seed = whole_number("start_seed", settings.start_seed, least=0)
        flat, tasks = settings.flat_states or {}, range(len(scenes.specs))
        self.kinds = tuple(settings.kind_for(scenes.specs[i], protocol, i in flat) for i in tasks)

        def group(task_id: int) -> Hashable:
            spec = scenes.specs[task_id]
            if spec.origin is None or task_id in flat or settings.bundle_root is not None:
                return task_id
            source = spec.origin.stock_task, spec.origin.starts, self.kinds[task_id]
            moves = spec.perturbation.home, spec.perturbation.config
            return scenes.problem_of_task[task_id], source, moves

        def stored(task_id: int) -> Starts:
            spec, model = scenes.specs[task_id], scenes.model_of(task_id)
            if task_id in flat:
                return from_flat_states(spec, model, flat[task_id])
            if spec.origin is None or settings.bundle_root is not None:
                folder = task_folder(spec, settings.bundle_root)
                return load_starts(spec, model, folder, protocol.corrects_starts)
            key = scenes.problem_of_task[task_id], spec.origin.stock_task, spec.origin.starts
            if key not in official:  # hundreds of groups differ only in their home pose
                official[key] = official_starts(spec, model, protocol.corrects_starts)
            return official[key].first(settings.most_stored)

        official: dict[Hashable, Starts] = {}
        self.samples, self.group_of_task = scenes.distinct(group)
        self._stored = [stored(i) if self.kinds[i] == "stored" else None for i in self.samples]
        ids = [tuple(own.init_ids.tolist() if own else range(self._count)) for own in self._stored]
        self.init_ids: tuple[tuple[int, ...], ...] = tuple(
            ids[group] if is_loaded else ()
            for group, is_loaded in zip(self.group_of_task, scenes.is_loaded, strict=True)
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
        if stored := self._stored[self.group_of_task[task_id]]:
            return stored
        ids, model = np.arange(self._count), self._scenes.model_of(task_id)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(self._seed), ids)
        drawn = jax.device_get(jax.vmap(self.draw, (0, None))(keys, np.int32(task_id)))
        if (unplaced := drawn.unplaced.max()) >= 0:
            raise no_room(self._scenes.specs[task_id], unplaced)
        qpos, poses = drawn.qpos[:, : model.nq], drawn.fixture_poses[:, : model.nmocap]
        return Starts(ids, qpos, np.zeros((len(ids), model.nv)), poses)

    @functools.cached_property
    def tables(self) -> StartTable:
        """A row for each problem."""
        return stack_padded([start_table(*problem) for problem in self._scenes.problems])

    def _draw(self, key: jax.Array, task_id: jax.Array) -> Drawn:
        tables, problem = self.tables, self._scenes.problem
        homes = np.array([s.perturbation.home or panda.HOME for s in self._scenes.specs], "f4")

        def draw(key: jax.Array, task_id: jax.Array) -> Drawn:
            drawn = draw_start(row(tables, problem(task_id)), key)
            return drawn._replace(qpos=drawn.qpos.at[panda.ARM].set(row(homes, task_id)))

        return over_envs(for_each_env(draw))(key, task_id)
