"""Writes the text of a task file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence

from libero.libero._errors import InvalidValueError

# For each workspace's category: its name in a task, and the problem that is set on it.
_WORKSPACES = {
    "table": ("main_table", "Tabletop"),
    "kitchen_table": ("kitchen_table", "Kitchen_Tabletop"),
    "living_room_table": ("living_room_table", "Living_Room_Tabletop"),
    "study_table": ("study_table", "Study_Tabletop"),
    "coffee_table": ("coffee_table", "Coffee_Table"),
    "floor": ("floor", "Floor"),
}


def is_workspace(category_name: str) -> bool:
    return category_name in _WORKSPACES


def object_naming_mapping(category_name: str, object_id: int) -> str:
    if not is_workspace(category_name):
        return f"{category_name}_{object_id}"
    if object_id > 1:
        raise InvalidValueError(f"A scene has only one {category_name}.")
    return _WORKSPACES[category_name][0]


def get_object_dict(objects_num_info: Mapping[str, int]) -> dict[str, list[str]]:
    """The names for so many objects of each category."""
    return {
        category: [object_naming_mapping(category, index + 1) for index in range(count)]
        for category, count in objects_num_info.items()
    }


def get_xy_region_kwargs_list_from_regions_info(
    regions_info_dict: Mapping[str, Mapping[str, Any]],
) -> list[dict[str, Any]]:
    return [{"region_name": name, **region} for name, region in regions_info_dict.items()]


def get_affordance_region_kwargs_list_from_fixture_info(
    fixture_info_dict: Mapping[str, Sequence[str]],
) -> list[dict[str, Any]]:
    return [
        {"target": target, "region_name": name}
        for target, names in fixture_info_dict.items()
        for name in names
    ]


def task_lines(
    workspace_name: str,
    language: str,
    xy_region_kwargs_list: Sequence[Mapping[str, Any]] | None,
    affordance_region_kwargs_list: Sequence[Mapping[str, Any]] | None,
    fixture_object_dict: Mapping[str, Sequence[str]],
    movable_object_dict: Mapping[str, Sequence[str]],
    objects_of_interest: Sequence[str],
    init_states: Sequence[Any],
    goal_states: Sequence[Any],
) -> list[str]:
    """As upstream, a workspace that is not known is the floor."""
    problem = dict(_WORKSPACES.values()).get(workspace_name, "Floor")
    regions = [*(xy_region_kwargs_list or ()), *(affordance_region_kwargs_list or ())]
    return [
        f"(define (problem LIBERO_{problem}_Manipulation)",
        "  (:domain robosuite)",
        f"  (:language {language})",
        *_section("regions", map(_region, regions)),
        *_section("fixtures", _typed(fixture_object_dict)),
        *_section("objects", _typed(movable_object_dict)),
        *_section("obj_of_interest", objects_of_interest),
        *_section("init", map(_bracketed, init_states)),
        *_section("goal", map(_bracketed, goal_states)),
        ")",
    ]


def get_result(result: Sequence[str]) -> str:
    return "\n".join(result)


def print_result(result: Sequence[str]) -> None:
    print(get_result(result))


def save_to_file(
    result: str, scene_name: str, language: str, folder: str | os.PathLike[str] = ""
) -> str:
    name = f"{scene_name.upper()}_{language.lower().replace(' ', '_')}.bddl"
    if Path(name).name != name:
        raise InvalidValueError(f"A task's file is named after its language, so not {name!r}.")
    (file := Path(folder, name)).write_text(result, encoding="utf-8")
    return str(file)


def _section(name: str, lines: Iterable[str]) -> list[str]:
    return [f"  (:{name}", *(f"    {line}" for line in lines), "  )"]


def _typed(names: Mapping[str, Sequence[str]]) -> list[str]:
    return [f"{' '.join(own)} - {category}" for category, own in names.items() if own]


def _region(fields: Mapping[str, Any]) -> str:
    settings = [(f":{key}", value) for key, value in fields.items() if key != "region_name"]
    return _bracketed([fields["region_name"], *settings])


def _bracketed(value: Any) -> str:
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return str(value)
    return f"({' '.join(map(_bracketed, value))})"
