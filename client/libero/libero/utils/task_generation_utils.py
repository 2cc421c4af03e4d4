"""Writes a task file for each goal that was registered for a scene."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple, Sequence

from libero.libero._errors import InvalidValueError
from libero.libero.utils.bddl_generation_utils import get_result, save_to_file, task_lines
from libero.libero.utils.mu_utils import get_scene_class


class TaskInfoTuple(NamedTuple):
    scene_name: str
    language: str
    objects_of_interest: Sequence[str]
    goal_states: Sequence[Any]


TASK_INFO: dict[str, list[TaskInfoTuple]] = {}


def register_task_info(
    language: str,
    scene_name: str,
    objects_of_interest: Sequence[str] = (),
    goal_states: Sequence[Any] = (),
) -> None:
    known = get_scene_class(scene_name)().possible_objects_of_interest
    if others := [name for name in objects_of_interest if name not in known]:
        raise InvalidValueError(f"{scene_name} has no {others[0]}. It has {', '.join(known)}.")
    task = TaskInfoTuple(scene_name, language, objects_of_interest, [("And", *goal_states)])
    TASK_INFO.setdefault(scene_name, []).append(task)


def get_task_info(scene_name: str | None = None) -> Any:
    return TASK_INFO if scene_name is None else TASK_INFO[scene_name]


def generate_bddl_from_task_info(
    folder: str | os.PathLike[str] = "/tmp/pddl",
) -> tuple[list[str], list[tuple[str, str]]]:
    """Gives the files, and the scene and language of each task that could not be written."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    files, failures = [], []
    for task in (task for tasks in TASK_INFO.values() for task in tasks):
        try:
            files.append(save_to_file(_text_of(task), task.scene_name, task.language, folder))
        except (OSError, ValueError) as error:
            warnings.warn(f"Cannot write the task {task.language!r}: {error}", stacklevel=2)
            failures.append((task.scene_name, task.language))
    return files, failures


def _text_of(task: TaskInfoTuple) -> str:
    scene = get_scene_class(task.scene_name)()
    lines = task_lines(
        workspace_name=scene.workspace_name,
        language=task.language,
        xy_region_kwargs_list=scene.xy_region_kwargs_list,
        affordance_region_kwargs_list=scene.affordance_region_kwargs_list,
        fixture_object_dict=scene.fixture_object_dict,
        movable_object_dict=scene.movable_object_dict,
        objects_of_interest=task.objects_of_interest,
        init_states=scene.init_states,
        goal_states=task.goal_states,
    )
    return get_result(lines)
