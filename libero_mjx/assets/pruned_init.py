"""Upstream's `.pruned_init` files of start states."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from libero_mjx._util.archives import check_size
from libero_mjx.assets.torch_files import array_of, unpickle
from libero_mjx.errors import InvalidValueError, MissingFileError

MAX_BYTES = 256 << 20
_NPZ_MEMBER = "states.npy"  # in the wheel of LIBERO-PRO, the files are NumPy archives


def read_pruned_init(path: Path) -> np.ndarray:
    """Upstream's flat `[time, qpos, qvel]` states, one a row."""
    if not path.is_file():
        raise MissingFileError(f"There is no file {path}.")
    return states_in(path, str(path))


def states_in(file: Path | IO[bytes], name: str) -> np.ndarray:
    try:
        with zipfile.ZipFile(file) as archive:
            check_size(archive.filelist, MAX_BYTES)
            if _NPZ_MEMBER in archive.namelist():
                stored = np.load(io.BytesIO(archive.read(_NPZ_MEMBER)))
            else:
                stored = _unpickled(archive)
        states = np.array(stored, np.float64)
        if not np.isfinite(states).all():
            raise ValueError("it holds NaN or infinity")
        return np.atleast_2d(states)  # LIBERO-Plus saves a single state as a vector
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InvalidValueError(f"{name} is not a saved array of LIBERO states: {error}.") from None


def saved_as_upstream(states: np.ndarray) -> bytes:
    """As `torch.save` stores a NumPy array."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(states, protocol=3))
        archive.writestr("archive/version", "3\n")
    return file.getvalue()


def _unpickled(archive: zipfile.ZipFile) -> np.ndarray | list[np.ndarray]:
    stored, arrays, size = unpickle(archive), [], 0
    for item in stored if isinstance(stored, list) else [stored]:
        arrays.append(array_of(item))
        # Views and repeats can stand for far more than the file holds.
        if (size := size + 8 * arrays[-1].size) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MB")
    return arrays if isinstance(stored, list) else arrays[0]
