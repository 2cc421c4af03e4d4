"""The compiled scenes of some tasks."""

import functools
from collections.abc import Sequence

import jax
import mujoco
import numpy as np

from libero_mjx._util.forks import refuse_forked_child
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import layout_of


class Scenes:
    """Tasks with equal layouts share one scene."""

    def __init__(self, specs: Sequence[TaskSpec], max_contacts: int | None = None) -> None:
        self.specs = tuple(specs)
        layouts = [layout_of(spec) for spec in specs]
        distinct = list(dict.fromkeys(layouts))
        self._samples = [specs[layouts.index(layout)] for layout in distinct]
        self.models = [compile_scene(spec, max_contacts) for spec in self._samples]
        self.of_task = np.array([distinct.index(layout) for layout in layouts], np.int32)
        self.nq, self.nv, self.ntree, self.nfixture = np.max(
            [(model.nq, model.nv, model.ntree, model.nmocap) for model in self.models], axis=0
        ).tolist()
        self.nobject = max(len(spec.object_names) for spec in specs)

    @functools.cached_property
    def plain_models(self) -> list[mujoco.MjModel]:
        """With the files' own contact parameters, where `models` are softened."""
        return [compile_scene(spec, softened=False) for spec in self._samples]

    def model_of(self, task_id: int) -> mujoco.MjModel:
        return self.models[self.of_task[task_id]]

    @property
    def by_task(self) -> list[tuple[TaskSpec, mujoco.MjModel]]:
        return [(spec, self.model_of(task_id)) for task_id, spec in enumerate(self.specs)]

    def check_one_env(self, qpos: jax.Array) -> None:
        refuse_forked_child()
        if qpos.shape != (self.nq,):
            raise InvalidValueError(
                f"The state's qpos has shape {qpos.shape}, not ({self.nq},). "
                "It is a batch, which needs jax.vmap, or it is of another task."
            )
