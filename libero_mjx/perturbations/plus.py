"""The tasks of LIBERO-Plus."""

import dataclasses
import functools
import re
import warnings
from pathlib import Path

import msgspec

from libero_mjx import catalog
from libero_mjx._util.files import read_json, validated
from libero_mjx.assets.checkouts import users_copy
from libero_mjx.assets.store import fetch
from libero_mjx.bddl.parser import parse_task, task_text
from libero_mjx.bddl.perturbation import Origin, Perturbation
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import UnavailableError, unknown
from libero_mjx.perturbations.folders import starts_in
from libero_mjx.perturbations.plus_assets import with_assets
from libero_mjx.perturbations.plus_files import PlusFiles
from libero_mjx.perturbations.plus_names import CATEGORIES, SUITES, parse_name
from libero_mjx.perturbations.plus_poses import home_pose, orbited
from libero_mjx.scene.arenas import arena_of

CLASSIFICATION = "libero/benchmark/task_classification.json"
# These have the stock task's scene, and are drawn from its model.
_VARIATIONS = ("camera", "robot", "language", "noise")
_PROBLEM = re.compile(r"(?<=\(problem )[^\s();]+")
_LANGUAGE = re.compile(r"(?<=\(:language )[^();]+(?=\))")


class _Classified(msgspec.Struct):
    name: str
    difficulty_level: int | None


class Plus:
    """A suite is a stock suite's name, and after a colon perhaps one of `CATEGORIES`."""

    def __init__(self, root: str | Path | None = None) -> None:
        self.files = PlusFiles(users_copy("plus", root))

    def task_names(self, suite: str, order: int = 0) -> tuple[str, ...]:
        stock_suite, _, category = suite.partition(":")
        _check_suite(stock_suite)
        if category and category not in CATEGORIES:
            raise unknown("category of LIBERO-Plus", category, CATEGORIES)
        catalog.require_first_order(f"plus:{suite}", order)
        names = self.files.task_names(stock_suite)
        return tuple(n for n in names if not category or parse_name(n).category == category)

    def tasks(self, suite: str, names: list[str]) -> list[TaskSpec]:
        suite = _check_suite(suite.partition(":")[0])
        catalog.resolve_tasks(suite)  # so that their files come in one go
        return [self.task(suite, name) for name in names]

    def task(self, suite: str, name: str, bddl_file: Path | None = None) -> TaskSpec:
        """Like Plus, it takes any view, robot start and noise, whether or not they are listed."""
        parts, stock_names = parse_name(name), catalog.get_suite_task_names(_check_suite(suite))
        if parts.stock_task not in stock_names:
            raise unknown(f"task of plus:{suite}", parts.stock_task, stock_names)
        spec = stock = catalog.get_task_spec(parts.stock_task)
        files = {kind: self.files.path(kind, file) for kind, file in parts.own_files(suite).items()}
        if file := bddl_file or files.get("bddl_files"):
            spec = _read(file)
        is_restyled = (problem := spec.problem_name.lower()) != stock.problem_name.lower()
        if is_restyled and problem not in self.files.sceneries:
            raise spec.problem_location.error("LIBERO-Plus has no scene of this name.")
        perturbation = Perturbation(
            camera=orbited(arena_of(stock).cameras["agentview"], *parts.view),
            home=home_pose(parts.robot_start) if parts.robot_start else None,
            corruption=parts.noise,
            scenery=self.files.sceneries[problem] if is_restyled else None,
        )
        origin = Origin(CATEGORIES[parts.category], parts.stock_task)
        spec = dataclasses.replace(
            spec,
            name=name,
            suite_name=f"plus:{suite}",
            problem_name=stock.problem_name,
            language_instruction=spec.language_instruction.lower(),
            perturbation=perturbation,
            origin=starts_in(files["init_files"], origin) if "init_files" in files else origin,
        )
        return with_assets(spec, self.files.assets)

    def family_of(self, spec: TaskSpec) -> tuple[TaskSpec, ...]:
        """The listed tasks that vary the same stock task in the same way, if `spec` is one."""
        suite, own = (spec.suite_name or "").removeprefix("plus:"), parse_name(spec.name)
        if own.category not in _VARIATIONS:
            return (spec,)
        names = self.task_names(f"{suite}:{own.category}")
        family = self.tasks(suite, [n for n in names if parse_name(n).stock_task == own.stock_task])
        family = [dataclasses.replace(task, language=spec.language) for task in family]
        return tuple(family) if spec in family else (spec,)

    def difficulties(self) -> dict[str, int | None]:
        """By the task's name. They decide no score, so a run goes on without them."""
        try:
            own = self.files.own and self.files.own.find("benchmark", Path(CLASSIFICATION).name)
            file = own or fetch([CLASSIFICATION])[0]
        except UnavailableError:
            warnings.warn(
                f"The results will not be split by difficulty, since {Path(CLASSIFICATION).name} "
                "cannot be downloaded. Set LIBERO_MJX_PLUS to a clone of LIBERO-Plus.",
                stacklevel=1,
            )
            return {}
        suites = validated(read_json(file), dict[str, list[_Classified]], f"{file} is damaged")
        return {task.name: task.difficulty_level for tasks in suites.values() for task in tasks}


def _check_suite(suite: str) -> str:
    if suite not in SUITES:
        raise unknown("suite", f"plus:{suite}", [f"plus:{name}" for name in SUITES])
    return suite


def _read(file: Path) -> TaskSpec:
    """Thousands of the files differ only in these two places, and what is left is parsed once."""
    text = task_text(file)
    problem, language = _PROBLEM.findall(text), _LANGUAGE.findall(text)
    if len(problem) != 1 or len(language) != 1:
        return parse_task(text, source=str(file))
    rest = _PROBLEM.sub("_", _LANGUAGE.sub(lambda found: "_" + "\n" * found[0].count("\n"), text))
    if rest not in (parsed := _parsed()):
        parsed[rest] = parse_task(text, source=str(file))
    return dataclasses.replace(
        parsed[rest],
        problem_name=problem[0],
        language_instruction=" ".join(language[0].split()),
        problem_location=parsed[rest].problem_location._replace(source=str(file)),
    )


@functools.cache
def _parsed() -> dict[str, TaskSpec]:
    return {}
