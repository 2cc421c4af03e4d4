"""`make_suite`: several tasks as one environment."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import chex
import jax

from libero_mjx import catalog
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError
from libero_mjx.forks import refuse_forked_child
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.render.camera import Size
from libero_mjx.render.cameras import CameraSettings
from libero_mjx.render.stage import instance_names
from libero_mjx.scene.fixtures import FixturePoses
from libero_mjx.start_bank import StartSettings
from libero_mjx.state import State
from libero_mjx.steppable import Steppable
from libero_mjx.tables import random_index
from libero_mjx.tasks import Tasks


def make_suite(
    tasks: str | Iterable[catalog.Task],
    *,
    engine: str = "auto",
    protocol: str = "upstream",
    bundle_root: str | Path | None = None,
    starts: str | None = None,
    num_starts: int = 50,
    start_seed: int = 0,
    cameras: bool | Sequence[str] | None = None,
    image_size: Size = 128,
    renderer: str = "auto",
    **engine_settings: Any,
) -> "Suite":
    """Builds one environment for a suite's name or a list of tasks. The rest is as in `make`."""
    settings = EngineSettings.from_arguments(engine, engine_settings)
    specs = catalog.resolve_tasks(tasks)
    if not specs:
        raise InvalidValueError("make_suite needs at least one task.")
    begun = StartSettings(bundle_root, starts, num_starts, start_seed)
    seen = CameraSettings(cameras, image_size, renderer)
    return Suite(Tasks(specs, protocol, begun, settings, seen, mask_objects=True))


class Suite(Steppable):
    """Like `Env`, but each state carries a `task_id`, so one batch can mix the tasks.

    Arrays are padded to the largest task: objects with zeros, which `obs["object_mask"]` tells
    apart, and `goal` with True. The attributes hold one entry for each task id.
    """

    def __init__(self, tasks: Tasks) -> None:
        super().__init__(tasks)
        self.specs: tuple[TaskSpec, ...] = tasks.scenes.specs
        self.num_tasks: int = len(self.specs)
        self.task_names: tuple[str, ...] = tuple(spec.name for spec in self.specs)
        self.instructions: tuple[str, ...] = tuple(spec.instruction for spec in self.specs)
        self.object_names: tuple[tuple[str, ...], ...] = tuple(s.object_names for s in self.specs)
        self.instance_names: tuple[tuple[str, ...], ...] = tuple(map(instance_names, self.specs))
        self.init_ids: tuple[tuple[int, ...], ...] = tasks.init_ids
        self.max_steps: tuple[int | None, ...] = tasks.max_steps

    def __repr__(self) -> str:
        return f"Suite({self.num_tasks} tasks, engine={self.engine!r}, protocol={self.protocol!r})"

    def reset(self, key: chex.PRNGKey, task_id: chex.Numeric | None = None) -> State:
        """A start drawn at random, of the given task or of one drawn at random."""
        return self._tasks.reset(*self._with_task(key, task_id))

    def reset_to(self, init_id: chex.Numeric, task_id: chex.Numeric) -> State:
        """One of a task's starts. An unknown id raises, or sets `fault` when traced."""
        return self._tasks.reset_to(init_id, task_id)

    def reset_from(
        self, flat_state: chex.Array, fixture_poses: FixturePoses = None, *, task_id: int
    ) -> State:
        """As `Env.reset_from`. The task sets the state's length, so its id cannot be traced."""
        return self._tasks.reset_from(flat_state, fixture_poses, task_id)

    def sample_start(self, key: chex.PRNGKey, task_id: chex.Numeric | None = None) -> State:
        """As `Env.sample_start`, of the given task or of one drawn at random."""
        return self._tasks.sample_start(*self._with_task(key, task_id))

    def flatten(self, state: State, *, task_id: int) -> jax.Array:
        """Upstream's `[time, qpos, qvel]`, for a state of that task."""
        return self._tasks.flatten(state, task_id)

    def _with_task(self, key: chex.PRNGKey, task_id: chex.Numeric | None) -> tuple[Any, Any]:
        if task_id is not None:
            return key, task_id
        refuse_forked_child()
        key, task_key = jax.random.split(key)
        return key, random_index(task_key, self.num_tasks)
