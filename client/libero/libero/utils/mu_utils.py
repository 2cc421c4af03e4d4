"""Scenes that tasks can be written for."""

from __future__ import annotations

import re
from typing import Any, Callable, Mapping, Sequence

from libero.libero.utils.bddl_generation_utils import (
    get_affordance_region_kwargs_list_from_fixture_info,
    get_object_dict,
    is_workspace,
)
from libero.libero.utils.object_utils import get_affordance_regions

MU_DICT: dict[str, type[InitialSceneTemplates]] = {}
SCENE_DICT: dict[str, list[type[InitialSceneTemplates]]] = {}


def register_mu(scene_type: str = "general") -> Callable[[Any], Any]:
    """The class `KitchenScene1` is the scene `kitchen_scene1`."""

    def register(scene: Any) -> Any:
        MU_DICT[re.sub(r"(?<=.)([A-Z])", r"_\1", scene.__name__).lower()] = scene
        SCENE_DICT.setdefault(scene_type.lower(), []).append(scene)
        return scene

    return register


def get_scene_dict(scene_type: str | None = None) -> Any:
    return SCENE_DICT if scene_type is None else SCENE_DICT[scene_type.lower()]


def get_scene_class(scene_name: str) -> type[InitialSceneTemplates]:
    return MU_DICT[scene_name.lower()]


class InitialSceneTemplates:
    """A subclass sets `xy_region_kwargs_list` in `define_regions`, and has `init_states`."""

    xy_region_kwargs_list: list[dict[str, Any]]
    init_states: Sequence[Any]

    def __init__(
        self,
        workspace_name: str = "main_table",
        fixture_num_info: Mapping[str, int] | None = None,
        object_num_info: Mapping[str, int] | None = None,
    ) -> None:
        self.workspace_name = workspace_name
        self.fixture_object_dict = get_object_dict(fixture_num_info or {})
        self.movable_object_dict = get_object_dict(object_num_info or {})
        names = {**self.fixture_object_dict, **self.movable_object_dict}
        regions = get_affordance_regions(x for x in names if not is_workspace(x))
        self.affordance_region_kwargs_list = get_affordance_region_kwargs_list_from_fixture_info(
            {name: own for category, own in regions.items() for name in names[category]}
        )
        self.regions: dict[str, Any] = {}
        self.define_regions()

    @property
    def possible_objects_of_interest(self) -> list[str]:
        groups = (*self.fixture_object_dict.values(), *self.movable_object_dict.values())
        return [name for names in groups for name in names]

    @property
    def movable_objects(self) -> list[str]:
        return list(self.movable_object_dict)

    def define_regions(self) -> None:
        raise NotImplementedError

    def get_region_dict(
        self,
        region_centroid_xy: Sequence[float],
        region_name: str,
        target_name: str | None = None,
        region_half_len: float = 0.02,
        yaw_rotation: Sequence[float] = (0.0, 0.0),
    ) -> dict[str, Any]:
        """A square region."""
        (x, y), half = region_centroid_xy[:2], region_half_len
        square, target = (
            (x - half, y - half, x + half, y + half),
            target_name or self.workspace_name,
        )
        return {region_name: {"target": target, "ranges": [square], "yaw_rotation": [yaw_rotation]}}
