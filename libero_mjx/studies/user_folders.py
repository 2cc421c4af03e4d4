"""Finds task files and starts in a user's copy of BOSS, LIBERO-PRO or LIBERO-Plus."""

from pathlib import Path, PurePosixPath

import numpy as np

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, MissingFileError
from libero_mjx.goals.table import goal_table
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.objects import missing_categories
from libero_mjx.starts.convert import from_flat_states
from libero_mjx.starts.placements import start_table
from libero_mjx.starts.pruned_init import read_pruned_init


class UserFolder:
    """The root of a checkout, or the folder in it that holds `bddl_files`."""

    def __init__(self, path: str | Path) -> None:
        root = Path(path).expanduser()
        self.bases = [root, root / "libero", root / "libero" / "libero"]
        if not any((base / "bddl_files").is_dir() for base in self.bases):
            raise MissingFileError(f"There is no folder bddl_files in {root} or its libero/libero.")

    def find(self, kind: str, name: str) -> Path | None:
        """`name` comes from a manifest, so it may not lead out of the folder."""
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\\" in name:
            raise InvalidValueError(f"{name!r} must be a path inside {kind}, without '..'.")
        paths = (base / kind / name for base in self.bases)
        return next((path for path in paths if path.is_file()), None)

    def require(self, kind: str, name: str) -> Path:
        if path := self.find(kind, name):
            return path
        raise MissingFileError(f"The folder has no {kind}/{name}.")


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
