"""Finds each task's files of demonstrations, or has the expert make them, and reads them."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from libero_mjx._util.progress import progress_bar
from libero_mjx.baselines.architecture import FINGERS, JOINTS
from libero_mjx.baselines.settings import Settings
from libero_mjx.baselines.windows import Episode
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.task import make
from libero_mjx.errors import InvalidValueError, MissingFileError, require_extra
from libero_mjx.training.collect import collect_demonstrations
from libero_mjx.training.demonstration_files import (
    has_upright_pictures,
    load_demonstrations,
    names_in_order,
    save_demonstrations,
)
from libero_mjx.training.demonstrations import Demonstration, control_of

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_ENDING = "_demo.hdf5"
_EXPERTS_COUNT, _EXPERTS_NOISE = 50, 0.2
_log = logging.getLogger("libero_mjx")


def originals_in(paths: Paths, specs: Sequence[TaskSpec]) -> list[Path]:
    """One file for each task, by its name."""
    files = _files_in(paths)
    found = [[file for file in files if file.name == spec.name + _ENDING] for spec in specs]
    for spec, own in zip(specs, found, strict=True):
        if not own:
            raise MissingFileError(f"The demonstrations hold no file {spec.name}{_ENDING}.")
        if len(own) > 1:
            raise InvalidValueError(f"Both {own[0]} and {own[1]} are of one task. Name only one.")
    return [file for (file,) in found]


def augmented_in(paths: Paths, specs: Sequence[TaskSpec]) -> list[list[Path]]:
    """For each task, the files of its variants: `<task>_<n>` or `<task>_with_<change>`."""
    originals = {spec.name + _ENDING for spec in specs}
    files = [file for file in _files_in(paths) if file.name not in originals]
    patterns = [rf"{re.escape(spec.name)}(_\d+|_with_.+){re.escape(_ENDING)}" for spec in specs]
    found = [[file for file in files if re.fullmatch(pattern, file.name)] for pattern in patterns]
    if not any(found):
        raise MissingFileError(
            f"The augmented demonstrations hold no file such as {specs[0].name}_0{_ENDING}."
        )
    for spec, own in zip(specs, found, strict=True):
        if not own:
            _log.warning("libero_mjx: %s has no augmented demonstrations.", spec.name)
    return found


def _files_in(paths: Paths) -> list[Path]:
    files: list[Path] = []
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if not (path := Path(given).expanduser()).exists():
            raise MissingFileError(f"There is no file or folder {path}.")
        files += sorted(_under(path)) if path.is_dir() else [path]
    return list({file.resolve(): file for file in files}.values())


def _under(folder: Path) -> Iterator[Path]:
    for top, _, names in os.walk(folder, followlinks=True):  # datasets are often linked in
        yield from (Path(top, name) for name in names if name.endswith(_ENDING))


def experts_file(folder: Path, spec: TaskSpec, settings: Settings, progress: bool) -> Path:
    """It is made if it is not there. With noise, the expert also shows how to recover."""
    file, count = folder / (spec.name + _ENDING), settings.demos_per_task or _EXPERTS_COUNT
    if not file.exists():
        architecture = settings.architecture()
        with progress_bar(f"Demonstrations of {spec.name}", count, progress) as advance:
            demos = collect_demonstrations(
                make(spec, renderer=settings.renderer),
                count,
                noise=_EXPERTS_NOISE,
                cameras=architecture.cameras,
                image_size=architecture.image_size,
                on_success=lambda: advance(1),
            )
        save_demonstrations(file, demos)
    return file


def read_episodes(
    file: Path,
    task: TaskSpec | None,
    cameras: Sequence[str],
    embedding: np.ndarray,
    most: int | None = None,
) -> list[Episode]:
    """Observations and actions are paired as they are stored, as upstream pairs them."""
    demos = load_demonstrations(file, task, pictures=False)[:most]
    if len(demos) < (most or 1):
        raise InvalidValueError(
            f"{file} holds {len(demos)} demonstrations, and not {most or 'any'}."
        )
    episodes = []
    with require_extra("h5py", "baselines").File(file) as opened:
        data = opened["data"]
        for name, demo in zip(names_in_order(data), demos, strict=False):
            names = tuple(f"data/{name}/obs/{camera}_rgb" for camera in cameras)
            sizes = {_picture_size(file, opened, each, len(demo.actions)) for each in names}
            if len(sizes) > 1:
                raise InvalidValueError(f"The cameras in {file} have the sizes {sorted(sizes)}.")
            pictures = names, sizes.pop(), has_upright_pictures(data)
            episodes.append(Episode(file, *pictures, *_robot_arrays(file, demo), embedding))
    return episodes


def _picture_size(file: Path, opened: Any, name: str, steps: int) -> int:
    if name not in opened:
        raise InvalidValueError(
            f"{file} lacks {name}. Choose other cameras, or make the file with --cameras."
        )
    shape, dtype = opened[name].shape, opened[name].dtype
    if len(shape) != 4 or shape != (steps, shape[1], shape[1], 3) or dtype != np.uint8:
        raise InvalidValueError(
            f"In {file}, {name} is {dtype} {shape}, and not {steps} square pictures of bytes."
        )
    if shape[1] < 16:
        raise InvalidValueError(f"The pictures in {file} are smaller than 16 x 16.")
    return shape[1]


def _robot_arrays(file: Path, demo: Demonstration) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    control_of(demo).require_default(f"A baseline cannot learn from {file}. It")
    if demo.absolute:
        raise InvalidValueError(f"The actions in {file} are absolute, and a baseline's are moves.")
    for name, width in {"joint_states": JOINTS, "gripper_states": FINGERS}.items():
        values = demo.obs.get(name, np.zeros(0))
        if values.shape[1:] != (width,) or not np.isfinite(values).all():
            raise InvalidValueError(f"{file} lacks obs/{name}, with {width} numbers for each step.")
    return (
        demo.obs["joint_states"].astype(np.float32),
        demo.obs["gripper_states"].astype(np.float32),
        (demo.actions if demo.labels is None else demo.labels).astype(np.float32),
    )
