"""Films a batch of envs as a grid, into an MP4 or a GIF."""

import io
import math
import subprocess
from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np
from jax.typing import ArrayLike
from PIL import Image

from libero_mjx._jax.tables import take
from libero_mjx._util.files import check_destination, writing
from libero_mjx.errors import UnavailableError, require_extra
from libero_mjx.render.cameras import Cameras
from libero_mjx.state import State

MAX_ENVS = 16


class Film:
    """With no path it does nothing. It checks the path at once, so that no run is wasted."""

    def __init__(
        self, cameras: Cameras, path: Path | None, camera: str, size: int, rate: float = 20
    ) -> None:
        if path is not None:
            check_destination("A video", path, ".mp4", ".gif")
            if path.suffix.lower() == ".mp4":
                require_extra("imageio_ffmpeg", "video")
        self._cameras, self._path, self._rate = cameras, path, rate
        self._render = jax.jit(jax.vmap(lambda state: cameras.render(state, camera, size)))
        self._frames: list[np.ndarray] = []

    def add(self, states: State) -> None:
        """One frame, of the batch's first `MAX_ENVS` envs."""
        if self._path is not None:
            self._frames.append(grid(np.asarray(self._render(take(states, slice(MAX_ENVS))))))

    def save(self) -> dict[str, str]:
        """Returns what a result should record of the video."""
        if self._path is None:
            return {}
        with writing(self._path):
            self._write(self._path)
        return {"video": str(self._path), "renderer": self._cameras.renderer}

    def _write(self, path: Path) -> None:
        if path.suffix.lower() == ".gif":
            path.write_bytes(animation(self._frames, "GIF", round(1000 / self._rate)))
            return
        import imageio_ffmpeg

        height, width, _ = self._frames[0].shape
        source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {self._rate} -i -"
        # What every player opens needs even sides.
        encoding = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p -crf 20"
        options = f"-y -loglevel error {source} {encoding}".split()
        command = [imageio_ffmpeg.get_ffmpeg_exe(), *options, f"file:{path}"]
        result = subprocess.run(
            command, input=np.stack(self._frames).tobytes(), capture_output=True
        )
        if result.returncode:
            raise UnavailableError(
                f"Cannot write {path}: {result.stderr.decode(errors='replace').strip()}"
            )


def animation(frames: Iterable[ArrayLike], kind: str, frame_milliseconds: int) -> bytes:
    """A GIF or a WEBP that loops."""
    file = io.BytesIO()
    first, *others = (Image.fromarray(np.asarray(frame)) for frame in frames)
    first.save(file, kind, save_all=True, append_images=others, duration=frame_milliseconds, loop=0)
    return file.getvalue()


def grid(pictures: np.ndarray) -> np.ndarray:
    count, height, width, channels = pictures.shape
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    cells = np.zeros((rows * columns, height, width, channels), pictures.dtype)
    cells[:count] = pictures
    by_row = cells.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return by_row.reshape(rows * height, columns * width, channels)
