"""A program written against a release keeps working. Each release's surface is a stored file."""

import inspect
import json
import re
import typing
from importlib.util import find_spec

import pytest
import surface
from helpers import DATA

MODULES = [name for name in surface.MODULES if "brax" not in name or find_spec("brax")]
RELEASES = sorted((DATA / "stored").glob("surface-*.json"))
# Our functions make these, so their constructors are private.
MADE_BY_US = re.compile(r"\.(Env|Suite|State|TaskSpec|Results|TrainingResults|Event)\(\)")


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def breaks(old, new):
    """Calls that the old parameters accept, and the new ones do not."""
    for name, (position, is_required) in old.items():
        if name not in new:
            yield f"{name} is gone"
        elif position not in (None, new[name][0]):
            yield f"{name} has moved"
        elif new[name][1] and not is_required:
            yield f"{name} has lost its default"
    yield from (f"{name} is new and required" for name in new.keys() - old if new[name][1])


def test_names_and_parameters_stay(released):
    now, problems = surface.names(MODULES), []
    for name, parameters in released["names"].items():
        if "brax" in name and ".adapters.brax" not in MODULES:
            continue
        if not MADE_BY_US.search(name):
            found = breaks(parameters, now[name]) if name in now else ["it is gone"]
            problems += [f"{name}: {problem}" for problem in found]
    assert not problems


def test_flags_and_their_choices_stay(released):
    now = surface.flags()
    for flag, (choices, _) in released["flags"].items():
        assert flag in now
        assert not now[flag][0] or (choices and set(choices) <= set(now[flag][0])), flag
    required = [{flag for flag, x in flags.items() if x[1]} for flags in (now, released["flags"])]
    commands = {flag.split()[0] for flag in released["flags"]}
    assert {flag for flag in required[0] if flag.split()[0] in commands} <= required[1]


def test_keywords_stay(released):
    now = surface.keywords()
    assert all(set(names) <= set(now[kind]) for kind, names in released["keywords"].items())


def test_each_kind_of_break_is_seen():
    old = {"a": [0, True], "b": [1, False], "c": [None, False]}
    new = {"b": [0, False], "c": [1, True], "d": [None, True], "e": [None, False]}
    expected = ["a is gone", "b has moved", "c has lost its default", "d is new and required"]
    assert list(breaks(old, new)) == expected


def public_functions():
    for path, value in surface.public_objects(MODULES):
        if inspect.isfunction(value):
            yield path, value
        elif inspect.isclass(value):
            yield from ((f"{path}.{name}", f) for name, f in surface.methods_of(value))


def test_each_public_function_and_class_has_a_docstring():
    everything = [*surface.public_objects(MODULES), *public_functions()]
    summaries = {path: (inspect.getdoc(value) or "").split("\n")[0] for path, value in everything}
    assert not [path for path, line in summaries.items() if not re.fullmatch(r"[A-Z`].*\.", line)]


def test_our_types_in_public_signatures_are_exported():
    def classes_in(annotation):
        parts = annotation if isinstance(annotation, list) else typing.get_args(annotation)
        return {annotation} if inspect.isclass(annotation) else set().union(*map(classes_in, parts))

    exported = [value for _, value in surface.public_objects(MODULES)]
    hidden = {
        f"{kind.__name__} in {path}"
        for path, function in public_functions()
        for kind in classes_in(list(function.__annotations__.values()))
        if kind.__module__.startswith("libero_mjx") and kind not in exported
    }
    assert not hidden
