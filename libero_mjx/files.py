"""Where the package keeps its files, and how it writes them."""

import os
import uuid
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent


def shipped(folder: str) -> Path:
    """A data folder: inside the package in a wheel, beside it in a checkout."""
    return _PACKAGE / folder if (_PACKAGE / folder).is_dir() else _PACKAGE.parent / folder


def cache_dir() -> Path:
    named = os.environ.get("LIBERO_MJX_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("libero_mjx")


def write_atomically(path: Path, content: bytes) -> None:
    """Other processes see the whole file or none of it, even if this one is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
