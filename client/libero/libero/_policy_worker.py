"""Runs a policy for `libero-mjx eval --policy-python`. It is a script, and needs only NumPy."""

from __future__ import annotations

import contextlib
import importlib
import operator
import runpy
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np


def find(source: str, attribute: str) -> Any:
    """As when a script is run, its folder is searched for what it imports."""
    is_file = source.endswith(".py")
    sys.path.insert(0, str(Path(source).parent if is_file else Path.cwd()))
    if is_file:
        module: Any = types.SimpleNamespace(**runpy.run_path(source, run_name="libero_mjx_policy"))
    else:
        module = importlib.import_module(source)
    return operator.attrgetter(attribute)(module)


def as_array(result: Any) -> Any:
    """What is no array of numbers is left for the evaluation to describe."""
    if hasattr(result, "detach"):  # a PyTorch tensor
        result = result.detach().float().cpu()
    try:
        return np.asarray(result, np.float32)
    except (TypeError, ValueError):
        return repr(result)


def main() -> None:
    wire = importlib.import_module("_wire")
    # This folder has packages such as `utils`, which would hide the policy's own.
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    requests, replies = wire.take_standard_streams()
    policy = find(*sys.argv[1:])
    del sys.argv[1:]
    while True:
        try:
            observations = wire.receive(requests)
        except EOFError:
            return
        actions = as_array(policy(observations))
        with contextlib.suppress(BrokenPipeError):
            wire.send(replies, actions)


if __name__ == "__main__":
    main()
