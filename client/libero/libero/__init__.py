"""Upstream's `libero.libero`, on the simulator of libero_mjx. It needs only NumPy."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from libero.libero._errors import UncoveredModules, not_covered, uncovered_names
from libero.libero._host import backend
from libero.libero._script import CHECKOUTS_VARIABLE, OWN_ROOT

__getattr__ = uncovered_names(__name__)
sys.meta_path.insert(0, UncoveredModules())

libero_config_path = str(Path(os.environ.get("LIBERO_CONFIG_PATH", "~/.libero")).expanduser())
config_file = str(Path(libero_config_path, "config.yaml"))


def get_libero_path(query_key: str) -> str:
    """A folder laid out as upstream's. It needs no configuration file."""
    if query_key == "assets":
        raise not_covered("get_libero_path('assets')")
    return backend().get_libero_path(query_key)


def set_libero_default_path(custom_location: str | os.PathLike[str] = OWN_ROOT) -> None:
    """For this process and its children: the user's `config.yaml` is left alone."""
    if (root := Path(custom_location).expanduser().resolve()) == OWN_ROOT:
        os.environ.pop(CHECKOUTS_VARIABLE, None)
    else:
        os.environ[CHECKOUTS_VARIABLE] = str(root)
