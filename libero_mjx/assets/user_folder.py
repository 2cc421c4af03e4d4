"""Finds files in a user's copy of BOSS, LIBERO-PRO or LIBERO-Plus."""

import os
from pathlib import Path, PurePosixPath

from libero_mjx.errors import InvalidValueError, MissingFileError


class UserFolder:
    """The root of a checkout, or the folder in it that holds `bddl_files`."""

    def __init__(self, path: str | Path, holding: tuple[str, ...] = ("bddl_files",)) -> None:
        """It must hold something that matches one of the patterns in `holding`."""
        root = Path(path).expanduser().absolute()
        self.bases = [root, root / "libero", root / "libero" / "libero"]
        if not any(any(base.glob(pattern)) for base in self.bases for pattern in holding):
            raise MissingFileError(
                f"There is no folder {holding[0]} in {root} or its libero/libero."
            )

    def find(self, kind: str, name: str) -> Path | None:
        """`name` comes from a manifest, so it may not lead out of the folder."""
        require_inside(kind, name)
        paths = (base / kind / name for base in self.bases)
        return next((path for path in paths if path.is_file()), None)

    def folder(self, name: str) -> Path | None:
        return next((base / name for base in self.bases if (base / name).is_dir()), None)

    def require(self, kind: str, name: str) -> Path:
        if path := self.find(kind, name):
            return path
        raise MissingFileError(f"The folder has no {kind}/{name}.")


def named_folders() -> list[Path]:
    named = os.environ.get("LIBERO_MJX_DATA", "").split(os.pathsep)
    return [Path(folder).expanduser() for folder in named if folder]


def require_inside(kind: str, name: str) -> None:
    if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts or "\\" in name:
        raise InvalidValueError(f"{name!r} must be a path inside {kind}, without '..'.")
