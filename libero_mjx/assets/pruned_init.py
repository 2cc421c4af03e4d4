"""Reads `.pruned_init` files, which are pickles, without running anything that they name."""

import functools
import io
import pickle
import pickletools
import zipfile
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from libero_mjx._util.archives import check_size
from libero_mjx.errors import InvalidValueError, MissingFileError

MAX_BYTES = 256 << 20
_NPZ_MEMBER = "states.npy"  # in the wheel of LIBERO-PRO, the files are NumPy archives


class _Call:
    """Stands in for whatever the pickle asks to call, and only remembers the arguments."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Tensor(_Call):
    pass


# Upstream saved NumPy arrays, and BOSS saved tensors.
_STAND_INS: dict[str, Any] = {
    "numpy._reconstruct": _Call,
    "numpy.ndarray": _Call,
    "numpy.dtype": _Call,
    "_codecs.encode": _Call,
    "torch._rebuild_tensor_v2": _Tensor,
    "torch.DoubleStorage": "<f8",
    "torch.FloatStorage": "<f4",
    "collections.OrderedDict": _Call,
}


class _InertUnpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        (member,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        content = archive.read(member)
        for opcode, argument, _ in pickletools.genops(content):
            # The unpickler would make room for a table of that length.
            if opcode.name.endswith("PUT") and not 0 <= cast(int, argument) <= len(content):
                raise pickle.UnpicklingError("it is damaged")
        super().__init__(io.BytesIO(content))
        self._read = functools.cache(archive.read)
        self._storages = member.removesuffix(".pkl")

    def find_class(self, module: str, name: str) -> Any:
        if (key := f"{module.partition('.')[0]}.{name}") not in _STAND_INS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which no array needs")
        return _STAND_INS[key]

    def persistent_load(self, storage: Any) -> np.ndarray:
        _, dtype, key, *_ = storage
        return np.frombuffer(self._read(f"{self._storages}/{key}"), dtype)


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
    stored, arrays, size = _InertUnpickler(archive).load(), [], 0
    for item in stored if isinstance(stored, list) else [stored]:
        arrays.append(_array(item))
        # Views and repeats can stand for far more than the file holds.
        if (size := size + 8 * arrays[-1].size) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MB")
    return arrays if isinstance(stored, list) else arrays[0]


def _array(stored: _Call) -> np.ndarray:
    if isinstance(stored, _Tensor):
        values, offset, shape, strides, *_ = stored.arguments
        steps = [values.itemsize * stride for stride in strides]
        return np.ndarray(shape, values.dtype, values, offset * values.itemsize, steps)
    _, shape, dtype, is_fortran, data = stored.state
    if isinstance(data, _Call):
        data = data.arguments[0].encode("latin1")
    code = {"f4": "f4", "f8": "f8"}[dtype.arguments[0]]
    values = np.frombuffer(data, dtype.state[1] + code)
    return values.reshape(shape, order="F" if is_fortran else "C")
