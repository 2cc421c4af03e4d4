"""Writes demonstrations as a LeRobot dataset, without LeRobot. See docs/datasets.md."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from libero_mjx._util.files import new_folder, write_json, writing
from libero_mjx._util.names import LEROBOT_FORMATS
from libero_mjx.errors import InvalidValueError, require_extra, unknown
from libero_mjx.training import lerobot_layouts as layouts
from libero_mjx.training.demonstrations import Demonstration, control_of
from libero_mjx.training.lerobot_frames import KEYS, frames_of
from libero_mjx.training.lerobot_statistics import Numbers, Pictures

FORMAT_VERSION = 1


def save_lerobot_dataset(
    path: str | Path, demonstrations: Iterable[Demonstration], *, format: str = "lerobot"
) -> None:
    """Writes demonstrations of any tasks as a new folder, whole or not at all.

    They are taken one at a time, so those of a generator need not fit in memory together.

    Args:
        format: `"lerobot"` for today's LeRobot, with the keys of its LIBERO env. `"openpi"` for
            the older LeRobot that OpenPI pins, with the keys of OpenPI's LIBERO config.
    """
    require_extra("pyarrow.parquet", "train")
    if format not in LEROBOT_FORMATS:
        raise unknown("format", format, LEROBOT_FORMATS)
    path = Path(path).expanduser()
    with new_folder(path) as folder:
        dataset = _Dataset(folder, format)
        for demo in demonstrations:  # outside `writing`, which would claim a generator's errors
            with writing(path):
                dataset.add(demo)
        with writing(path):
            dataset.finish()


class _Dataset:
    def __init__(self, folder: Path, format: str) -> None:
        self._folder, self._keys = folder, KEYS[format]
        self._layout = layouts.Version2() if format == "openpi" else layouts.Version3()
        self._task_indices: dict[str, int] = {}
        self._entries: list[layouts.Entry] = []
        self._task_names: list[str] = []
        self._frames = 0
        # The first demonstration decides these.
        self._acting: dict[str, Any] = {}
        self._features: dict[str, dict[str, Any]] = {}
        self._totals: dict[str, Numbers | Pictures] = {}

    def add(self, demo: Demonstration) -> None:
        index = len(self._entries)
        columns = frames_of(index, demo, self._keys)
        prompt = demo.instruction or demo.task.instruction
        task_index = self._task_indices.setdefault(prompt, len(self._task_indices))
        steps = np.arange(len(columns[self._keys.action]), dtype=np.int64)
        columns |= {
            "timestamp": (steps / demo.control_freq).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, index),
            "index": self._frames + steps,
            "task_index": np.full_like(steps, task_index),
        }
        self._require_like_first(index, demo, columns)
        layouts.write_episode(self._folder / self._layout.episode_file(index), columns)
        statistics = {key: total.add(columns[key]) for key, total in self._totals.items()}
        self._entries.append(layouts.Entry(prompt, len(steps), statistics))
        self._task_names.append(demo.task.name)
        self._frames += len(steps)

    def finish(self) -> None:
        if not self._entries:
            raise InvalidValueError("There are no demonstrations to write.")
        contents = layouts.Contents(
            fps=self._acting["control_freq"],
            features=self._features,
            prompts=list(self._task_indices),
            episodes=self._entries,
            statistics={key: total.of_all() for key, total in self._totals.items()},
        )
        self._layout.describe(self._folder / "meta", contents)
        # LeRobot has no place for these, and tells tasks apart only by their prompts.
        ours = {"format_version": FORMAT_VERSION, **self._acting, "task_names": self._task_names}
        write_json(self._folder / "meta/libero_mjx.json", ours, indent=1)

    def _require_like_first(
        self, index: int, demo: Demonstration, columns: dict[str, np.ndarray]
    ) -> None:
        acting = vars(control_of(demo)) | {"absolute": bool(demo.absolute)}
        features = {key: layouts.feature_of(key, column) for key, column in columns.items()}
        if not index:
            self._acting, self._features = acting, features
            self._totals = {
                key: Pictures() if layouts.is_pictures(column) else Numbers()
                for key, column in columns.items()
            }
        if acting != self._acting:
            raise InvalidValueError(
                f"A dataset holds actions of one kind, but demonstration {index} has {acting} and "
                f"the first has {self._acting}."
            )
        if features != self._features:
            raise InvalidValueError(
                f"A dataset holds pictures of the same cameras and sizes, but demonstration "
                f"{index} has {_sizes(features)} and the first has {_sizes(self._features)}."
            )


def _sizes(features: dict[str, dict[str, Any]]) -> dict[str, list[int]]:
    return {key: x["shape"][:2] for key, x in features.items() if x["dtype"] == "image"}
