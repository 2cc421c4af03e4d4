"""Lays the arrays of a Warp struct out in one block of memory, and finds them again in a kernel.

That way the kernel takes a few plain arrays, which JAX can own and place on any device.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import warp as wp

from libero_mjx._warp.arrays import CHECKS_BOUNDS, COUNT_AXIS

_ALIGNMENT = 16


def array_fields(struct: Any) -> dict[str, np.dtype]:
    """The name and the element type of each array in a struct, in order."""
    elements = {name: getattr(var.type, "dtype", None) for name, var in struct.vars.items()}
    return {name: dtype_of(element) for name, element in elements.items() if element}


def dtype_of(element: Any) -> np.dtype:
    if hasattr(element, "numpy_dtype"):
        return np.dtype(element.numpy_dtype())
    if hasattr(element, "_shape_"):
        return np.dtype((wp.dtype_to_numpy(element._wp_scalar_type_), element._shape_))
    return np.dtype(wp.dtype_to_numpy(element))


def records(struct: Any, count: int, **columns: Any) -> np.ndarray:
    """`count` rows of a struct. A field that is a struct takes a mapping or a named tuple."""
    table = np.zeros(count, dtype_of(struct))
    _fill(table, columns)
    return table


def _fill(table: np.ndarray, columns: Mapping[str, Any]) -> None:
    assert columns.keys() == set(table.dtype.names or ())
    for name, values in columns.items():
        if table.dtype[name].names:
            _fill(table[name], values if isinstance(values, Mapping) else values._asdict())
        else:
            table[name] = values


def lay_out(
    struct: Any, lengths: Mapping[str, int], alignment: int = _ALIGNMENT
) -> tuple[np.ndarray, int]:
    """A directory, which holds each array's byte offset and length, and the bytes in all."""
    directory, size = [], 0
    for name, dtype in array_fields(struct).items():
        directory.append((size, lengths[name]))
        size += _aligned(lengths[name] * dtype.itemsize, alignment)
    return np.array(directory, np.int32), int(size)  # Warp takes no NumPy integer as a size


class PackedArrays:
    """Constant arrays, of which equal ones are stored once. It begins with `reserved` bytes."""

    def __init__(self, reserved: int) -> None:
        self.content = bytearray(_aligned(reserved))
        self._offsets: dict[bytes, int] = {}

    def add(self, struct: Any, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """Stores the arrays of one struct, and returns their directory."""
        directory = []
        for name, dtype in array_fields(struct).items():
            stored = np.ascontiguousarray(arrays[name], dtype).tobytes()
            if stored not in self._offsets:
                self._offsets[stored] = len(self.content)
                self.content += stored.ljust(_aligned(len(stored)), b"\0")
            directory.append((self._offsets[stored], len(arrays[name])))
        return np.array(directory, np.int32)


def opener(struct: Any) -> wp.Function:
    """A Warp function that points a struct's arrays into a block, and moves past the directory."""
    length = "entry[1]" if CHECKS_BOUNDS else "0"
    statements = [
        f"arrays.{name} = decltype(arrays.{name})(block + entry[0], {length});"
        f"arrays.{name}.shape[{COUNT_AXIS}] = entry[1]; entry += 2;"
        for name in array_fields(struct)
    ]
    body = "\n".join(["auto entry = (const int*)directory;", *statements])

    @wp.func_native(f"{body}\ndirectory = (wp::uint64)entry;")
    def open_arrays(
        arrays: wp.ref[struct],  # type: ignore[type-arg]
        block: wp.uint64,
        directory: wp.ref[wp.uint64],  # type: ignore[type-arg]
    ) -> None: ...

    return open_arrays


def _aligned(size: int, alignment: int = _ALIGNMENT) -> int:
    return -(-size // alignment) * alignment
