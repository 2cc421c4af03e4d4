"""Films episodes, as `libero.lifelong` does. Saving needs imageio."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

# An env that is done shows its last picture through this colour.
_DONE_RGB, _DONE_OPACITY = np.array([0, 128, 0]), 0.7


class VideoWriter:
    def __init__(
        self,
        video_path: str | os.PathLike[str],
        save_video: bool = False,
        fps: int = 30,
        single_video: bool = True,
    ) -> None:
        self.video_path, self.save_video = video_path, save_video
        self.fps, self.single_video = fps, single_video
        self.image_buffer: dict[int, list[np.ndarray]] = defaultdict(list)
        self._when_done: dict[int, np.ndarray] = {}

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self.save()

    def append_image(self, img: np.ndarray, idx: int = 0) -> None:
        if self.save_video:
            self.image_buffer[idx].append(img)

    def append_obs(
        self, obs: Mapping[str, Any], done: bool, idx: int = 0, camera_name: str = "agentview_image"
    ) -> None:
        if not self.save_video:  # so the picture is not even drawn
            return
        if done and idx not in self._when_done:
            mixed = obs[camera_name][::-1] * (1 - _DONE_OPACITY) + _DONE_RGB * _DONE_OPACITY
            self._when_done[idx] = mixed.astype(np.uint8)
        self.append_image(self._when_done[idx] if done else obs[camera_name][::-1], idx)

    def append_vector_obs(
        self, obs: Sequence[Any], dones: Sequence[bool], camera_name: str = "agentview_image"
    ) -> None:
        for index, (own, done) in enumerate(zip(obs, dones)):
            self.append_obs(own, done, index, camera_name)

    def reset(self) -> None:
        self._when_done.clear()

    def save(self) -> None:
        if not self.save_video:
            return
        import imageio

        films: Mapping[Any, Any] = self.image_buffer
        if self.single_video:
            films = {"video": list(itertools.chain(*self.image_buffer.values()))}
        Path(self.video_path).mkdir(parents=True, exist_ok=True)
        for name, frames in films.items():
            imageio.mimwrite(Path(self.video_path, f"{name}.mp4"), frames, fps=self.fps)
