"""The compiled scenes of some tasks."""

import functools
import warnings
from collections.abc import Callable, Container, Hashable, Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from libero_mjx._jax.tables import random_index, row
from libero_mjx._util.forks import refuse_forked_child
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, MissingFileError
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import layout_of


class Scenes:
    """Tasks with equal layouts share a scene. Those that also start and end alike are one problem.

    A task that is not loaded keeps its id. Its rows are another task's, and must not be stepped.
    """

    def __init__(
        self,
        specs: Sequence[TaskSpec],
        max_contacts: int | None = None,
        only: Container[int] | None = None,
    ) -> None:
        """With `only`, the other task ids are not loaded."""
        self.specs = specs = tuple(specs)
        self.is_loaded = np.array(
            [not spec.missing and (only is None or i in only) for i, spec in enumerate(specs)]
        )
        if not self.is_loaded.any():
            refuse_missing(*specs)
        self.loaded_ids: list[int] = np.flatnonzero(self.is_loaded).tolist()
        samples, self.of_task = self.distinct(lambda task_id: layout_of(specs[task_id]))
        self.samples = [specs[task_id] for task_id in samples]
        self.models = [compile_scene(spec, max_contacts) for spec in self.samples]
        self.nq, self.nv, self.ntree, self.nfixture = np.max(
            [(model.nq, model.nv, model.ntree, model.nmocap) for model in self.models], axis=0
        ).tolist()
        # Of every task that could be loaded, so that observations have one shape in a whole run.
        self.nobject = max(len(spec.object_names) for spec in specs if not spec.missing)
        self._problems, self.problem_of_task = self.distinct(self._problem_key)

    def distinct(self, key: Callable[[int], Hashable]) -> tuple[list[int], np.ndarray]:
        """One loaded task id for each value of `key`, and each task's position among those."""
        firsts: dict[Hashable, tuple[int, int]] = {}
        positions = np.zeros(len(self.specs), np.int32)
        for task_id in self.loaded_ids:
            positions[task_id], _ = firsts.setdefault(key(task_id), (len(firsts), task_id))
        return [task_id for _, task_id in firsts.values()], positions

    @functools.cached_property
    def plain_models(self) -> list[mujoco.MjModel]:
        """With the files' own contact parameters, where `models` are softened."""
        return [compile_scene(spec, softened=False) for spec in self.samples]

    def random_task(self, key: jax.Array) -> jax.Array:
        """The id of one that is loaded."""
        return row(jnp.array(self.loaded_ids, jnp.int32), random_index(key, len(self.loaded_ids)))

    def model_of(self, task_id: int) -> mujoco.MjModel:
        return self.models[self.of_task[task_id]]

    @property
    def problems(self) -> list[tuple[TaskSpec, mujoco.MjModel]]:
        """A table that is made from these is read at `problem(task_id)`."""
        return [(self.specs[task_id], self.model_of(task_id)) for task_id in self._problems]

    def problem(self, task_id: ArrayLike) -> jax.Array:
        return jnp.asarray(row(self.problem_of_task, task_id))

    def _problem_key(self, task_id: int) -> Hashable:
        spec = self.specs[task_id]
        return self.of_task[task_id], tuple(spec.regions.items()), spec.initial_state, spec.goal

    def check_one_env(self, qpos: jax.Array) -> None:
        refuse_forked_child()
        if qpos.shape != (self.nq,):
            raise InvalidValueError(
                f"The state's qpos has shape {qpos.shape}, not ({self.nq},). "
                "It is a batch, which needs jax.vmap, or it is of another task."
            )


def refuse_missing(*specs: TaskSpec) -> None:
    for spec in specs:
        if spec.missing:
            raise MissingFileError(f"Cannot run {spec.name}. {spec.missing}")


def warn_of_missing(specs: Sequence[TaskSpec], consequence: str) -> None:
    if missing := [spec for spec in specs if spec.missing]:
        warnings.warn(
            f"{len(missing):,} of {len(specs):,} tasks cannot be run. {consequence} The first is "
            f"{missing[0].name}: {missing[0].missing}",
            stacklevel=3,
        )
