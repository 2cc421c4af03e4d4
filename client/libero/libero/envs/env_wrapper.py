"""The env of one task."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from libero.libero._errors import InvalidValueError, Partial
from libero.libero.envs._keywords import EnvKeywords
from libero.libero.envs._observation import LazyObservation
from libero.libero.envs._robot import Robot
from libero.libero.envs._sim import Sim
from libero.libero.envs.bddl_base_domain import BDDLBaseDomain, Transition


class ControlEnv(Partial):
    _known_as = "env"
    domain_name = "robosuite"

    def __init__(self, bddl_file_name: str | os.PathLike[str], **keywords: Any) -> None:
        self.env = BDDLBaseDomain(Path(bddl_file_name), EnvKeywords.from_keywords(keywords))
        self.problem_name = self.env.parsed_problem["problem_name"]
        self.language_instruction = " ".join(self.env.parsed_problem["language_instruction"])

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
        self.sim.set_state_from_flattened(mujoco_state)

    def reset_from_xml_string(self, xml_string: str | bytes) -> None:
        self.env.reset_from_xml_string(xml_string)

    def set_init_state(self, init_state: Any) -> LazyObservation:
        return self.env.set_init_state(init_state)

    def regenerate_obs_from_state(self, mujoco_state: Any) -> LazyObservation:
        self.set_state(mujoco_state)
        return self.env._get_observations()

    def close(self) -> None:
        vars(self).pop("env", None)

    def _post_process(self) -> None:
        self.env._post_process()

    def _update_observables(self, force: bool = False) -> None:
        self.env._update_observables(force)


class ClosedError(InvalidValueError, AttributeError):
    """Upstream deletes `env.env` when it closes, and scripts test for that with `hasattr`."""


class OffScreenRenderEnv(ControlEnv):
    def __init__(self, **keywords: Any) -> None:
        keywords.pop("has_renderer", None)
        super().__init__(**keywords)


class DemoRenderEnv(OffScreenRenderEnv):
    def _get_observations(self) -> LazyObservation:
        return self.env._get_observations()


class SegmentationRenderEnv(OffScreenRenderEnv):
    def __init__(self, camera_segmentations: Any = "instance", **keywords: Any) -> None:
        super().__init__(camera_segmentations=camera_segmentations, **keywords)
        names = self.env._simulation.task.facts.instances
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
        labels = {"robot": robot, **self.instance_to_id}
        return {name: merged * (merged == label) for name, label in labels.items()}

    def get_segmentation_of_interest(self, segmentation_image: np.ndarray) -> np.ndarray:
        """1 on the objects of interest, -1 on the arena, and 0 on the rest."""
        regions = self.env.parsed_problem["regions"]
        owners = [regions[x]["target"] if x in regions else x for x in self.obj_of_interest]
        labels = [self.instance_to_id[name] for name in owners if name in self.instance_to_id]
        marks = np.where(segmentation_image == 0, -1, np.isin(segmentation_image, labels))
        return marks.astype(segmentation_image.dtype)
