"""Meshes and textures in the kernel's form, which all scenes of a process share.

They take seconds to derive, so they are kept on disk, by what they are derived from. A large one
is mapped and not read: memory then holds only the mipmaps and levels of detail that pictures use.

A compiled program knows an asset by its number, and may run at any time. So none is ever dropped.
"""

import hashlib
import threading
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import warp as wp

from libero_mjx._util.files import cache_dir, write_atomically

_FORMAT = 1  # raise it when the same sources give other words
_MOST_ASSETS = 2**20
_LEAST_MAPPED_BYTES = 4 << 20  # each map keeps a file open


class Assets:
    def __init__(self) -> None:
        self.words: list[np.ndarray] = []
        # The CPU's kernel reads this where it lies, so it cannot grow.
        self.addresses = np.zeros(_MOST_ASSETS, np.uint64)
        self._numbers: dict[str, int] = {}
        self._copies: dict[str, tuple[list[wp.array], wp.array]] = {}
        self._lock = threading.Lock()

    def add(self, derive: Callable[..., np.ndarray], *sources: np.ndarray) -> int:
        """The number of the asset `derive(*sources)`."""
        digest = hashlib.sha256(repr([(x.shape, x.dtype.str) for x in sources]).encode())
        for source in sources:
            digest.update(np.ascontiguousarray(source).data)
        name = f"{derive.__name__}-{digest.hexdigest()[:32]}"
        with self._lock:
            if name not in self._numbers:
                words = _cached(name, lambda: derive(*sources))
                self.addresses[len(self.words)] = words.ctypes.data
                self._numbers[name] = len(self.words)
                self.words.append(words)
            return self._numbers[name]

    def addresses_on(self, device: wp.Device) -> wp.array:
        """Of copies on that device, which are made when it first draws."""
        with self._lock:
            copies, addresses = self._copies.get(device.alias, ([], None))
            if addresses is None or len(copies) < len(self.words):
                copies += [wp.array(x, dtype=int, device=device) for x in self.words[len(copies) :]]
                addresses = wp.array([x.ptr for x in copies], dtype=wp.uint64, device=device)
                wp.synchronize_device(device)  # another stream may draw next, or be drawing still
                self._copies[device.alias] = copies, addresses
            return addresses


def _cached(name: str, derive: Callable[[], np.ndarray]) -> np.ndarray:
    file = cache_dir() / f"raster-{_FORMAT}" / name
    if not _is_whole(file):
        words = derive()
        try:
            write_atomically(file, words.tobytes() + _checksum(words.data))
        except OSError as error:
            warnings.warn(
                f"Cannot cache meshes and textures in {file.parent}: {error.strerror}. "
                "Choose another cache folder with LIBERO_MJX_CACHE.",
                stacklevel=1,
            )
            return words
    if file.stat().st_size < _LEAST_MAPPED_BYTES:
        return np.fromfile(file, np.int32)[:-1]
    return np.memmap(file, np.int32, "r")[:-1]


def _is_whole(file: Path) -> bool:
    """The kernel trusts the offsets in an asset, so a damaged one must not reach it."""
    content = memoryview(file.read_bytes() if file.is_file() else b"")
    return content[-4:] == _checksum(content[:-4])


def _checksum(content: memoryview) -> bytes:
    return zlib.crc32(content, _FORMAT).to_bytes(4)


ASSETS = Assets()
