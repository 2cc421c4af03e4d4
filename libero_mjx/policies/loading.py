"""Finds the policy that a name such as `package.module:function` stands for."""

import importlib
import importlib.util
import operator
import sys
from pathlib import Path
from typing import Any

from libero_mjx.errors import InvalidTypeError, InvalidValueError, MissingFileError, unknown
from libero_mjx.policies.groot import Gr00tPolicy
from libero_mjx.policies.host import CallablePolicy, HostPolicy
from libero_mjx.policies.openpi import OpenPiPolicy
from libero_mjx.policies.policy import Policy

EXPERT = "expert"
SERVED = {"openpi": OpenPiPolicy, "groot": Gr00tPolicy}


def load_policy(policy: Any) -> tuple[str, Policy | HostPolicy | None]:
    """The policy's name, and the policy. The expert is None, since it is made for a suite."""
    if not isinstance(policy, str):
        return _named(policy, None)
    if policy == EXPERT:
        return EXPERT, None
    if policy in SERVED:
        return policy, SERVED[policy]()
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
    return _named(found, f"{Path(source).name}:{attribute}")


def _named(policy: Any, name: str | None) -> tuple[str, Policy | HostPolicy]:
    if isinstance(policy, HostPolicy):
        return policy.name, policy
    function = policy.act if isinstance(policy, Policy) else policy
    if not callable(function):
        raise InvalidTypeError(
            f"A policy is a libero_mjx.Policy or a function of a batch, not {type(policy).__name__}."
        )
    name = name or getattr(function, "__qualname__", type(function).__qualname__)
    if isinstance(policy, Policy):
        return policy.name or name, policy
    return name, CallablePolicy(policy, name)


def _module(source: str) -> Any:
    if source.endswith(".py"):
        path = Path(source).expanduser().resolve()
        if not path.is_file():
            raise MissingFileError(f"There is no file {source}.")
        # As when it is run, its folder is searched for what it imports.
        sys.path.append(str(path.parent))
        spec = importlib.util.spec_from_file_location(f"libero_mjx_policy_{path.stem}", path)
        assert spec and spec.loader
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(source)
    except (ModuleNotFoundError, ValueError, TypeError) as error:
        if source and not source.startswith((".", getattr(error, "name", None) or ".")):
            raise  # the module exists, and its own code failed
        raise InvalidValueError(f"Cannot import {source!r} from here: {error}.") from None
