"""Where the package keeps its files, and how it reads and writes them."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import filelock
import msgspec
import platformdirs

from libero_mjx.errors import InvalidValueError, MissingFileError, UnavailableError

_Schema = TypeVar("_Schema")
MAX_JSON_BYTES = 256 << 20
_PACKAGE = Path(__file__).parents[1]


def shipped(folder: str) -> Path:
    """A data folder: inside the package in a wheel, beside it in a checkout."""
    return _PACKAGE / folder if (_PACKAGE / folder).is_dir() else _PACKAGE.parent / folder


def cache_dir() -> Path:
    named = os.environ.get("LIBERO_MJX_CACHE")
    return Path(named).expanduser() if named else platformdirs.user_cache_path("libero_mjx")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Puts `path` into the errors inside. That of a full disk would name no file."""
    try:
        yield
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error)
        raise OSError(error.errno, f"Cannot write ({reason})", str(path)) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write to. Other processes see the whole file or none, even after a kill."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Gives a folder to fill, which becomes `path` only if the block ends without an error."""
    refuse_existing(path)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    with writing(path):
        partial.mkdir(parents=True)
    try:
        yield partial
        with writing(path):
            partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder, and holds it for this process."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UnavailableError(f"Another process is writing to {folder}.") from None
    try:
        yield
    finally:
        lock.release()


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise InvalidValueError(f"{path} already exists.")


def check_destination(what: str, path: Path, *suffixes: str) -> None:
    """Before minutes of work, and not after."""
    if path.suffix.lower() not in suffixes or not path.parent.is_dir():
        raise InvalidValueError(
            f"{what} must be a file {' or '.join(suffixes)} in a folder that exists, not {path}."
        )


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: Any, indent: int | None = None) -> None:
    write_atomically(path, json.dumps(content, indent=indent, allow_nan=False).encode() + b"\n")


def read_json(path: Path, max_bytes: int = MAX_JSON_BYTES) -> dict[str, Any]:
    if not path.is_file():
        raise MissingFileError(f"There is no file {path}.")
    if path.stat().st_size > max_bytes:
        raise InvalidValueError(f"{path} is larger than the limit of {max_bytes >> 20} MB.")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InvalidValueError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise InvalidValueError(f"{path} must hold a JSON object.")
    return content


def read_versioned_json(path: Path, known_version: int) -> dict[str, Any]:
    content = read_json(path)
    if (version := content.get("format_version", 1)) != known_version:
        raise InvalidValueError(
            f"{path}: 'format_version' is {version!r}, and this release reads {known_version}."
        )
    return content


def validated(content: object, schema: type[_Schema], complaint: str) -> _Schema:
    """Builds `schema` from JSON's values. An error is `complaint` and the key that is wrong."""
    try:
        return msgspec.convert(content, schema, str_keys=True)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InvalidValueError(f"{complaint}: {error}.") from None
