"""`libero.libero.envs`: the env of one task."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from libero_mjx.adapters.upstream.coverage import Partial
from libero_mjx.adapters.upstream.lazy_observation import LazyObservation
from libero_mjx.adapters.upstream.options import EnvKeywords
from libero_mjx.adapters.upstream.pictures import upstream_instances
from libero_mjx.adapters.upstream.problem import Problem, Transition
from libero_mjx.adapters.upstream.sim import Robot, Sim
from libero_mjx.bddl.spec import owner_of
from libero_mjx.errors import InvalidValueError

__all__ = ["ControlEnv", "OffScreenRenderEnv", "SegmentationRenderEnv"]


class ControlEnv(Partial):
    _known_as = "env"
    domain_name = "robosuite"

    def __init__(self, bddl_file_name: str | os.PathLike[str], **keywords: Any) -> None:
        self.env = Problem(Path(bddl_file_name), EnvKeywords.from_keywords(keywords))
        spec = self.env.task.spec
        self.problem_name = spec.problem_name.lower()
        self.language_instruction = spec.language_instruction.lower()

    def __getattr__(self, name: str) -> Any:
        if name in ("env", "sim", "robots", "obj_of_interest"):
            raise ClosedError("The env is closed.")
        return super().__getattr__(name)

    @property
    def obj_of_interest(self) -> list[str]:
        return self.env.obj_of_interest

    @property
    def robots(self) -> list[Robot]:
        return self.env.robots

    @property
    def sim(self) -> Sim:
        return self.env.sim

    def seed(self, seed: int | None) -> None:
        self.env.seed(seed)
        np.random.seed(seed)  # scripts count on this side effect of upstream's

    def reset(self) -> LazyObservation:
        return self.env.reset()

    def step(self, action: Any) -> Transition:
        return self.env.step(action)

    def check_success(self) -> bool:
        return self.env._check_success()

    def get_sim_state(self) -> np.ndarray:
        return self.sim.get_state().flatten()

    def set_state(self, mujoco_state: Any) -> None:
        self.env.set_state(mujoco_state)

    def set_init_state(self, init_state: Any) -> LazyObservation:
        return self.env.set_init_state(init_state)

    def regenerate_obs_from_state(self, mujoco_state: Any) -> LazyObservation:
        self.set_state(mujoco_state)
        return self.env._get_observations()

    def close(self) -> None:
        vars(self).pop("env", None)

    def _post_process(self) -> None:
        """Pictures follow from the state here, a stove's glow included."""

    def _update_observables(self, force: bool = False) -> None:
        """Observations are never out of date here."""


class ClosedError(InvalidValueError, AttributeError):
    """Upstream deletes `env.env` when it closes, and scripts test for that with `hasattr`."""


class OffScreenRenderEnv(ControlEnv):
    def __init__(self, **keywords: Any) -> None:
        keywords.pop("has_renderer", None)
        super().__init__(**keywords)


class SegmentationRenderEnv(OffScreenRenderEnv):
    def __init__(self, camera_segmentations: Any = "instance", **keywords: Any) -> None:
        super().__init__(camera_segmentations=camera_segmentations, **keywords)
        names = upstream_instances(self.env.task.spec)
        self.segmentation_robot_id = len(names) - 3
        # Upstream leaves out what it knows to be the robot, and knows only these two names.
        self.segmentation_id_mapping = {
            index: name
            for index, name in enumerate(names)
            if name not in ("RethinkMount0", "PandaGripper0")
        }
        self.instance_to_id = {name: i + 1 for i, name in self.segmentation_id_mapping.items()}

    def get_segmentation_instances(self, segmentation_image: np.ndarray) -> dict[str, np.ndarray]:
        """For each instance, its label where it is seen, and 0 elsewhere."""
        robot = self.segmentation_robot_id + 1
        merged = np.minimum(segmentation_image, robot)
        labels = {"robot": robot} | self.instance_to_id
        return {name: merged * (merged == label) for name, label in labels.items()}

    def get_segmentation_of_interest(self, segmentation_image: np.ndarray) -> np.ndarray:
        """1 on the objects of interest, -1 on the arena, and 0 on the rest."""
        owners = [owner_of(self.env.task.spec, name) for name in self.obj_of_interest]
        labels = [self.instance_to_id[name] for name in owners if name in self.instance_to_id]
        marks = np.where(segmentation_image == 0, -1, np.isin(segmentation_image, labels))
        return marks.astype(segmentation_image.dtype)
