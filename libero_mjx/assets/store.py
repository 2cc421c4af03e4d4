"""Finds upstream's files on this machine, and downloads the rest."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from libero_mjx._util.files import cache_dir, write_atomically
from libero_mjx.assets.manifest import Entry, entries
from libero_mjx.errors import UnavailableError


def fetch(paths: Iterable[str], into: Path | None = None) -> list[Path]:
    """A local file with the right hash for each manifest path.

    With `into`, every file ends up in that folder, which `LIBERO_MJX_DATA` can then name.
    """
    wanted = [entries()[path] for path in paths]
    cache = cache_dir() / "files"
    target = into or cache
    found = {entry: _find(entry, [target, *_named_folders(), cache]) for entry in wanted}
    if into is not None:
        for entry, path in found.items():
            if path is not None and path != into / entry.path:
                found[entry] = _save(entry, path.read_bytes(), into)
    if missing := [entry for entry, path in found.items() if path is None]:
        # Imported late: the HTTP libraries would double the time that listing tasks takes.
        from libero_mjx.assets.download import download

        for entry, content in download(missing):
            _save(entry, content, target)
    return [found[entry] or target / entry.path for entry in wanted]


def _named_folders() -> list[Path]:
    named = os.environ.get("LIBERO_MJX_DATA", "").split(os.pathsep)
    return [Path(folder).expanduser() for folder in named if folder]


def _find(entry: Entry, folders: list[Path]) -> Path | None:
    inside_package = entry.path.partition("/")[2]
    for folder in folders:
        # Our own layout, a checkout or site-packages, the assets wheel, or the package's folder.
        for relative in (entry.path, entry.repository_path, entry.wheel_member, inside_package):
            with contextlib.suppress(OSError):  # missing, or another user's
                path = folder / relative
                if path.stat().st_size == entry.size and entry.matches(path.read_bytes()):
                    return path
    return None


def _save(entry: Entry, content: bytes, folder: Path) -> Path:
    try:
        write_atomically(folder / entry.path, content)
    except OSError as error:
        raise UnavailableError(
            f"Cannot write to {folder}: {error.strerror}. Free some space there, or choose another "
            "cache folder with LIBERO_MJX_CACHE."
        ) from error
    return folder / entry.path
