"""Writes what a run's folder keeps of each episode beside its record: its actions, and a video."""

from pathlib import Path

from libero_mjx._util.files import write_atomically
from libero_mjx.evaluation.results.records import Record, Trial
from libero_mjx.evaluation.results.report import episode_path
from libero_mjx.evaluation.results.results import Results
from libero_mjx.evaluation.run.clips import Clips
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.log import History
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import Layout, layout_of
from libero_mjx.training.episode_files import Sizes, episode_bytes


class Histories:
    def __init__(self, folder: Path, run: Results, videos: int) -> None:
        self._folder, self._clips = folder, Clips(folder, videos, run.records)
        self._sizes: dict[Layout, Sizes] = {}

    def write(self, job: Job, trial: Trial, record: Record, history: History) -> None:
        spec = job.specs[trial.task_id]
        if (layout := layout_of(spec)) not in self._sizes:
            model = compile_scene(spec)
            self._sizes[layout] = Sizes(model.nq, model.nv, model.ntree)
        acting = job.control, job.options.absolute
        for index, part in enumerate(part for part in history.parts if len(part.actions)):
            content = episode_bytes(
                job.specs[part.first.task_id], self._sizes[layout], part, *acting
            )
            write_atomically(episode_path(self._folder, record, index), content)
        self._clips.offer(spec, record, history)
