"""Lists the public names, parameters and flags of the `libero_mjx` that is imported.

`python tests/surface.py > tests/data/stored/surface-N.json` records those of a release.
"""

import argparse
import dataclasses
import importlib
import inspect
import json
from unittest import mock

import libero_mjx
from libero_mjx import cli

MODULES = ("", ".training", ".baselines", ".adapters.gym", ".adapters.lerobot", ".adapters.brax")


def public_objects(modules=MODULES):
    for name in modules:
        module = importlib.import_module(f"libero_mjx{name}")
        for member in module.__all__:
            if not inspect.ismodule(value := getattr(module, member)):
                yield f"{module.__name__}.{member}", value


def methods_of(kind):
    for name, member in inspect.getmembers(kind):
        function = getattr(member, "fget", getattr(member, "func", member))
        is_ours = str(getattr(function, "__module__", "")).startswith("libero_mjx")
        if (
            not name.startswith("_")
            and is_ours
            and callable(function)
            and inspect.isroutine(function)
        ):
            yield name, function


def parameters_of(function):
    """By name: its position if it can be given by one, and whether it must be given."""
    found = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        is_positional = parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        is_required = parameter.default is parameter.empty and "VAR" not in parameter.kind.name
        name = "**" if parameter.kind == parameter.VAR_KEYWORD else parameter.name
        found[name] = [position if is_positional else None, is_required]
    return found


def names(modules=MODULES):
    found = {}
    for path, value in public_objects(modules):
        found[path] = parameters_of(value) if inspect.isfunction(value) else {}
        if inspect.isclass(value):
            found |= {f"{path}.{name}": parameters_of(f) for name, f in methods_of(value)}
            fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
            listed = [field.name for field in fields] or getattr(value, "_fields", ())
            found |= {f"{path}.{name}": {} for name in listed if not name.startswith("_")}
            if not issubclass(value, Exception | int):
                found[f"{path}()"] = parameters_of(value)
    return found


def flags():
    """For each command's flag or positional argument: its choices, and whether it is required."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.return_value.run.return_value = 0
        cli.main([])
    commands = parse.call_args.args[0]._subparsers._group_actions[0].choices
    return {
        f"{command} {spelling}": [sorted(action.choices or ()), action.required]
        for command, parser in commands.items()
        for action in parser._actions
        for spelling in action.option_strings or [action.dest]
    }


def keywords():
    """Those that `evaluate` and `make` take through `**`."""
    options = importlib.import_module("libero_mjx.evaluation.options").Options
    engine = importlib.import_module("libero_mjx.physics.settings").EngineSettings
    return {kind.__name__: [f.name for f in dataclasses.fields(kind)] for kind in (options, engine)}


if __name__ == "__main__":
    surface = {"version": libero_mjx.__version__, "names": names(), "flags": flags()}
    print(json.dumps(surface | {"keywords": keywords()}, separators=(",", ":")))
