"""Suites, task names and task orders. Importing this loads neither JAX nor MuJoCo."""

import dataclasses
import functools
import json
import os
import re
import warnings
from collections.abc import Hashable, Iterable
from pathlib import Path

from libero_mjx.assets.store import fetch
from libero_mjx.bddl.parser import read_task
from libero_mjx.bddl.spec import Formula, Predicate, TaskSpec
from libero_mjx.errors import InvalidTypeError, InvalidValueError, OutOfRangeError, unknown

Task = str | os.PathLike[str] | TaskSpec

_SUITES: dict[str, list[str]] = json.loads(Path(__file__).with_name("suites.json").read_bytes())
_SUITE_OF = {name: suite for suite, names in _SUITES.items() for name in names}

# Upstream's lifelong-learning orders. Digit i is the index of the task at position i.
_TASK_ORDERS = (
    "0123456789", "4687312095", "6350429187", "7430812596", "4563802719", "1230695748",
    "3781629405", "4297685130", "1854096723", "8364951207", "6905712834", "6831025974",
    "8069417325", "3864250719", "7156328940", "2095368714", "3596248710", "7659034281",
    "2509316487", "3512786049", "3419768205",
)  # fmt: skip


def get_suite_names() -> tuple[str, ...]:
    """Gives the names of upstream's suites."""
    return (*_SUITES, "libero_100")


def get_task_names() -> tuple[str, ...]:
    """Gives the names of all 130 tasks, suite by suite."""
    return tuple(_SUITE_OF)


def get_suite_task_names(suite_name: str, task_order_index: int = 0) -> tuple[str, ...]:
    """Gives the names of a suite's tasks, in one of upstream's 21 orders."""
    if suite_name == "libero_100":
        return get_suite_task_names("libero_90") + get_suite_task_names(
            "libero_10", task_order_index
        )
    if suite_name not in _SUITES:
        raise unknown("suite", suite_name, get_suite_names())
    names = _SUITES[suite_name]
    if task_order_index == 0:
        return tuple(names)
    if suite_name == "libero_90":
        raise OutOfRangeError(f"libero_90 has only task order 0, not {task_order_index}.")
    if task_order_index not in range(len(_TASK_ORDERS)):
        raise OutOfRangeError(
            f"Task orders run from 0 to {len(_TASK_ORDERS) - 1}, not {task_order_index}."
        )
    return tuple(names[int(digit)] for digit in _TASK_ORDERS[task_order_index])


@functools.cache
def get_task_spec(task_name: str) -> TaskSpec:
    """Reads one stock task, given by name or as `suite/index`."""
    name = stock_name(task_name)
    (path,) = fetch([bddl_file(name)])
    return read_task(path, _SUITE_OF[name])


def stock_name(task: str) -> str:
    """The name of the stock task that `name`, `suite/name` or `suite/index` stands for."""
    suite, _, name = task.rpartition("/")
    names = get_suite_task_names(suite) if suite else get_task_names()
    if suite and re.fullmatch(r"-?[0-9]{1,9}", name):
        if int(name) not in range(len(names)):
            raise OutOfRangeError(f"{suite} has tasks 0 to {len(names) - 1}, not {name}.")
        return names[int(name)]
    if name in get_suite_names():
        raise unknown("task", name, [f"{name}/0"])
    if name not in names:
        raise unknown("task", name, names)
    return name


def task_id_string(task_name: str) -> str:
    """The short form of a stock task, such as `libero_goal/3`."""
    suite = _SUITE_OF[task_name]
    return f"{suite}/{_SUITES[suite].index(task_name)}"


def bddl_file(task_name: str) -> str:
    return f"libero/bddl_files/{_SUITE_OF[task_name]}/{task_name}.bddl"


def init_file(task_name: str) -> str:
    return f"libero/init_files/{_SUITE_OF[task_name]}/{task_name}.pruned_init"


def resolve_task(task: Task) -> TaskSpec:
    """A task from anything that names one: a stock task, a path to a .bddl file, or a spec."""
    if isinstance(task, TaskSpec):
        return task
    if not isinstance(task, str | os.PathLike):
        raise InvalidTypeError(f"A task is a name such as 'libero_goal/0' or a path, not {task!r}.")
    if _is_stock(task):
        return get_task_spec(str(task))
    spec = read_task(Path(task).expanduser())
    if problem := misleading_name(spec):
        warnings.warn(problem, stacklevel=1)
    return spec


def as_stock(spec: TaskSpec, *, any_language: bool = False) -> TaskSpec:
    """A copy of a stock task under its name is of its suite, and has its starts. Others stay."""
    if spec.name not in _SUITE_OF:
        return spec
    stock = get_task_spec(spec.name)
    if any_language:
        stock = dataclasses.replace(stock, language_instruction=spec.language_instruction)
    return stock if dataclasses.replace(spec, suite_name=stock.suite_name) == stock else spec


def misleading_name(spec: TaskSpec) -> str | None:
    """Prompts come from the file's name, so under a stock name they ask for the stock task."""
    if spec.name not in _SUITE_OF:
        return None
    stock = get_task_spec(spec.name)
    if _essence(spec.goal) != _essence(stock.goal):
        change = f"another goal, {spec.goal}"
    elif spec.language_instruction.lower() != stock.language_instruction.lower():
        change = "another :language"
    else:
        return None
    return (
        f"{spec.problem_location.source} has a stock task's name but {change}. The prompt made "
        f"from its name is {spec.instruction!r}, and its :language is "
        f"{spec.language_instruction!r}. To prompt with that, evaluate with language='bddl'."
    )


def _essence(formula: Formula) -> Hashable:
    """Equal for goals that differ only in letter case, order, or an And around one part."""
    if isinstance(formula, Predicate):
        return formula.key.lower()
    parts = frozenset(map(_essence, formula.operands))
    return (
        next(iter(parts))
        if len(parts) == 1 and formula.operator != "not"
        else (formula.operator, parts)
    )


def resolve_tasks(tasks: str | Iterable[Task]) -> tuple[TaskSpec, ...]:
    """The tasks of a suite or of a list. Missing files are downloaded in one go."""
    listed = list(get_suite_task_names(tasks) if isinstance(tasks, str) else tasks)
    fetch([bddl_file(stock_name(str(task))) for task in listed if _is_stock(task)])
    return tuple(map(resolve_task, listed))


def resolve_any(tasks: Task | Iterable[Task]) -> tuple[TaskSpec, ...]:
    """One task, a suite, or a list of either. There must be at least one task."""
    listed: list[Task] = []
    for item in [tasks] if isinstance(tasks, str | os.PathLike | TaskSpec) else tasks:
        is_suite = isinstance(item, str) and item in get_suite_names()
        listed += get_suite_task_names(str(item)) if is_suite else [item]
    if not listed:
        raise InvalidValueError("Name at least one task.")
    return resolve_tasks(listed)


def _is_stock(task: Task) -> bool:
    return isinstance(task, str) and not task.lower().endswith(".bddl")
