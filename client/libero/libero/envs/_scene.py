"""`env.env.model`, which scripts use to read the labels of a segmentation."""

from __future__ import annotations

import numpy as np

from libero.libero._errors import Sealed
from libero.libero.envs._model import Model
from libero.libero.envs._task import Task


class Scene(Sealed):
    _known_as = "env.env.model"

    def __init__(self, task: Task, model: Model) -> None:
        self._task, self._model = task, model

    @property
    def instances_to_ids(self) -> dict[str, dict[str, list[int]]]:
        """Instance i has the label i + 1."""
        labels = self._task.constant("body_labels")
        bodies = {"geom": self._model.geom_bodyid, "site": self._model.site_bodyid}
        return {
            name: {kind: np.flatnonzero(labels[x] == label).tolist() for kind, x in bodies.items()}
            for label, name in enumerate(self._task.facts.instances, start=1)
        }

    @property
    def geom_ids_to_instances(self) -> dict[int, str]:
        return {geom: name for name, ids in self.instances_to_ids.items() for geom in ids["geom"]}

    def get_xml(self) -> str:
        return self._model.get_xml()
