"""Reads upstream's `.pruned_init` files, which are pickles, without running anything they name."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from libero_mjx.errors import InvalidValueError, MissingFileError


class _Call:
    """Stands in for whatever the pickle asks to call, and only remembers the arguments."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Call]:
        package = module.partition(".")[0]
        if f"{package}.{name}" not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which no array needs")
        return _Call


_ARRAY_PARTS = ("numpy._reconstruct", "numpy.ndarray", "numpy.dtype", "_codecs.encode")


def read_pruned_init(path: Path) -> np.ndarray:
    """Upstream's flat `[time, qpos, qvel]` states, one a row."""
    if not path.is_file():
        raise MissingFileError(f"There is no file {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            (member,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            stored = _InertUnpickler(io.BytesIO(archive.read(member))).load()
        return (
            np.stack([_array(row) for row in stored])
            if isinstance(stored, list)
            else _array(stored)
        )
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InvalidValueError(f"{path} is not a saved array of LIBERO states: {error}.") from None


def _array(stored: _Call) -> np.ndarray:
    _, shape, dtype, is_fortran, data = stored.state
    if isinstance(data, _Call):
        data = data.arguments[0].encode("latin1")
    code = {"f4": "f4", "f8": "f8"}[dtype.arguments[0]]
    values = np.frombuffer(data, dtype.state[1] + code)
    return values.reshape(shape, order="F" if is_fortran else "C").astype(np.float64)
