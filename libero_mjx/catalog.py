"""Suites, task names and task orders. Importing this loads neither JAX nor MuJoCo."""

import contextlib
import dataclasses
import functools
import json
import os
import re
import warnings
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from libero_mjx.assets.store import fetch
from libero_mjx.bddl.parser import read_task
from libero_mjx.bddl.spec import LANGUAGES, Formula, Predicate, TaskSpec
from libero_mjx.errors import (
    InvalidTypeError,
    InvalidValueError,
    LiberoError,
    OutOfRangeError,
    UnknownNameError,
    unknown,
)
from libero_mjx.perturbations import plus_names

if TYPE_CHECKING:
    from libero_mjx.perturbations.plus import Plus
    from libero_mjx.perturbations.pro import Pro

Task = str | os.PathLike[str] | TaskSpec

_SUITES: dict[str, list[str]] = json.loads(Path(__file__).with_name("suites.json").read_bytes())
_SUITE_OF = {name: suite for suite, names in _SUITES.items() for name in names}
_INDEX = re.compile(r"-?[0-9]{1,9}")

# Upstream's lifelong-learning orders. Digit i is the index of the task at position i.
TASK_ORDERS = (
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
    """Gives the names of a suite's tasks, in one of upstream's 21 orders.

    Those of LIBERO-PRO have the stock tasks' names, so each is given as `pro:suite/name`.
    """
    if _is_forks(suite_name):
        fork, _, suite = suite_name.partition(":")
        listed = _source(fork).task_names(suite, task_order_index)
        return listed if fork == "plus" else tuple(f"{suite_name}/{name}" for name in listed)
    if suite_name == "libero_100":
        return get_suite_task_names("libero_90") + get_suite_task_names(
            "libero_10", task_order_index
        )
    if suite_name not in _SUITES:
        raise _unknown_suite(suite_name)
    names = _SUITES[suite_name]
    if task_order_index == 0:
        return tuple(names)
    if suite_name == "libero_90":
        require_first_order(suite_name, task_order_index)
    if task_order_index not in range(len(TASK_ORDERS)):
        raise OutOfRangeError(
            f"Task orders run from 0 to {len(TASK_ORDERS) - 1}, not {task_order_index}."
        )
    return tuple(names[int(digit)] for digit in TASK_ORDERS[task_order_index])


def require_first_order(suite_name: str, task_order_index: int) -> None:
    if task_order_index:
        raise OutOfRangeError(f"{suite_name} has only task order 0, not {task_order_index}.")


def get_task_spec(task_name: str) -> TaskSpec:
    """Reads one task of a suite, given by name or as `suite/index`."""
    return resolve_task(task_name) if _fork_task(task_name) else _stock_spec(task_name)


@functools.cache
def _stock_spec(task_name: str) -> TaskSpec:
    name = stock_name(task_name)
    (path,) = fetch([bddl_file(name)])
    return read_task(path, _SUITE_OF[name])


def stock_name(task: str) -> str:
    """The name of the stock task that `name`, `suite/name` or `suite/index` stands for."""
    if _is_forks(task):
        raise InvalidValueError(f"Only a stock task can be used here, not {task!r}.")
    suite, _, name = task.rpartition("/")
    names = get_suite_task_names(suite) if suite else get_task_names()
    if suite and _INDEX.fullmatch(name):
        return _at_index(suite, names, name)
    if name in get_suite_names():
        raise unknown("task", name, [f"{name}/0"])
    if name not in names:
        raise unknown("task", name, names)
    return name


def _at_index(suite: str, names: Sequence[str], index: str) -> str:
    if int(index) not in range(len(names)):
        raise OutOfRangeError(f"{suite} has tasks 0 to {len(names) - 1}, not {index}.")
    return names[int(index)]


def task_id_string(task_name: str) -> str:
    """The short form of a stock task, such as `libero_goal/3`."""
    suite = _SUITE_OF[task_name]
    return f"{suite}/{_SUITES[suite].index(task_name)}"


def bddl_file(task_name: str) -> str:
    return f"libero/bddl_files/{_SUITE_OF[task_name]}/{task_name}.bddl"


def init_file(task_name: str) -> str:
    return f"libero/init_files/{_SUITE_OF[task_name]}/{task_name}.pruned_init"


def resolve_task(task: Task) -> TaskSpec:
    """A task from anything that names one: a suite's task, a path to a .bddl file, or a spec."""
    if isinstance(task, TaskSpec):
        return task
    if not isinstance(task, str | os.PathLike):
        raise InvalidTypeError(f"A task is a name such as 'libero_goal/0' or a path, not {task!r}.")
    if _fork_task(task):
        return resolve_tasks([task])[0]
    if _is_folder(task):
        raise InvalidValueError(f"{task} is a folder, and so a suite. Name one task file in it.")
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


def resolve_tasks(tasks: Task | Iterable[Task]) -> tuple[TaskSpec, ...]:
    """The tasks of a suite, a folder or a list. Missing files are downloaded in one go."""
    if isinstance(tasks, str | os.PathLike):
        if _is_folder(tasks) or not isinstance(tasks, str):
            from libero_mjx.perturbations.folders import folder_tasks

            return tuple(folder_tasks(Path(tasks)))
        tasks = get_suite_task_names(tasks)
    listed: list[Any] = [tasks] if isinstance(tasks, TaskSpec) else list(tasks)
    by_suite: dict[str, dict[int, str]] = {}
    for position, task in enumerate(listed):
        if named := _fork_task(task):
            by_suite.setdefault(named[0], {})[position] = named[1]
    for suite_name, names in by_suite.items():
        for position, spec in zip(names, _fork_tasks(suite_name, names.values()), strict=True):
            listed[position] = spec
    fetch([bddl_file(stock_name(task)) for task in listed if _is_stock(task)])
    return tuple(map(resolve_task, listed))


def resolve_any(tasks: Task | Iterable[Task]) -> tuple[TaskSpec, ...]:
    """One task, a suite, or a list of either. There must be at least one task."""
    listed: list[Task] = []
    for item in [tasks] if isinstance(tasks, str | os.PathLike | TaskSpec) else tasks:
        listed += resolve_tasks(item) if is_suite(item) else [item]
    if not listed:
        raise InvalidValueError("Name at least one task.")
    return resolve_tasks(listed)


def is_suite(name: object) -> bool:
    """Whether it names several tasks: a suite of LIBERO or of a fork, or a folder."""
    if isinstance(name, str) and _is_forks(name):
        return "/" not in name
    return name in get_suite_names() or _is_folder(name)


def checked_suite(name: str) -> str:
    if not is_suite(name):
        raise _unknown_suite(name)
    return name


def with_language(specs: Iterable[TaskSpec], language: str | None) -> tuple[TaskSpec, ...]:
    """None leaves each task its own source of the prompt."""
    if language not in (None, *LANGUAGES):
        raise unknown("language", language, LANGUAGES)
    return tuple(dataclasses.replace(s, language=language) if language else s for s in specs)


def family_of(spec: TaskSpec) -> tuple[TaskSpec, ...]:
    """Tasks, among them this one, that a script would take in a row. They can compile once."""
    from libero_mjx.perturbations.plus import Plus

    return Plus().family_of(spec) if spec.fork == "plus" else (spec,)


def _source(fork: str) -> "Plus | Pro":
    # Imported late, since they build on this module.
    from libero_mjx.perturbations.plus import Plus
    from libero_mjx.perturbations.pro import Pro

    return Plus() if fork == "plus" else Pro()


def _fork_task(task: object) -> tuple[str, str] | None:
    """Its suite, and its name or index. The suffix of a name of LIBERO-Plus is enough."""
    if not isinstance(task, str) or task in _SUITE_OF:
        return None
    if _is_forks(task):
        suite, _, name = task.partition("/")
        if not name:
            raise unknown("task", task, [f"{suite}/0"])
        return suite, name
    stock_suite = _SUITE_OF.get(plus_names.stock_part(task))
    return (f"plus:{stock_suite}", task) if stock_suite in plus_names.SUITES else None


def _fork_tasks(suite_name: str, names: Iterable[str]) -> list[TaskSpec]:
    fork, _, suite = suite_name.partition(":")
    source = _source(fork)
    listed = functools.cache(lambda: source.task_names(suite))
    named = [_at_index(suite_name, listed(), x) if _INDEX.fullmatch(x) else x for x in names]
    return source.tasks(suite, named)


def _unknown_suite(name: str) -> UnknownNameError:
    from libero_mjx.perturbations.pro import FOLDERS

    if name in FOLDERS:
        return unknown("suite", name, [f"pro:{name}"])
    error = unknown("suite", name, get_suite_names())
    return UnknownNameError(f"{error} A suite can also be plus:NAME, pro:NAME or a folder.")


def _is_forks(name: str) -> bool:
    return isinstance(name, str) and name.startswith(("plus:", "pro:"))


def _is_folder(name: object) -> bool:
    """A stock name is never one, whatever lies in the working directory."""
    if not isinstance(name, str | os.PathLike) or name in ("", *get_suite_names()):
        return False
    with contextlib.suppress(LiberoError):
        if isinstance(name, str) and stock_name(name):
            return False
    return os.path.isdir(os.path.expanduser(name))  # noqa: PTH111, PTH112  (`Path` can raise)


def _is_stock(task: Task) -> bool:
    return isinstance(task, str) and not task.lower().endswith(".bddl")
