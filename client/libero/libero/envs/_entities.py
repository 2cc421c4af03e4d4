"""The entries of `objects_dict`, `fixtures_dict` and `object_sites_dict`."""

from __future__ import annotations

from typing import Any

from libero.libero._errors import Sealed
from libero.libero.envs._task import Task


class Entity(Sealed):
    """It has the attributes that `SceneView.entity` lists."""

    _known_as = "object"

    def __init__(self, task: Task, name: str, parts: dict[str, Any]) -> None:
        self._task = task
        vars(self).update(parts, name=name, naming_prefix=f"{name}_")

    @property
    def visual_geoms(self) -> list[str]:
        return list(self._task.constant("visual_geoms", self.name))


class Region(Sealed):
    """It has `parent_name`, `size` and `joints`."""

    _known_as = "region"

    def __init__(self, name: str, parts: dict[str, Any]) -> None:
        vars(self).update(parts, name=name)
