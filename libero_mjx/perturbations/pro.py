"""The tasks of LIBERO-PRO."""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path

from libero_mjx import catalog
from libero_mjx.assets.checkouts import TASK_MAP, task_map_in, users_copy
from libero_mjx.assets.manifest import entries
from libero_mjx.assets.store import fetch, find
from libero_mjx.assets.user_folder import require_inside
from libero_mjx.bddl.parser import read_task
from libero_mjx.bddl.perturbation import Origin
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import MissingFileError, UnavailableError, unknown
from libero_mjx.perturbations.folders import START_SUFFIXES, starts_in, task_files
from libero_mjx.perturbations.plus_names import SUITES as STOCK_SUITES

CLASSIC = ("object", "swap", "lan", "task")
CONFIGURED = (
    "visual_noise_glare",
    "camera_view_angle",
    "runtime_object_move",
    "object_texture",
    "view_occlusion",
    "object_shape",
    "initial_pose_position_angle",
)
SWEEP = tuple(f"libero_object_temp_{axis}0.{step}" for axis in "xy" for step in range(1, 6))
# Each suite's folder in `bddl_files`.
FOLDERS = {
    **{f"{suite}_{kind}": f"{suite}_{kind}" for kind in CLASSIC for suite in STOCK_SUITES},
    **{suite: suite for suite in SWEEP},
    **{
        f"{suite}_{kind}": f"{number:02}_{kind}/bddl/{suite}"
        for number, kind in enumerate(CONFIGURED, start=1)
        for suite in STOCK_SUITES
    },
}
_SUITE = re.compile(f"({'|'.join(STOCK_SUITES)})_(.+)")


class Pro:
    """A suite is one of `FOLDERS`, or any other folder of tasks in the user's copy."""

    def __init__(self, root: str | Path | None = None) -> None:
        self.own, self._downloads = users_copy("pro", root), True

    def task_names(self, suite: str, order: int = 0) -> tuple[str, ...]:
        if suite in FOLDERS:
            return catalog.get_suite_task_names(_parts_of(suite)[0], order)
        require_inside("bddl_files", suite)
        if not (self.own and (folder := self.own.folder(f"bddl_files/{suite}"))):
            raise unknown("suite", f"pro:{suite}", [f"pro:{name}" for name in FOLDERS])
        catalog.require_first_order(f"pro:{suite}", order)
        task_map = self.own.find("benchmark", TASK_MAP)
        listed = task_map_in(task_map).get(suite) if task_map else None
        return tuple(listed or (file.stem for file in task_files(folder)))

    def tasks(self, suite: str, names: list[str]) -> list[TaskSpec]:
        valid = self.task_names(suite)
        if wrong := [name for name in names if name not in valid]:
            raise unknown(f"task of pro:{suite}", wrong[0], valid)
        files = [own_files(suite, name) for name in names]
        self.fetch(file for own in files for file in own.items())
        return [self.task(suite, *own.values()) for own in files]

    def fetch(self, files: Iterable[tuple[str, str]]) -> None:
        """In one go. Each is its kind of folder, and its path in that."""
        known = {file: path for file in files if (path := "/".join(("libero", *file))) in entries()}
        fetch(path for file, path in known.items() if not self._own(*file))

    def fetch_what_can_be(self, files: Iterable[tuple[str, str]]) -> None:
        """After this, a file that could not be downloaded raises at once."""
        listed = list(files)
        for is_configured in (False, True):  # their sources differ
            try:
                self.fetch(file for file in listed if ("/bddl/" in file[1]) == is_configured)
            except UnavailableError:
                self._downloads = False

    def task(self, suite: str, bddl_file: str, init_file: str | None = None) -> TaskSpec:
        """Without `init_file`, it starts as the stock task of its name."""
        spec = read_task(self.path("bddl_files", bddl_file), f"pro:{suite}")
        category = _parts_of(suite)[1]
        if init_file:
            origin = starts_in(self.path("init_files", init_file), Origin(category))
        else:
            origin = Origin(category, stock_task=catalog.stock_name(spec.name))
        text = spec.language_instruction.lower()
        return dataclasses.replace(spec, origin=origin, language="bddl", language_instruction=text)

    def path(self, kind: str, name: str) -> Path:
        require_inside(kind, name)
        if own := self._own(kind, name):
            return own
        if (path := f"libero/{kind}/{name}") not in entries():
            raise MissingFileError(f"LIBERO-PRO has no {kind}/{name}.")
        if found := fetch([path])[0] if self._downloads else find(path):
            return found
        raise UnavailableError(f"Cannot download {path}.")

    def _own(self, kind: str, name: str) -> Path | None:
        if self.own is None:
            return None
        if kind == "bddl_files":
            return self.own.find(kind, name) or self.own.find("", name)
        stem = name.removesuffix(".pruned_init")
        return next(filter(None, (self.own.find(kind, stem + end) for end in START_SUFFIXES)), None)


def own_files(suite: str, name: str) -> dict[str, str]:
    """Those of a task, by their kind of folder. A configured task has the stock starts."""
    folder = FOLDERS.get(suite, suite)
    files = {"bddl_files": f"{folder}/{name}.bddl"}
    return files | ({"init_files": f"{suite}/{name}.pruned_init"} if folder == suite else {})


def _parts_of(suite: str) -> tuple[str, str]:
    """The stock suite, and the kind of perturbation."""
    parts = _SUITE.fullmatch(suite)
    return (parts[1], parts[2]) if parts else (suite, suite)
