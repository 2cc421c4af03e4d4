"""Messages over a pipe, between Pythons that may have different versions of NumPy."""

from __future__ import annotations

import builtins
import os
import pickle
import sys
from typing import IO, Any

import numpy as np

# The client and the simulator must have the same one.
VERSION = 1


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy 2 pickles its arrays under names that NumPy 1 lacks."""
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        if isinstance(value, np.generic):
            return type(plain := value.item()), (plain,)
        return NotImplemented


def send(pipe: IO[bytes], message: object) -> None:
    _Pickler(pipe, protocol=4).dump(message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    """Raises EOFError if the other side has gone."""
    try:
        return pickle.load(pipe)
    except pickle.UnpicklingError as error:
        raise EOFError(str(error)) from None


def take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """For a child's messages. From now on, whatever it prints goes to standard error."""
    sys.stdout.flush()
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes


def builtin_bases(kind: type) -> list[type]:
    """The most specific classes above an error or a warning that every Python has."""
    bases = [base for base in kind.__mro__ if base.__module__ == builtins.__name__]
    return [x for x in bases if not any(issubclass(y, x) for y in bases if y is not x)]
