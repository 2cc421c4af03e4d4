"""The task that a case runs on: a stock one, or one of LIBERO-Plus or LIBERO-PRO."""

import dataclasses
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from libero_mjx import catalog
from libero_mjx.bddl.parser import read_task
from libero_mjx.bddl.spec import TaskSpec, instruction_from_name
from libero_mjx.errors import InvalidValueError, MissingFileError
from libero_mjx.scene.arenas import arena_of
from libero_mjx.studies.events.manifest import Case
from libero_mjx.studies.user_folders import UserFolder, checked_starts

_PLUS_VIEW = re.compile(r"(.+)_view((?:_-?\d{1,4}){5})_initstate_(\d{1,4})(?:_noise_(\d{1,4}))?")
_PLUS_PIVOT = np.array([0, 0, 0.8])
_PRO_ENABLED = re.compile(r"\(\s*:(\w+)\s*\(\s*:enabled\s+true\s*\)((?:\s*\([^()]*\))*)")
_PRO_POSE = re.compile(r":pos\s([^()]*)\).*?:quat\s([^()]*)", re.DOTALL)


class Substrate(NamedTuple):
    spec: TaskSpec
    instruction: str
    flat_states: np.ndarray | None  # None stands for the official starts
    view: Any  # the agent's camera as position and wxyz, if it is moved


class Substrates:
    """What cannot be run raises, with the reason."""

    def __init__(self, plus_root: str | Path | None, pro_root: str | Path | None) -> None:
        roots = {"plus": plus_root, "pro": pro_root}
        self._folders = {name: UserFolder(root) for name, root in roots.items() if root is not None}
        self._read: dict[tuple[Path, Path | None], tuple[TaskSpec, np.ndarray | None]] = {}

    def of(self, case: Case) -> Substrate:
        if case.substrate_variant:
            return self._pro(case)
        suite = case.task_suite_name
        if case.task_name is None and case.substrate_category:
            raise InvalidValueError("A case of LIBERO-Plus needs its task_name.")
        name = case.task_name or catalog.stock_name(f"{suite}/{case.task_index}")
        stem, angles = name, None
        if parts := _PLUS_VIEW.fullmatch(name):
            stem, angles = parts[1], list(map(int, parts[2].split("_")[1:]))
            if int(parts[3]) or int(parts[4] or 0):
                change = "robot start" if int(parts[3]) else "sensor noise"
                raise InvalidValueError(f"It needs LIBERO-Plus's {change}.")
        stock = stem.partition("_language_")[0]
        if stock in catalog.get_suite_task_names(suite):
            spec, flat = catalog.get_task_spec(stock), None
            prompt = spec.instruction
            if stem != stock:
                reworded = self._folder("plus").require("bddl_files", f"{suite}/{stem}.bddl")
                prompt = read_task(reworded).language_instruction
        elif re.search(r"_(light|table|tb)_\d+$", stem):
            raise InvalidValueError("It needs a scene of LIBERO-Plus's own.")
        else:
            files = f"{suite}/{stem}.bddl", f"libero_newobj/{suite}/{stem}.pruned_init"
            spec, flat = self._task(self._folder("plus"), suite, *files)
            prompt = instruction_from_name(re.sub(r"_(add_\d+|level\d+_sample\d+)$", "", stem))
        is_moved = angles not in (None, [0, 0, 100, 0, 0])
        return Substrate(spec, prompt, flat, orbited(spec, *angles or ()) if is_moved else None)

    def _pro(self, case: Case) -> Substrate:
        variant, folder = case.substrate_variant, self._folder("pro")
        assert variant
        path = folder.require("bddl_files", variant.bddl_file)
        read_task(path)  # so that a faulty file is refused as any other is
        text = re.sub(r";.*", "", path.read_text(encoding="utf-8-sig").lower())
        enabled, view = dict(_PRO_ENABLED.findall(text)), None
        if others := [name for name in enabled if name != "camera"]:
            raise InvalidValueError(f"It needs LIBERO-PRO's perturbation {' and '.join(others)}.")
        if enabled:
            view = _pro_view(enabled["camera"])
        files = variant.bddl_file, variant.init_states_file
        spec, flat = self._task(folder, case.task_suite_name, *files)
        return Substrate(spec, variant.language, flat, view)

    def _folder(self, name: str) -> UserFolder:
        if name not in self._folders:
            benchmark = {"plus": "LIBERO-Plus", "pro": "LIBERO-PRO"}[name]
            raise MissingFileError(f"It needs the files of {benchmark}: give {name}_root.")
        return self._folders[name]

    def _task(
        self, folder: UserFolder, suite: str, bddl_file: str, init_file: str
    ) -> tuple[TaskSpec, np.ndarray | None]:
        key = folder.require("bddl_files", bddl_file), folder.find("init_files", init_file)
        if key not in self._read:
            # The suite gives the step limit. The whole path tells apart files of one name.
            spec = dataclasses.replace(
                read_task(key[0], suite), name=bddl_file.removesuffix(".bddl")
            )
            self._read[key] = spec, checked_starts(spec, key[1])
        folder.require("init_files", init_file)  # last, since a missing object says more
        return self._read[key]


def orbited(spec: TaskSpec, around: int, up: int, percent: int, pan: int, tilt: int) -> np.ndarray:
    """The agent's camera, as LIBERO-Plus moves it. Angles are in degrees."""
    pos, quat = arena_of(spec).cameras["agentview"]
    orbit = Rotation.from_euler("yz", [-up, around], degrees=True)
    turn = Rotation.from_euler("zy", [pan, -tilt], degrees=True) * orbit
    x, y, z, w = (turn * Rotation.from_quat(np.roll(quat, -1))).as_quat()
    return np.array([*(_PLUS_PIVOT + orbit.apply(pos - _PLUS_PIVOT) * percent / 100), w, x, y, z])


def _pro_view(section: str) -> np.ndarray:
    pose = _PRO_POSE.search(section)
    try:
        view = np.array(" ".join(pose.groups() if pose else ()).split(), float)
    except ValueError:
        view = np.zeros(0)
    if view.shape != (7,) or not np.isfinite(view).all() or "agentview" not in section:
        raise InvalidValueError(
            "Its :camera needs (:name agentview), (:pos x y z) and (:quat ...)."
        )
    return view
