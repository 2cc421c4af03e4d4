"""The statistics that LeRobot normalises with, of each episode and of a whole dataset."""

from typing import Any

import numpy as np
from PIL import Image

Statistics = dict[str, Any]  # nested lists, by LeRobot's names
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_LEVELS = np.arange(256) / 255


class Numbers:
    """Keeps every row, since quantiles cannot be put together from those of the episodes."""

    def __init__(self) -> None:
        self._episodes: list[np.ndarray] = []

    def add(self, rows: np.ndarray) -> Statistics:
        self._episodes.append(rows.reshape(len(rows), -1))
        return _of_rows(self._episodes[-1])

    def of_all(self) -> Statistics:
        return _of_rows(np.concatenate(self._episodes))


class Pictures:
    """Keeps only how often each channel had each level, which is enough to be exact."""

    def __init__(self) -> None:
        self._counts, self._frames = np.zeros((3, 256), np.int64), 0

    def add(self, pictures: np.ndarray) -> Statistics:
        counts = np.sum([Image.fromarray(x).histogram() for x in pictures], 0).reshape(3, 256)
        self._counts += counts
        self._frames += len(pictures)
        return _of_levels(counts, len(pictures))

    def of_all(self) -> Statistics:
        return _of_levels(self._counts, self._frames)


def _of_rows(rows: np.ndarray) -> Statistics:
    rows = rows.astype(np.float64)
    values = {"min": rows.min(0), "max": rows.max(0), "mean": rows.mean(0), "std": rows.std(0)}
    values |= {name: np.quantile(rows, share, axis=0) for name, share in _QUANTILES.items()}
    return {name: x.tolist() for name, x in values.items()} | {"count": [len(rows)]}


def _of_levels(counts: np.ndarray, frames: int) -> Statistics:
    pixels, up_to = counts[0].sum(), counts.cumsum(1)
    mean = counts @ _LEVELS / pixels
    variance = (counts * (_LEVELS - mean[:, None]) ** 2).sum(1) / pixels
    ranks = {"min": 1, "max": pixels} | {name: x * pixels for name, x in _QUANTILES.items()}
    values = {name: _LEVELS[(up_to >= rank).argmax(1)] for name, rank in ranks.items()}
    values |= {"mean": mean, "std": np.sqrt(variance)}
    return {name: x.reshape(3, 1, 1).tolist() for name, x in values.items()} | {"count": [frames]}
