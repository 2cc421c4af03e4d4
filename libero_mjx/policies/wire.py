"""Arrays in msgpack, as OpenPI and both generations of GR00T write them. Nothing is unpickled."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from libero_mjx.errors import require_extra


def _openpi(array: np.ndarray) -> dict[Any, Any]:
    fields = {b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}
    return {b"__ndarray__": True} | fields


def _msgpack_numpy(array: np.ndarray) -> dict[Any, Any]:
    fields = {b"type": array.dtype.str, b"kind": b"", b"shape": array.shape}
    return {b"nd": True} | fields | {b"data": array.tobytes()}


def _npy(array: np.ndarray) -> dict[Any, Any]:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return {"__ndarray_class__": True, "as_npy": file.getvalue()}


ENCODINGS: dict[str, Callable[[np.ndarray], dict[Any, Any]]] = {
    "openpi": _openpi,
    "msgpack_numpy": _msgpack_numpy,
    "npy": _npy,
}


def pack(message: Any, encoding: str) -> bytes:
    return require_extra("msgpack", "remote").packb(message, default=ENCODINGS[encoding])


def unpack(frame: bytes) -> Any:
    """Reads all three encodings."""
    msgpack = require_extra("msgpack", "remote")
    try:
        return msgpack.unpackb(frame, object_hook=_array, strict_map_key=False)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the reply is not msgpack with plain arrays: {error!r}") from None


def _array(fields: dict[Any, Any]) -> Any:
    if "__ndarray_class__" in fields:
        return np.load(io.BytesIO(fields["as_npy"]), allow_pickle=False)
    if b"__npgeneric__" in fields:
        return fields[b"data"]
    if b"__ndarray__" not in fields and b"nd" not in fields:
        return fields
    dtype = fields.get(b"dtype", fields.get(b"type"))
    if fields.get(b"kind") or np.dtype(dtype).kind in "OV":
        raise ValueError("an array of objects is never unpickled")
    return np.frombuffer(fields[b"data"], dtype).reshape(fields.get(b"shape", ()))
