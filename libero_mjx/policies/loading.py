"""Finds the policy that a name such as `package.module:function` stands for."""

import importlib
import operator
import runpy
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from libero_mjx.errors import (
    InvalidTypeError,
    InvalidValueError,
    MissingFileError,
    unknown,
    users_code,
)
from libero_mjx.policies.groot import Gr00tPolicy
from libero_mjx.policies.host import CallablePolicy, HostPolicy, Observations
from libero_mjx.policies.openpi import OpenPiPolicy
from libero_mjx.policies.other_python import OtherPythonPolicy
from libero_mjx.policies.policy import Policy

EXPERT = "expert"
SERVED = {"openpi": OpenPiPolicy, "groot": Gr00tPolicy}


AnyPolicy = Policy | HostPolicy | Callable[[Observations], object] | str


def load_policy(
    policy: AnyPolicy, python: str | Path | None = None
) -> tuple[str, Policy | HostPolicy | None, bytes | None]:
    """Its name, itself, and the text of the file that was named. The expert is None."""
    if python is not None:
        return _in_other_python(policy, python)
    if not isinstance(policy, str):
        return *_named(policy, None), None
    if policy == EXPERT:
        return EXPERT, None, None
    if policy in SERVED:
        return policy, SERVED[policy](), None
    if Path(policy).is_dir():
        raise InvalidValueError(
            f"{policy} is a folder. Name the policy as file.py:name, and give a folder of its "
            "parameters as the checkpoint."
        )
    if ":" not in policy:
        raise unknown("policy", policy, [EXPERT, *SERVED, "module:function", "file.py:function"])
    source, _, attribute = policy.rpartition(":")
    module = _module(source)
    try:
        found = operator.attrgetter(attribute)(module)
    except AttributeError:
        public = [name for name in vars(module) if not name.startswith("_")]
        raise unknown(f"name in {source}", attribute, public) from None
    file = Path(getattr(module, "__file__", None) or "")
    text = file.read_bytes() if file.is_file() else None
    return *_named(found, f"{Path(source).name}:{attribute}"), text


def _in_other_python(policy: AnyPolicy, python: str | Path) -> tuple[str, HostPolicy, bytes | None]:
    if not (isinstance(policy, str) and ":" in policy):
        raise InvalidValueError("With policy_python, the policy is file.py:name or module:name.")
    source, _, attribute = policy.rpartition(":")
    name, text = f"{Path(source).name}:{attribute}", None
    if source.endswith(".py"):
        source, text = str(path := _file(source)), path.read_bytes()
    return name, OtherPythonPolicy(python, source, attribute, name), text


def _file(source: str) -> Path:
    if not (path := Path(source).expanduser().resolve()).is_file():
        raise MissingFileError(f"There is no file {source}.")
    return path


def _named(policy: Any, name: str | None) -> tuple[str, Policy | HostPolicy]:
    if isinstance(policy, HostPolicy):
        return policy.name, policy
    function = policy.act if isinstance(policy, Policy) else policy
    if not callable(function):
        raise InvalidTypeError(
            f"A policy is a libero_mjx.Policy or a function, not {type(policy).__name__}."
        )
    name = name or getattr(function, "__qualname__", type(function).__qualname__)
    if isinstance(policy, Policy):
        return policy.name or name, policy
    return name, CallablePolicy(policy, name)


def _module(source: str) -> object:
    if source.endswith(".py"):
        path = _file(source)
        # As when it is run, its folder is searched for what it imports.
        sys.path.append(str(path.parent))
        # It stays out of `sys.modules`, so Ray's workers get its code and not a name to import.
        with users_code():
            names = runpy.run_path(str(path), run_name=f"libero_mjx_policy_{path.stem}")
        return types.SimpleNamespace(**names)
    sys.path.append(str(Path.cwd()))
    if not all(source.split(".")):
        raise InvalidValueError(f"{source!r} is neither a module's name nor a file.py.")
    try:
        with users_code():
            return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise  # the module exists, and one of its own imports failed
        raise InvalidValueError(f"Cannot import {source!r} from here: {error}.") from None
