"""What upstream keeps in `env.env`: one episode of one task."""

from __future__ import annotations

import functools
import operator
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any, Dict, Sequence, Tuple

import numpy as np

from libero.libero._errors import InvalidValueError, Sealed, not_covered
from libero.libero.envs._entities import Entity, Region
from libero.libero.envs._keywords import EnvKeywords
from libero.libero.envs._observation import LazyObservation, Observable, observe
from libero.libero.envs._robot import Gripper, Robot
from libero.libero.envs._scene import Scene
from libero.libero.envs._sim import Sim
from libero.libero.envs._simulation import Simulation
from libero.libero.envs._task import Task, task_in, task_of
from libero.libero.envs.object_states import BaseObjectState, ObjectState, SiteObjectState

Transition = Tuple[LazyObservation, float, bool, Dict[str, Any]]
TASK_MAPPING: dict[str, Any] = {}  # `problems` fills it


class BDDLBaseDomain(Sealed):
    _known_as = "env.env"
    _settable = ("horizon", "ignore_done", "timestep", "done", "hard_reset")

    def __init__(self, bddl_file: Path, keywords: EnvKeywords) -> None:
        self._keywords = keywords
        self._observables = {view.key: Observable(view) for view in keywords.views()}
        self._own_task = task_in(bddl_file, keywords.controller, keywords.control_freq)
        for view in keywords.views():
            self._own_task.remote.check_view(view.camera, view.size)
        self.horizon, self.ignore_done = keywords.horizon, keywords.ignore_done
        self.hard_reset = keywords.hard_reset
        self.timestep, self.done = 0, False
        self._rng: np.random.Generator | None = None
        vars(self).update(
            keywords.of_cameras(),
            bddl_file_name=str(bddl_file),
            use_camera_obs=keywords.use_camera_obs,
            workspace_offset=self._own_task.facts.workspace_offset,
            action_dim=self._own_task.facts.action_size,
            control_freq=keywords.control_freq,
            control_timestep=1 / keywords.control_freq,
            model_timestep=self._own_task.facts.timestep,
        )
        self._load(self._own_task)

    def _load(self, task: Task) -> None:
        self._simulation = simulation = Simulation(task)
        sim, parts = Sim(simulation), task.remote.parts()
        objects, fixtures = (
            {name: Entity(task, name, own) for name, own in parts[kind].items()}
            for kind in ("objects", "fixtures")
        )
        regions = {name: Region(name, own) for name, own in parts["regions"].items()}
        states: dict[str, BaseObjectState] = {
            **{name: ObjectState(self, name) for name in (*objects, *fixtures)},
            **{name: SiteObjectState(self, name) for name in regions},
        }
        vars(self).update(
            sim=sim,
            model=Scene(task, sim.model),
            robots=[Robot(simulation, sim, self._keywords.controller.upper())],
            parsed_problem=parts["problem"],
            obj_of_interest=parts["problem"]["obj_of_interest"],
            obj_body_id=parts["body_ids"],
            objects_dict=objects,
            fixtures_dict=fixtures,
            object_sites_dict=regions,
            object_states_dict=states,
            objects=list(objects.values()),
            fixtures=list(fixtures.values()),
        )
        self.robots[0].controller.use_delta = self._keywords.use_delta

    @property
    def action_spec(self) -> tuple[np.ndarray, np.ndarray]:
        return -np.ones(self.action_dim), np.ones(self.action_dim)

    @property
    def cur_time(self) -> float:
        return self.timestep * self.control_timestep

    def observation_spec(self) -> LazyObservation:
        return self._get_observations()

    def modify_observable(self, observable_name: str, attribute: str, modifier: Any) -> None:
        if observable_name not in self._observables or attribute not in ("enabled", "active"):
            raise not_covered(f"Changing {attribute!r} of the observable {observable_name}")
        setattr(self._observables[observable_name], f"_{attribute}", modifier)

    # The episode

    def seed(self, seed: int | None) -> None:
        if seed is not None and not (hasattr(seed, "__index__") and 0 <= seed < 2**32):
            raise InvalidValueError(
                f"seed must be a whole number from 0 to 2**32 - 1, not {seed!r}."
            )
        self._rng = np.random.default_rng(seed and operator.index(seed))

    def reset(self) -> LazyObservation:
        """As upstream's, a hard reset brings back the task's own model."""
        if self.hard_reset:
            if self._simulation.task is not self._own_task:
                self._load(self._own_task)
            self._simulation.undo_edits()
        self._sample()
        return self._observed(is_corrupted=True)

    def reset_from_xml_string(self, xml_string: str | bytes) -> None:
        """Takes the model's objects, the poses of its fixtures, and its cameras."""
        recipe, poses, cameras = self._own_task.remote.read_model_xml(xml_string)
        if (task := task_of(recipe)) is not self._simulation.task:
            self._load(task)
        own = self._simulation
        own.undo_edits()
        for name, values in cameras.items():
            own.array(name)[...] = values
        self._sample()
        own.set_state(own.flat_state(), poses)

    def set_init_state(self, values: Any) -> LazyObservation:
        """Begins an episode: nothing that the controller was told before reaches it."""
        self._simulation.begin_at(values)
        self._begin()
        return self._get_observations()

    def step(self, action: Any) -> Transition:
        return step_together([self], [action], [self])[0]

    def close(self) -> None:
        """An env holds nothing but its state."""

    def reward(self, action: Any = None) -> float:
        scale = self._keywords.reward_scale
        return self._check_success() * (1.0 if scale is None else scale)

    def _check_success(self) -> bool:
        return bool(self._simulation.read("success")[0])

    def _get_observations(self, force_update: bool = False) -> LazyObservation:
        return self._observed(is_corrupted=False)

    def _post_process(self) -> None:
        """Pictures follow from the state here, a stove's glow included."""

    def _update_observables(self, force: bool = False) -> None:
        """Observations are never out of date here."""

    def _observed(self, is_corrupted: bool) -> LazyObservation:
        """LIBERO-Plus corrupts only the pictures that `reset` and `step` return."""
        views = [x._view for x in self._observables.values() if x._enabled and x._active]
        return observe(self._simulation, views, self._keywords.use_object_obs, is_corrupted)

    def _sample(self) -> None:
        # Without a seed of its own, it follows `np.random.seed`, as upstream does.
        draw: Any = np.random.randint if self._rng is None else self._rng.integers
        self._simulation.sample(draw(2**32, size=2, dtype=np.uint32))
        self._begin()
        self.robots[0].controller.use_delta = self._keywords.use_delta

    def _begin(self) -> None:
        self.timestep, self.done = 0, False
        self.robots[0].controller._forget()

    def _arrive(self, state: bytes, action: np.ndarray) -> Transition:
        own = self._simulation
        self.robots[0].controller._note(own.snapshot, action)
        own.become(state)
        if own.read("fault_cause")[0]:
            warnings.warn(own.task.remote.explain_fault(state), RuntimeWarning, stacklevel=1)
        self.timestep += 1
        self.done = self.timestep >= self.horizon and not self.ignore_done
        return self._observed(is_corrupted=True), self.reward(), self._check_success(), {}

    # The scene

    def get_object(self, object_name: str) -> Any:
        known = {**self.object_sites_dict, **self.objects_dict, **self.fixtures_dict}
        return known.get(object_name)

    def is_fixture(self, object_name: str) -> bool:
        return object_name in self.fixtures_dict

    def get_robot_state_vector(self, obs: dict[str, np.ndarray]) -> np.ndarray:
        keys = ("robot0_gripper_qpos", "robot0_eef_pos", "robot0_eef_quat")
        return np.concatenate([obs[key] for key in keys])

    def check_contact(self, geoms_1: Any, geoms_2: Any = None) -> bool:
        """Each is a geom's name, a list of them, or something that has `contact_geoms`."""
        touched = self.get_contacts(geoms_1, within=True)
        return bool(touched if geoms_2 is None else touched & _geoms_of(geoms_2))

    def get_contacts(self, model: Any, within: bool = False) -> set[str]:
        """The names of the geoms that touch it. Its own are left out, unless `within`."""
        own, pairs = _geoms_of(model), self.sim.data._derived("touching")
        touched = {b for a, b in (*pairs, *(pair[::-1] for pair in pairs)) if a in own}
        return touched if within else touched - own

    def _check_grasp(self, gripper: Any, object_geoms: Any) -> bool:
        """Whether each group of the gripper's geoms touches the object."""
        if isinstance(gripper, Gripper):
            gripper = [gripper.important_geoms[f"{side}_fingerpad"] for side in ("left", "right")]
        groups = [gripper] if isinstance(gripper, str) else gripper
        return all(map(functools.partial(self.check_contact, object_geoms), groups))

    def _eval_predicate(self, state: Sequence[str]) -> bool:
        """Of a list such as `["on", "bowl_1", "plate_1"]`."""
        own, (relation, *names) = self._simulation, state
        return own.task.remote.holds(own.snapshot.state, relation, names)


def step_together(
    problems: Sequence[BDDLBaseDomain], actions: Sequence[Any], among: Sequence[BDDLBaseDomain]
) -> list[Transition]:
    """One batch for each task. Its size is that task's count in `among`, whichever of them step."""
    arrays = [_as_array(action, problem.action_dim) for action, problem in zip(actions, problems)]
    if any(problem.done for problem in problems):
        raise InvalidValueError(
            "The episode is terminated: it has reached `horizon`. Reset, or pass ignore_done=True."
        )
    batches = defaultdict(list)
    for index, problem in enumerate(problems):
        batches[problem._simulation.task, problem.robots[0].controller._is_absolute].append(index)
    moved: dict[int, bytes] = {}
    for (task, absolute), rows in batches.items():
        size = sum(problem._simulation.task is task for problem in among)
        states = [problems[row]._simulation.snapshot.state for row in rows]
        own_actions = [arrays[row].tolist() for row in rows]  # lists are quicker to send
        moved.update(zip(rows, task.remote.step(states, own_actions, absolute, size)))
    return [problem._arrive(moved[i], arrays[i]) for i, problem in enumerate(problems)]


def _as_array(action: Any, size: int) -> np.ndarray:
    """From a list, or from an array of NumPy, JAX or PyTorch. The simulator checks the rest."""
    try:
        row = np.array(action.detach().cpu() if hasattr(action, "detach") else action, np.float32)
    except (TypeError, ValueError):
        raise InvalidValueError("An action must be a row of numbers.") from None
    # Upstream lets OSC_POSITION take a pose's action, and drops the turn.
    return row[[0, 1, 2, -1]] if size == 4 and row.ndim == 1 and len(row) > 4 else row


def _geoms_of(geoms: Any) -> set[str]:
    return {geoms} if isinstance(geoms, str) else set(getattr(geoms, "contact_geoms", geoms))
