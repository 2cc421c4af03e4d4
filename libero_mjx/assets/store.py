"""Finds upstream's files on this machine, and downloads the rest."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from libero_mjx._util.files import cache_dir, write_atomically
from libero_mjx.assets.checkouts import FORKS, users_copy
from libero_mjx.assets.manifest import Entry, entries
from libero_mjx.assets.user_folder import named_folders
from libero_mjx.errors import UnavailableError


def fetch(paths: Iterable[str], into: Path | None = None) -> list[Path]:
    """A local file with the right hash for each manifest path.

    With `into`, every file ends up in that folder, which `LIBERO_MJX_DATA` can then name.
    """
    wanted = [entries()[path] for path in paths]
    cache = cache_dir() / "files"
    target = into or cache
    found = _find_all(wanted, [target, *named_folders(), cache])
    if into is not None:
        for entry, path in found.items():
            if path is not None and path != into / entry.path:
                found[entry] = save(into, entry.path, entry.as_released(path.read_bytes()))
    if missing := [entry for entry, path in found.items() if path is None]:
        # Imported late: the HTTP libraries would double the time that listing tasks takes.
        from libero_mjx.assets.download import download

        for entry, content in download(missing):
            save(target, entry.path, entry.as_released(content))
    return [found[entry] or target / entry.path for entry in wanted]


def find(path: str) -> Path | None:
    """Without downloading it."""
    entry = entries()[path]
    return _find_all([entry], [cache_dir() / "files", *named_folders()])[entry]


def _find_all(wanted: list[Entry], folders: list[Path]) -> dict[Entry, Path | None]:
    found = {entry: _find(entry, folders) for entry in wanted}
    if of_forks := [entry for entry, path in found.items() if entry.makers and path is None]:
        copies = [base for own in map(users_copy, FORKS) if own for base in own.bases]
        found |= {entry: _find(entry, copies) for entry in of_forks}
    return found


def _find(entry: Entry, folders: list[Path]) -> Path | None:
    # Our own layout, a checkout or site-packages, the assets wheel, or the package's folder.
    places = [entry.path, entry.repository_path, entry.wheel_member, entry.inside_package]
    if entry.makers:  # or the folder that it lies in there
        places.append(entry.inside_package.partition("/")[2])
    for path in (folder / place for folder in folders for place in places):
        with contextlib.suppress(OSError):  # missing, or another user's
            has_size = path.stat().st_size == entry.size or entry.holds_states
            if has_size and entry.matches(path.read_bytes()):
                return path
    return None


def save(folder: Path, path: str, content: bytes) -> Path:
    try:
        write_atomically(folder / path, content)
    except OSError as error:
        raise UnavailableError(
            f"Cannot write to {folder}: {error.strerror}. Free some space there, or choose another "
            "cache folder with LIBERO_MJX_CACHE."
        ) from error
    return folder / path
