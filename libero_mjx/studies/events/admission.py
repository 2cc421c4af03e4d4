"""Whether an event is fair: what it moves stays put and hits nothing, and it can be seen."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.batching import ENVS_PER_CORE, in_batches
from libero_mjx._jax.tables import stack
from libero_mjx.env.suite import Suite
from libero_mjx.protocols import HOLD_OPEN
from libero_mjx.scene.compiler import root_body
from libero_mjx.state import State
from libero_mjx.studies.events.event import Event

_STEPS, _MOST_DRIFT, _MOST_DROP = 50, 0.02, 0.01
_PICTURE_SIZE, _LEAST_MEAN, _LEAST_DEVIATION = 64, 8, 5


_Firing = tuple[Event, State, State]  # with the states before and after it


class Candidate(NamedTuple):
    task_id: int
    start: int
    event: Event


class Admission:
    """The event is tried at the start of the episode, while the arm holds still."""

    def __init__(self, suite: Suite) -> None:
        self._suite, self._scenes = suite, suite.simulator.scenes
        self._fire, self._wait = jax.jit(self._fired), jax.jit(jax.vmap(self._waited))
        self._render = jax.jit(
            lambda event, state, fired: event.render(suite, state, fired, size=_PICTURE_SIZE)
        )
        self._data = [mujoco.MjData(model) for model in self._scenes.models]

    def has_room(self, candidate: Candidate) -> bool:
        """The quick part: nothing overlaps, and the goal does not hold, straight after it."""
        event, before, after = jax.device_get(self._fire(*candidate))
        return not (after.success or self._touches_anything_new(event, before, after))

    def __call__(self, candidates: Sequence[Candidate]) -> list[bool]:
        fired: list[_Firing] = [jax.device_get(self._fire(*one)) for one in candidates]
        verdicts = [self._is_seen(*case) for case in fired]
        moving = [index for index, (event, *_) in enumerate(fired) if _moved(event).any()]
        if moving:
            ends = in_batches(self._wait, ENVS_PER_CORE, stack(fired[index][2] for index in moving))
            for index, end in zip(moving, ends, strict=True):
                verdicts[index] &= self._stays(*fired[index], end)
        return verdicts

    def _fired(self, task_id: int, start: int, event: Event) -> _Firing:
        event, before = event.begin(self._suite, self._suite.reset_to(start, task_id))
        return event, before, event.apply(self._suite, before)

    def _waited(self, state: State, is_real: jax.Array) -> State:
        def step(_: int, state: State) -> State:
            after = self._suite.simulator.step(state, jnp.array(HOLD_OPEN), is_due=is_real)
            return after.replace(success=after.success | state.success)

        return jax.lax.fori_loop(0, _STEPS, step, state)

    def _is_seen(self, event: Event, before: State, after: State) -> bool:
        old = np.asarray(self._render(event, before, False))
        new = np.asarray(self._render(event, after, True))
        return bool(
            (old != new).any() and new.mean() >= _LEAST_MEAN and new.std() >= _LEAST_DEVIATION
        )

    def _stays(self, event: Event, before: State, after: State, end: State) -> bool:
        travel = (end.obs["object_pos"] - after.obs["object_pos"])[_moved(event)]
        drift, drop = np.linalg.norm(travel, axis=1).max(), -travel[:, 2].min()
        has_slipped = drift > _MOST_DRIFT or drop > _MOST_DROP
        is_spoilt = end.fault or end.success or self._touches_anything_new(event, before, end)
        return not (has_slipped or is_spoilt)

    def _touches_anything_new(self, event: Event, before: State, after: State) -> bool:
        task_id = int(after.task_id)
        spec, model = self._scenes.specs[task_id], self._scenes.model_of(task_id)
        names = np.compress(_moved(event)[: len(spec.object_names)], spec.object_names)
        moved = {model.body(root_body(name)).id for name in names}
        return any(moved & pair for pair in self._touching(after) - self._touching(before))

    def _touching(self, state: State) -> set[frozenset[int]]:
        """Pairs of root bodies. What an object stands on is left out: the drop tests that."""
        model = self._scenes.model_of(int(state.task_id))
        data = self._data[self._scenes.of_task[state.task_id]]
        data.qpos = state.qpos[: model.nq]
        data.mocap_pos, data.mocap_quat = np.split(state.fixture_poses[: model.nmocap], [3], 1)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        bodies = model.geom_bodyid[data.contact.geom]
        roots = model.body_rootid[bodies]
        is_ground = (model.body_dofadr[model.body_weldid[bodies]] < 0) & (
            model.body_mocapid[roots] < 0
        )
        is_resting = is_ground.any(1) & (abs(data.contact.frame[:, 2]) > 0.9)
        return set(map(frozenset, roots[~is_resting].tolist()))


def _moved(event: Event) -> np.ndarray:
    return np.asarray((event.turn > 0) | event.displacement.any(1))
