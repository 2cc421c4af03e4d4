"""Episodes as Gymnasium sees them, on the slots that evaluations run on."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from libero_mjx._jax.devices import on_host
from libero_mjx._util.forks import refuse_forked_child
from libero_mjx.adapters.actions import checked_actions
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.suite import make_suite
from libero_mjx.env.task import make
from libero_mjx.evaluation.run.slots import Scenario, Slots
from libero_mjx.render.camera import Size, height_and_width
from libero_mjx.scene.layout import layout_of
from libero_mjx.sim.placement import place, shares_a_pass
from libero_mjx.sim.simulator import NO_LIMIT


def scenario_for(specs: Sequence[TaskSpec], num_envs: int, settings: Mapping[str, Any]) -> Scenario:
    """Callers make many envs of one task, in a row or side by side. They all compile once."""
    refuse_forked_child()
    passes = 1
    if not shares_a_pass(settings):
        passes = len({layout_of(spec) for spec in specs if not spec.missing}) or 1
    placement = place(num_envs // passes or 1, settings)
    settings = placement.applied_to(settings)
    hashable = {key: tuple(x) if isinstance(x, list) else x for key, x in sorted(settings.items())}
    layouts = tuple(layout_of(spec) for spec in specs if not spec.missing and not spec.origin)
    scenario = _recent(tuple(specs), layouts, placement.all_on_host, **hashable)
    placement.announce(scenario.env.engine)
    return scenario


@functools.lru_cache(maxsize=2)  # few, since each may hold hundreds of megabytes of textures
def _recent(
    specs: tuple[TaskSpec, ...], layouts: object, all_on_host: bool, /, **settings: Any
) -> Scenario:
    """`layouts` is for the cache: a category can be registered anew."""
    with on_host(all_on_host):
        env = make(specs[0], **settings) if len(specs) == 1 else make_suite(specs, **settings)
    return Scenario(env, all_on_host=all_on_host)


class Episodes(Slots):
    def __init__(
        self,
        scenario: Scenario,
        task_ids: Sequence[int],
        limits: Sequence[int | None],
        cameras: Sequence[str],
        size: Size,
    ) -> None:
        super().__init__(scenario, len(task_ids), cameras, height_and_width(size))
        self.task_ids = np.array(task_ids, np.int32)
        self._limits = np.array([limit or NO_LIMIT for limit in limits], np.int32)

    def init_ids(self, env: int) -> tuple[int, ...]:
        return self.scenario.simulator.init_ids[self.task_ids[env]]

    def reset(self, mask: np.ndarray, init_ids: Sequence[int]) -> None:
        """Takes one id for each env in `mask`."""
        refuse_forked_child()
        every_id, no_keys = np.zeros(self.count, np.int32), np.zeros((self.count, 2, 2), np.uint32)
        every_id[mask] = init_ids
        self.begin(mask, self.scenario.start(self.task_ids, every_id, self._limits, no_keys, None))

    def act(
        self, actions: object, absolute: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Gives the rewards, and which are terminated and truncated. A fault truncates."""
        was_running = self.running
        size = self.scenario.env.action_size
        self.step(checked_actions(actions, self.count, size=size), absolute=absolute)
        terminated = np.array(self.batch.state.success)
        return (
            (terminated & was_running).astype(np.float32),
            terminated,
            ~self.running & ~terminated,
        )

    def draw(self, camera: str) -> jax.Array:
        """From any camera."""
        if camera in self.cameras:
            return self.pictures()[camera]
        states, view = self.batch.state, ((camera,), self.size)
        blank = {camera: np.zeros((self.count, *height_and_width(self.size), 3), np.uint8)}
        return self.scenario.draw(np.ones(self.count, bool), states, blank, *view)[camera]
