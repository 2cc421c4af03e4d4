"""Reads what `torch.save` wrote, which is a pickle, without running anything that it names."""

import functools
import io
import pickle
import pickletools
import zipfile
from typing import Any, cast

import numpy as np


class _Call:
    """Stands in for whatever the pickle asks to call, and only remembers the arguments."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Tensor(_Call):
    pass


class _Mapping(dict[Any, Any]):
    def __setstate__(self, state: Any) -> None:
        """Only the items matter."""


_STAND_INS: dict[str, Any] = {
    "numpy._reconstruct": _Call,
    "numpy.ndarray": _Call,
    "numpy.dtype": _Call,
    "numpy.scalar": _Call,
    "_codecs.encode": _Call,
    "torch._rebuild_tensor_v2": _Tensor,
    "torch.DoubleStorage": "<f8",
    "torch.FloatStorage": "<f4",
    "torch.LongStorage": "<i8",
    "torch.ByteStorage": "u1",
    "collections.OrderedDict": _Mapping,
    "easydict.EasyDict": _Mapping,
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


def unpickle(archive: zipfile.ZipFile) -> Any:
    """Plain values and containers. `array_of` reads each array or tensor among them."""
    return _InertUnpickler(archive).load()


def array_of(stored: _Call) -> np.ndarray:
    """It may be a view that stands for far more than the file holds."""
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
