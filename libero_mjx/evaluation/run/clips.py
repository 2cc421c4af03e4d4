"""Short videos for a run's report: the first success and the first failure of each task."""

import collections
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from libero_mjx._jax.devices import on_host
from libero_mjx._util.files import write_atomically
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.task import make
from libero_mjx.errors import LiberoError
from libero_mjx.evaluation.results.records import Record
from libero_mjx.evaluation.results.report import clip_path
from libero_mjx.evaluation.run.log import History
from libero_mjx.render import choice
from libero_mjx.render.video import animation

_CAMERAS = ("agentview", "eye_in_hand")
_SIZE = 160
_MILLISECONDS_PER_FRAME = 150


class Clips:
    def __init__(self, folder: Path, most: int, earlier: Iterable[Record]) -> None:
        """It films `most` successes, and as many failures."""
        self._folder, self._most = folder, most
        self._filmed: dict[bool | None, set[str]] = collections.defaultdict(set)
        for record in earlier:
            if clip_path(folder, record).exists():
                self._filmed[record.success].add(record.task)

    def offer(self, spec: TaskSpec, record: Record, history: History) -> None:
        tasks = self._filmed[record.success]
        if record.success is not None and len(tasks) < self._most and record.task not in tasks:
            tasks.add(record.task)
            try:
                write_atomically(clip_path(self._folder, record), self._film(spec, history))
            except LiberoError as error:  # say, the textures cannot be downloaded
                warnings.warn(f"The report will have no videos. {error}", stacklevel=1)
                self._most = 0

    @on_host()
    def _film(self, spec: TaskSpec, history: History) -> bytes:
        env = make(spec, on_host=True, protocol="raw", renderer=choice.fastest())
        model, trail = env.mj_model, history.trail
        flat = np.hstack([0, trail[0, : model.nq], np.zeros(model.nv)])
        state = env.reset_from(flat, history.parts[-1].first.fixture_poses[: model.nmocap])
        frames = (
            np.hstack([env.render(state.replace(qpos=qpos), name, _SIZE) for name in _CAMERAS])
            for qpos in trail[:, : model.nq]
        )
        return animation(frames, "WEBP", _MILLISECONDS_PER_FRAME)
