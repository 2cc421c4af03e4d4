"""Short videos of a run's first failures, at most one of each task, for its report."""

import warnings
from pathlib import Path

import numpy as np

from libero_mjx._jax.devices import on_host
from libero_mjx._util.files import write_atomically
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.task import make
from libero_mjx.errors import LiberoError
from libero_mjx.evaluation.results.records import Record
from libero_mjx.evaluation.results.report import clip_path
from libero_mjx.render import choice
from libero_mjx.render.video import animation

_SIZE = 192
_MILLISECONDS_PER_FRAME = 150


class Clips:
    def __init__(self, folder: Path, most: int) -> None:
        self._folder = folder
        self._room = most - len(list(folder.glob("clips/*.webp")))
        self._filmed: set[TaskSpec] = set()

    def offer(
        self, spec: TaskSpec, records: list[Record], trails: list[tuple[np.ndarray, np.ndarray]]
    ) -> None:
        for record, trail in zip(records, trails, strict=True):
            if record.status == "failure" and self._room > 0 and spec not in self._filmed:
                self._room -= 1
                self._filmed.add(spec)
                try:
                    write_atomically(clip_path(self._folder, record), self._film(spec, *trail))
                except LiberoError as error:  # say, the textures cannot be downloaded
                    warnings.warn(f"The report will have no videos. {error}", stacklevel=1)
                    self._room = 0

    @on_host()
    def _film(self, spec: TaskSpec, trail: np.ndarray, fixture_poses: np.ndarray) -> bytes:
        env = make(spec, on_host=True, protocol="raw", renderer=choice.fastest())
        model = env.mj_model
        flat = np.hstack([0, trail[0, : model.nq], np.zeros(model.nv)])
        state = env.reset_from(flat, fixture_poses[: model.nmocap])
        frames = (env.render(state.replace(qpos=qpos), size=_SIZE) for qpos in trail[:, : model.nq])
        return animation(frames, "WEBP", _MILLISECONDS_PER_FRAME)
