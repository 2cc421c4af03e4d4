"""Reads the start file of a task in a user's folder."""

from pathlib import Path

import numpy as np

from libero_mjx.assets.pruned_init import read_pruned_init
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import MissingFileError
from libero_mjx.goals.table import goal_table
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.objects import missing_categories
from libero_mjx.starts.convert import from_flat_states
from libero_mjx.starts.placements import start_table


def checked_starts(spec: TaskSpec, init_file: Path | None) -> np.ndarray | None:
    """The file's flat states. It raises if this task cannot be run, before a batch holds it."""
    if missing := missing_categories(spec):
        raise MissingFileError(f"It needs the object {' and '.join(missing)}: register its folder.")
    model = compile_scene(spec)
    goal_table(spec, model)
    if init_file is None:
        start_table(spec, model)
        return None
    flat = np.atleast_2d(read_pruned_init(init_file))
    from_flat_states(spec, model, flat)
    return flat
