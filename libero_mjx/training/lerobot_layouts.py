"""The files of a LeRobot dataset, in the two versions of its format that are in use."""

import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from libero_mjx._util.files import write_json
from libero_mjx.errors import require_extra
from libero_mjx.training.lerobot_statistics import Statistics

_FILES_IN_A_CHUNK = 1000


class Entry(NamedTuple):
    """What the folder `meta` says of one episode."""

    prompt: str
    length: int
    statistics: dict[str, Statistics]


class Contents(NamedTuple):
    fps: float
    features: dict[str, dict[str, Any]]
    prompts: Sequence[str]  # by task index
    episodes: Sequence[Entry]
    statistics: dict[str, Statistics]


class Version2:
    """2.1, which LeRobot read up to its release 0.3, and so at the commit that OpenPI pins."""

    data_path = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"

    def episode_file(self, index: int) -> str:
        return self.data_path.format(episode_chunk=index // _FILES_IN_A_CHUNK, episode_index=index)

    def describe(self, meta: Path, contents: Contents) -> None:
        episodes = list(enumerate(contents.episodes))
        own = {"total_videos": 0, "total_chunks": math.ceil(len(episodes) / _FILES_IN_A_CHUNK)}
        write_json(meta / "info.json", _info("v2.1", self.data_path, contents) | own, indent=1)
        _write_lines(
            meta / "tasks.jsonl",
            ({"task_index": index, "task": text} for index, text in enumerate(contents.prompts)),
        )
        _write_lines(meta / "episodes.jsonl", (_summary(*episode) for episode in episodes))
        _write_lines(
            meta / "episodes_stats.jsonl",
            ({"episode_index": index, "stats": entry.statistics} for index, entry in episodes),
        )


class Version3:
    """3.0, which LeRobot reads from its release 0.4 on. It lets a file hold a single episode."""

    data_path = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"

    def episode_file(self, index: int) -> str:
        chunk, file = divmod(index, _FILES_IN_A_CHUNK)
        return self.data_path.format(chunk_index=chunk, file_index=file)

    def describe(self, meta: Path, contents: Contents) -> None:
        arrow = require_extra("pyarrow", "train")
        # LeRobot goes by these when it adds to a dataset.
        own = {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}
        write_json(meta / "info.json", _info("v3.0", self.data_path, contents) | own, indent=1)
        write_json(meta / "stats.json", contents.statistics, indent=1)

        tasks = {"task_index": range(len(contents.prompts)), "task": contents.prompts}
        # LeRobot reads this one with pandas, and looks for the prompts in its index.
        types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
        columns = [
            {"name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
            for name, (kind, dtype) in types.items()
        ]
        note = {"pandas": json.dumps({"index_columns": ["task"], "columns": columns})}
        _write_table(meta / "tasks.parquet", arrow.table(tasks, metadata=note))

        rows, first = [], 0
        for index, entry in enumerate(contents.episodes):
            chunk, file = divmod(index, _FILES_IN_A_CHUNK)
            row = _summary(index, entry) | {"data/chunk_index": chunk, "data/file_index": file}
            row |= {"dataset_from_index": first, "dataset_to_index": first + entry.length}
            for key, statistics in entry.statistics.items():
                row |= {f"stats/{key}/{name}": value for name, value in statistics.items()}
            rows.append(row | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0})
            first += entry.length
        _write_table(meta / "episodes/chunk-000/file-000.parquet", arrow.Table.from_pylist(rows))


def is_pictures(column: np.ndarray) -> bool:
    return column.ndim == 4


def feature_of(key: str, column: np.ndarray) -> dict[str, Any]:
    shape = list(column.shape[1:])
    if is_pictures(column):
        return {"dtype": "image", "shape": shape, "names": ["height", "width", "channel"]}
    return {"dtype": column.dtype.name, "shape": shape or [1], "names": [key] if shape else None}


def write_episode(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    arrow = require_extra("pyarrow", "train")

    def array(column: np.ndarray) -> Any:
        if is_pictures(column):
            with ThreadPoolExecutor() as threads:
                cells = [{"bytes": png, "path": None} for png in threads.map(_png, column)]
            return arrow.array(cells, arrow.struct({"bytes": "binary", "path": "string"}))
        if column.ndim == 2:
            return arrow.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])
        return arrow.array(column)

    # The library `datasets` decodes the columns named here. It spells the others' types in one way
    # before its release 4 and in another after it, so they are left for it to infer.
    pictures = {key: {"_type": "Image"} for key, column in columns.items() if is_pictures(column)}
    note = {"huggingface": json.dumps({"info": {"features": pictures}})}
    _write_table(path, arrow.table({key: array(x) for key, x in columns.items()}, metadata=note))


def _png(picture: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "PNG", compress_level=1)  # a higher one outlasts drawing
    return file.getvalue()


def _info(version: str, data_path: str, contents: Contents) -> dict[str, Any]:
    return {
        "codebase_version": version,
        "robot_type": "panda",
        "fps": contents.fps,
        "total_episodes": len(contents.episodes),
        "total_frames": sum(entry.length for entry in contents.episodes),
        "total_tasks": len(contents.prompts),
        "splits": {"train": f"0:{len(contents.episodes)}"},
        "chunks_size": _FILES_IN_A_CHUNK,
        "data_path": data_path,
        "video_path": None,
        "features": contents.features,
    }


def _summary(index: int, entry: Entry) -> dict[str, Any]:
    return {"episode_index": index, "tasks": [entry.prompt], "length": entry.length}


def _write_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")


def _write_table(path: Path, table: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    require_extra("pyarrow.parquet", "train").write_table(table, path)
