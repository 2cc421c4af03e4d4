"""What the client calls, in its own process or over a pipe. Only plain values go in and out."""

from libero_mjx.adapters.upstream.object_classes import register_alias, register_class
from libero_mjx.adapters.upstream.paths import classification_folder, get_libero_path
from libero_mjx.adapters.upstream.suites import (
    check_suite,
    further_suites,
    init_states,
    task_map,
    task_orders,
    tasks_of,
)
from libero_mjx.adapters.upstream.task import open_task, recipe_of
from libero_mjx.adapters.upstream.task_files import parse_problem, regions_of
from libero_mjx.bddl.spec import instruction_from_name as language_of

__all__ = [
    "check_suite", "classification_folder", "further_suites", "get_libero_path", "init_states",
    "language_of", "open_task", "parse_problem", "recipe_of", "regions_of", "register_alias",
    "register_class", "task_map", "task_orders", "tasks_of",
]  # fmt: skip
