"""The errors that bad input raises. The CLI prints them without a traceback."""

import contextlib
import difflib
import importlib
from collections.abc import Iterable, Iterator
from typing import Any

_USERS_NOTE = "This was raised in code that you gave to libero_mjx."


class LiberoError(Exception):
    """This is the base of every error that the package raises on purpose."""

    def __str__(self) -> str:
        # KeyError would print the message in quotes.
        return Exception.__str__(self)


class InvalidValueError(LiberoError, ValueError):
    """An argument or a file holds a value that cannot be used."""


class InvalidTypeError(LiberoError, TypeError):
    """An argument or a stored array has the wrong type."""


class UnknownNameError(LiberoError, KeyError, ValueError):
    """No task, suite, engine or other thing goes by that name."""


class OutOfRangeError(LiberoError, IndexError, KeyError, ValueError):
    """No start, task or task order has that number."""


class MissingFileError(LiberoError, FileNotFoundError):
    """A file that the caller named, or that a bundle needs, does not exist."""


class UnavailableError(LiberoError, RuntimeError):
    """Something that must come from outside, such as a download or a library, cannot be had."""


class BatchTooLargeError(LiberoError, MemoryError):
    """A batch needs more memory than the machine has."""


class BddlError(InvalidValueError):
    """A task file is wrong. The message starts with `file:line:column`."""


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Marks the errors inside, so that a command shows them with their traceback."""
    try:
        yield
    except Exception as error:
        if not is_from_users_code(error):
            error.add_note(_USERS_NOTE)
        raise


def is_from_users_code(error: BaseException) -> bool:
    return _USERS_NOTE in getattr(error, "__notes__", ())


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that gives the valid names nearest to `name`, or all of them if they are few."""
    by_folded = {candidate.casefold(): candidate for candidate in valid}
    folded = name.casefold()
    near = difflib.get_close_matches(folded, by_folded, n=3, cutoff=0.6)
    near = near or [candidate for candidate in by_folded if folded in candidate][:3]
    if not near and len(by_folded) <= 12:
        return f"Valid names: {', '.join(by_folded.values()) or 'none'}."
    near = near or difflib.get_close_matches(folded, by_folded, n=3, cutoff=0)
    return f"Did you mean {' or '.join(repr(by_folded[match]) for match in near)}?"


def unknown(kind: str, name: object, valid: Iterable[str]) -> UnknownNameError:
    return UnknownNameError(f"Unknown {kind} {name!r}. {suggest(str(name), valid)}")


def require_extra(module: str, extra: str) -> Any:
    """Imports a library that only one of this package's extras installs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UnavailableError(
            f"This needs {error.name}. Install the extra `{extra}`: in a clone of libero_mjx, "
            f'pip install ".[{extra}]"'
        ) from None


def whole_number(name: str, value: Any, least: int = 1, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        limit = "up" if most == 2**31 - 1 else f"to {most}"
        raise InvalidValueError(
            f"{name} must be a whole number from {least} {limit}, not {value!r}."
        )
    return int(value)
