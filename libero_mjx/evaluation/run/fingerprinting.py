"""Reads a policy's code, and the values that it is bound to or refers to, without running it."""

import argparse
import collections
import contextlib
import dataclasses
import dis
import enum
import functools
import hashlib
import inspect
import os
import sys
import sysconfig
import types
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path, PurePath
from typing import Any

import jax
import numpy as np

from libero_mjx.evaluation.results.fingerprint import Fingerprint
from libero_mjx.training.checkpoints import plain_array

_PLAIN = (
    types.NoneType, types.EllipsisType, bool, int, float, complex, str, bytes, range, slice,
    enum.Enum, PurePath, np.generic, np.dtype,
)  # fmt: skip
_RECORDS = (types.SimpleNamespace, argparse.Namespace)
_CALLED_UNNAMED = ("__call__", "__getattr__", "__getitem__")
_IN_BULK = {"vars", "asdict", "astuple"}
_MOST_KEYS = 32  # a larger mapping is one part
_MOST_DEPTH = 50
_LIBRARIES = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2])


def fingerprint_of(roots: Mapping[str, Any]) -> Fingerprint:
    """Installed libraries count by name only, and an attribute counts if some code names it."""
    names: set[str] = set()
    while True:  # code that is found late can name an attribute that was passed over
        count, reader = len(names), _Reader(names)
        leaves = [leaf for path, root in roots.items() for leaf in reader.root(path, root)]
        if len(names) == count:
            break

    def digests(leaves: Iterable[tuple[str, Any]]) -> dict[str, str]:
        hashes: dict[str, Any] = collections.defaultdict(hashlib.sha256)
        for path, leaf in leaves:
            try:
                hashes[path].update(_content(leaf) + b"\0")
            except Exception:  # an array without values, such as a tracer or a donated one
                reader.unread.append(path)
        return {path: hashed.hexdigest()[:16] for path, hashed in hashes.items()}

    return Fingerprint(digests(leaves), digests(reader.unused)).without(reader.unread)


Leaves = Iterator[tuple[str, Any]]


class _Reader:
    def __init__(self, names: set[str]) -> None:
        self._names = names
        # Where each object was first met. It holds the object, so that no id is used again.
        self._seen: dict[int, tuple[str, Any]] = {}
        self._met_at: collections.Counter[str] = collections.Counter()
        self._depth = self._containers = 0
        self.unread: list[str] = []
        self.unused: list[tuple[str, Any]] = []

    def root(self, path: str, value: Any) -> Leaves:
        """The policy itself is read even if a library defines it."""
        if isinstance(value, types.MethodType):
            yield from self.root(path, value.__self__)
            yield from self.root(path, value.__func__)
        elif isinstance(value, functools.partial):
            yield from self.root(path, value.func)
            yield from self._arguments(path, value)
        elif (wrapped := _wrapped(value)) is not None:
            yield from self.root(path, wrapped)
            yield from self._value(path, value)
        elif isinstance(value, types.FunctionType):
            yield from self._guarded(path, self._function(path, value, with_code=True))
        elif isinstance(value, type) or not hasattr(value, "__dict__"):
            yield from self._value(path, value)
        else:
            yield from self._guarded(path, self._attributes(path, value))

    def _value(self, path: str, value: Any) -> Leaves:
        if isinstance(value, _PLAIN) or _is_array(value):
            yield path, value
        elif self._depth == _MOST_DEPTH or value is os.environ:
            self.unread.append(path)
        elif id(value) in self._seen:
            yield path, self._seen[id(value)][0]
        else:
            self._note(path, value)
            yield from self._guarded(path, self._composite(path, value))
            if isinstance(value, tuple | frozenset):  # Python may or may not share equal ones
                del self._seen[id(value)]

    def _note(self, path: str, value: Any) -> None:
        self._met_at[path] += 1
        self._seen.setdefault(id(value), (f"object {self._met_at[path]} of {path}", value))

    def _guarded(self, path: str, leaves: Leaves) -> list[tuple[str, Any]]:
        depth, containers = self._depth, self._containers
        self._depth += 1
        try:
            return list(leaves)
        except Exception:  # looking at a user's object can raise anything
            self.unread.append(path)
            return []
        finally:
            self._depth, self._containers = depth, containers

    def _composite(self, path: str, value: Any) -> Leaves:
        if isinstance(value, Collection) and _is_users(type(value).__module__):
            yield from self._class(path, type(value))
        if isinstance(value, Mapping):
            is_small = len(value) <= _MOST_KEYS and all(isinstance(key, str) for key in value)
            if is_small and not self._containers:
                yield from self._fields(path, value)
            else:
                yield from self._items(path, [part for item in value.items() for part in item])
        elif isinstance(value, list | tuple | collections.deque):
            yield from self._items(path, list(value))
        elif isinstance(value, set | frozenset):
            yield from self._items(path, sorted(value, key=repr))
        elif isinstance(value, functools.partial):
            yield from self._value(path, value.func)
            yield from self._arguments(path, value)
        elif isinstance(value, types.MethodType | staticmethod | classmethod):
            yield from self._value(path, value.__func__)
            if isinstance(value, types.MethodType):
                yield from self._value(path, value.__self__)
        elif isinstance(value, property | functools.cached_property):
            yield from self._value(path, value.fget if isinstance(value, property) else value.func)
        elif isinstance(value, types.FunctionType):
            yield from self._function(path, value, not _is_installed(value.__code__.co_filename))
        elif isinstance(value, types.ModuleType):
            yield path, value.__name__
            if _is_users(value.__name__):
                yield from self._fields(path, self._named(vars(value)))
            else:
                self._learn_names(self._named(vars(value)).values())
        elif isinstance(value, type):
            yield path, value.__qualname__
            if _is_users(value.__module__):
                yield from self._class(path, value)
        else:
            yield from self._instance(path, value)

    def _instance(self, path: str, value: Any) -> Leaves:
        kind = type(value)
        if (wrapped := _wrapped(value)) is not None:
            yield from self._value(path, wrapped)
        elif isinstance(value, types.BuiltinFunctionType | np.ufunc):
            yield path, value.__name__
            yield from self._value(path, getattr(value, "__self__", None))
        elif (
            _is_users(kind.__module__)
            or _has_weights(value)
            or dataclasses.is_dataclass(value)
            or isinstance(value, _RECORDS)
        ):
            yield from self._attributes(path, value)
        else:
            yield path, kind.__qualname__
            self.unread.append(path)

    def _attributes(self, path: str, value: Any) -> Leaves:
        self._note(path, value)
        yield path, type(value).__qualname__
        yield from self._class(path, type(value))
        slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
        own = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
        if _has_weights(value):  # its layers are not among its attributes
            weights = value.state_dict() if _is_torch(value) else jax.tree.leaves(value)
            yield from self._fields(path, {"weights": [weights]})
        is_library = not _is_users(type(value).__module__)
        is_record = dataclasses.is_dataclass(value) or isinstance(value, _RECORDS)
        if (is_library and dataclasses.is_dataclass(value)) or (
            is_record and self._names & _IN_BULK
        ):
            self._names.update(own)
        yield from self._fields(path, self._named(own))
        for name in sorted(own.keys() - self._names):
            if isinstance(own[name], _PLAIN) or _is_array(own[name]):
                self.unused.append((path if self._containers else f"{path}.{name}", own[name]))

    def _class(self, path: str, kind: type) -> Leaves:
        """A library may call any method of a user's class, as `forward`. Its own are not read."""
        for base in kind.__mro__:
            if _is_users(base.__module__):
                members = {
                    name: member
                    for name, member in vars(base).items()
                    if name in _CALLED_UNNAMED
                    or (not name.startswith("__") and isinstance(member, types.FunctionType))
                }
                yield from self._fields(path, members | self._named(vars(base)))
            else:
                self._learn_names([vars(base).get("__call__"), *self._named(vars(base)).values()])

    def _learn_names(self, members: Iterable[Any]) -> None:
        """Of the attributes that these functions may read."""
        for member in members:
            function = inspect.unwrap(member) if isinstance(member, types.FunctionType) else None
            if isinstance(function, types.FunctionType):
                for code in _with_inner(function.__code__):
                    self._names.update(code.co_names)

    def _function(self, path: str, function: types.FunctionType, with_code: bool) -> Leaves:
        code, bound = function.__code__, {}
        self._note(path, function)
        if with_code:
            codes = list(_with_inner(code))
            names = {name for inner in codes for name in inner.co_names}
            texts = {c for inner in codes for c in inner.co_consts if isinstance(c, str)}
            self._names.update(names, texts)  # a text can be for `getattr`
            self.unread += [f"the module {name}" for name in _late_imports(codes)]
            for inner in codes:
                yield path, inner.co_code
                constants = [c for c in inner.co_consts if not isinstance(c, types.CodeType)]
                yield from self._items(path, [*inner.co_names, *constants])
            bound = {
                name: function.__globals__[name] for name in names & function.__globals__.keys()
            }
        else:
            yield path, function.__qualname__
            self._learn_names([function])
        if (wrapped := _wrapped(function)) is not None:
            yield from self._value(path, wrapped)
        arguments = code.co_varnames[: code.co_argcount]
        bound |= dict(zip(reversed(arguments), reversed(function.__defaults__ or ()), strict=False))
        bound |= function.__kwdefaults__ or {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not yet assigned
                bound[name] = cell.cell_contents
        yield from self._fields(path, bound | self._named(vars(function)))

    def _arguments(self, path: str, partial: functools.partial) -> Leaves:
        positional = {f"argument {index}": value for index, value in enumerate(partial.args)}
        return self._fields(path, positional | partial.keywords)

    def _named(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in attributes.items()
            if name in self._names
            and not name.startswith("__")
            and not isinstance(value, types.MemberDescriptorType)
        }

    def _fields(self, path: str, fields: Mapping[str, Any]) -> Leaves:
        for name in sorted(fields):
            yield from self._value(path if self._containers else f"{path}.{name}", fields[name])

    def _items(self, path: str, items: list[Any]) -> Leaves:
        """All as one part, since a list can grow without end."""
        self._containers += 1
        yield path, len(items)
        for item in items:
            yield from self._value(path, item)
        self._containers -= 1


def _wrapped(value: Any) -> Any:
    """The function inside a decorator, such as `jax.jit`."""
    return getattr(value, "__dict__", {}).get("__wrapped__")


def _late_imports(codes: list[types.CodeType]) -> Iterator[str]:
    """The user's modules that are imported inside a function. Reading them would run them."""
    for code in codes:
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                package = instruction.argval.partition(".")[0]
                spec = find_spec(package) if package else None
                if spec is None or (
                    spec.origin != "built-in" and not _is_installed(str(spec.origin))
                ):
                    yield instruction.argval or "."


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner(constant)


@functools.cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    is_packaged = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return (
        is_packaged
        or file.startswith(("<frozen", "frozen"))
        or any(map(path.is_relative_to, _LIBRARIES))
    )


def _is_users(module: str) -> bool:
    """A policy's file is not among the imported modules."""
    if module == "__main__" or module not in sys.modules:
        return True
    file = getattr(sys.modules[module], "__file__", None)
    return bool(file) and not _is_installed(str(file))


def _is_torch(value: Any) -> bool:
    return any(kind.__module__.startswith("torch") for kind in type(value).__mro__)


def _is_array(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype != object
    return isinstance(value, jax.Array) or (_is_torch(value) and hasattr(type(value), "detach"))


def _has_weights(value: Any) -> bool:
    """It is a PyTorch module, or a pytree as those of Flax NNX and Equinox."""
    if _is_torch(value):
        return hasattr(type(value), "state_dict")
    return not jax.tree_util.all_leaves([value])


def _content(leaf: Any) -> bytes:
    if not _is_array(leaf):
        return repr(leaf).encode(errors="replace")
    if _is_torch(leaf):  # NumPy lacks some of its types
        leaf = leaf.detach().cpu().float() if leaf.is_floating_point() else leaf.cpu()
    array = plain_array(leaf)
    return f"{array.dtype}{array.shape}".encode() + hashlib.sha256(array.tobytes()).digest()
