"""Reads NumPy archives that may be damaged or huge, and writes them."""

import io
import math
import tokenize
import zipfile
import zlib
from collections.abc import Container, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from libero_mjx.errors import InvalidValueError, MissingFileError

MAX_BYTES = 1 << 30
MAX_ARRAYS = 10_000
# What zipfile raises for an unknown method or a password, and NumPy for a broken header.
_DAMAGE = (
    OSError, ValueError, EOFError, RuntimeError, TypeError, SyntaxError,
    zipfile.BadZipFile, zlib.error, tokenize.TokenError,
)  # fmt: skip


def read_npz(
    path: Path, keys: Container[str] | None = None, max_bytes: int = MAX_BYTES
) -> dict[str, np.ndarray]:
    """The arrays of a NumPy archive, or those among `keys`. Pickled objects are refused."""
    arrays = {}
    where = str(path)
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.filelist}
            wanted = {key: member for key, member in members.items() if keys is None or key in keys}
            check_size(list(wanted.values()), max_bytes)
            for key, member in wanted.items():
                where = f"{path}: {key!r}"
                with archive.open(member) as file:
                    arrays[key] = _read_array(file, member.file_size)
    except FileNotFoundError:
        raise MissingFileError(f"There is no file {path}.") from None
    except _DAMAGE as error:
        raise InvalidValueError(f"{where} cannot be read as NumPy data: {error}") from None
    return arrays


def check_size(members: list[zipfile.ZipInfo], max_bytes: int) -> None:
    """By the archive's directory, so before anything is unpacked."""
    if len(members) > MAX_ARRAYS:
        raise ValueError(f"it holds more than the limit of {MAX_ARRAYS} arrays")
    if sum(member.file_size for member in members) > max_bytes:
        raise ValueError(f"unpacked, it is larger than the limit of {max_bytes >> 20} MB")


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    """Equal arrays give equal bytes."""
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    return archive.getvalue()


def _read_array(file: IO[bytes], size: int) -> np.ndarray:
    npy = np.lib.format
    is_first_version = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (
        npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    )(file)
    # NumPy would make room for whatever the header claims.
    if not dtype.hasobject and math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise ValueError(f"it is too short for its shape {shape}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
