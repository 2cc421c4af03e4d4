"""What upstream keeps in `env.env`: one episode of one task."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from libero_mjx.adapters.actions import checked_actions
from libero_mjx.adapters.robosuite_obs import grip_matrix, joined, state_observation
from libero_mjx.adapters.upstream.coverage import Sealed
from libero_mjx.adapters.upstream.lazy_observation import LazyObservation, Pending
from libero_mjx.adapters.upstream.options import EnvKeywords, View
from libero_mjx.adapters.upstream.sim import Robot, Sim
from libero_mjx.adapters.upstream.task import UpstreamTask, task_for
from libero_mjx.errors import InvalidValueError, whole_number
from libero_mjx.faults import explain
from libero_mjx.scene import panda
from libero_mjx.scene.compiler import root_body
from libero_mjx.scene.layout import layout_of
from libero_mjx.state import State

Transition = tuple[LazyObservation, float, bool, dict[str, Any]]


class Problem(Sealed):
    _known_as = "env.env"
    _settable = ("horizon", "ignore_done", "timestep", "done", "hard_reset")
    action_dim = 7
    control_freq = 20

    def __init__(self, bddl_file: Path, keywords: EnvKeywords) -> None:
        self._views = list(keywords.views())
        self._keywords = keywords
        self._task = task = task_for(bddl_file)
        for view in self._views:
            task.cameras.checked_name(view.camera)
        self.horizon, self.ignore_done = keywords.horizon, keywords.ignore_done
        self.timestep, self.done = 0, False
        self._state: State | None = None
        self._rng: np.random.Generator | None = None
        vars(self).update(
            sim=Sim(self),
            robots=[Robot(self)],
            bddl_file_name=str(bddl_file),
            camera_names=keywords.cameras,
            obj_of_interest=list(task.spec.objects_of_interest),
            obj_body_id={
                name: task.model.body(root_body(name)).id for name in layout_of(task.spec).entities
            },
        )

    @property
    def task(self) -> UpstreamTask:
        return self._task

    @property
    def state(self) -> State:
        """As upstream's, a new env can be used before its first reset."""
        if self._state is None:
            self._state = self._task.sample(np.zeros(2, np.uint32))
        return self._state

    @property
    def action_spec(self) -> tuple[np.ndarray, np.ndarray]:
        return -np.ones(self.action_dim), np.ones(self.action_dim)

    def seed(self, seed: int | None) -> None:
        if seed is not None:
            seed = whole_number("seed", seed, least=0, most=2**32 - 1)
        self._rng = np.random.default_rng(seed)

    def reset(self) -> LazyObservation:
        # Without a seed of its own, it follows `np.random.seed`, as upstream does.
        draw = np.random.randint if self._rng is None else self._rng.integers
        self._begin(self._task.sample(draw(2**32, size=2, dtype=np.uint32)))
        self.robots[0].controller.use_delta = True
        return self._observed(is_corrupted=True)

    def set_init_state(self, values: Any) -> LazyObservation:
        """Begins an episode: nothing that the controller was told before reaches it."""
        flat = self._task.checked_state(values)
        state = self._task.official(flat)
        if state is None:
            state = self._task.load(flat, self.state.fixture_poses)
            if not self.state.just_reset:
                state = self._holding_still(state)
        self._begin(state)
        return self._get_observations()

    def set_state(self, values: Any) -> None:
        """Within an episode: the fixtures and the controller's goals stay."""
        old = self.state
        new = self._task.load(self._task.checked_state(values), old.fixture_poses)
        self._state = new.replace(
            target_rot=old.target_rot,
            gripper_command=old.gripper_command,
            just_reset=old.just_reset,
        )

    def step(self, action: Any) -> Transition:
        return step_together([self], [action], [self])[0]

    def _check_success(self) -> bool:
        return bool(self.state.success)

    def _get_observations(self, force_update: bool = False) -> LazyObservation:
        return self._observed(is_corrupted=False)

    def _observed(self, is_corrupted: bool) -> LazyObservation:
        """LIBERO-Plus corrupts only the pictures that `reset` and `step` return."""
        state = self.state
        robot, objects = state_observation(state.obs, self._task.spec.object_names)
        obs = LazyObservation(robot)
        for view in self._views:
            obs.update({view.key: Pending(_draw, self._task, state, view, is_corrupted)})
        if self._keywords.use_object_obs:
            obs.update(objects)
        obs["robot0_proprio-state"] = joined(robot)
        if self._keywords.use_object_obs:
            obs["object-state"] = joined(objects)
        return obs

    def _begin(self, state: State) -> None:
        self._state, self.timestep, self.done = state, 0, False

    def _holding_still(self, state: State) -> State:
        """After a reset the controller's goals are the home pose's, which would jerk the arm."""
        fully_open = self._task.model.actuator_ctrlrange[panda.FINGERS.start, 1]
        opening = state.qpos[panda.FINGERS.start] / fully_open
        return state.replace(
            target_rot=grip_matrix(np.asarray(state.obs["eef_quat"])).astype(np.float32),
            gripper_command=np.float32(np.clip(1 - 2 * opening, -1, 1)),
            just_reset=np.False_,
        )

    def _arrive(self, state: State) -> Transition:
        if state.fault:
            warnings.warn(
                f"The simulation of {self._task.spec.name} has faulted because "
                f"{explain(state.fault_cause)}. It stands still until it is reset.",
                RuntimeWarning,
                stacklevel=1,
            )
        self._state = state
        self.timestep += 1
        self.done = self.timestep >= self.horizon and not self.ignore_done
        success, scale = self._check_success(), self._keywords.reward_scale
        reward = success * (1.0 if scale is None else scale)
        return self._observed(is_corrupted=True), reward, success, {}


def step_together(
    problems: Sequence[Problem], actions: Sequence[Any], among: Sequence[Problem]
) -> list[Transition]:
    """One batch for each task. Its size is that task's count in `among`, whichever of them step."""
    checked = list(map(checked_actions, actions))
    if any(problem.done for problem in problems):
        raise InvalidValueError(
            "The episode is terminated: it has reached `horizon`. Reset, or pass ignore_done=True."
        )
    batches = defaultdict(list)
    for index, problem in enumerate(problems):
        batches[problem.task, not problem.robots[0].controller.use_delta].append(index)
    moved: dict[int, State] = {}
    for (task, absolute), rows in batches.items():
        size = sum(problem.task is task for problem in among)
        states = [problems[row].state for row in rows]
        states = task.step(states, [checked[row] for row in rows], absolute, size)
        moved.update(zip(rows, states, strict=True))
    return [problem._arrive(moved[index]) for index, problem in enumerate(problems)]


def _draw(task: UpstreamTask, state: State, view: View, is_corrupted: bool) -> np.ndarray:
    return np.atleast_3d(task.cameras.raw(state, view.camera, view.size, view.kind, is_corrupted))
