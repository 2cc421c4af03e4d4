"""BOSS's 44 skills and ten chains, and its task files in a user's folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from libero_mjx import catalog
from libero_mjx._util.files import read_json, write_atomically, write_json
from libero_mjx.assets.user_folder import UserFolder
from libero_mjx.bddl.parser import read_task
from libero_mjx.bddl.printer import format_task
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, unknown
from libero_mjx.evaluation.run.sweep import distinct_tasks
from libero_mjx.studies.boss.checked_starts import checked_starts

ORIGINALS = "boss_44"
_IN_LIBERO_90 = (0, 2, 6, 7, *range(9, 21), 22, *range(24, 34), *range(35, 45), 65, 66, 67)
_IN_LIBERO_90 += (69, 70, 71, 72)
SKILLS = tuple(catalog.get_suite_task_names("libero_90")[index] for index in _IN_LIBERO_90)
CHAINS = (
    (2, 3, 5), (3, 2, 5), (6, 7, 10), (6, 8, 10), (19, 18, 16),
    (19, 16, 18), (17, 16, 20), (20, 17, 16), (32, 35, 36), (34, 35, 36),
)  # fmt: skip
Variants = dict[str, list[TaskSpec]]  # by the name of the original


class Loaded(NamedTuple):
    spec: TaskSpec
    flat_states: np.ndarray | None = None


def skill_specs(tasks: catalog.Task | Iterable[catalog.Task] | None) -> tuple[TaskSpec, ...]:
    specs = distinct_tasks(SKILLS if tasks is None else tasks)
    if others := [spec.suite_name for spec in specs if spec.origin]:
        raise InvalidValueError(f"BOSS takes stock tasks and task files, and not {others[0]}.")
    return specs


def flat_states(tasks: Sequence[Loaded]) -> dict[int, np.ndarray]:
    return {i: task.flat_states for i, task in enumerate(tasks) if task.flat_states is not None}


class BossFolder(UserFolder):
    def suites(self) -> list[str]:
        files = (file for base in self.bases for file in base.glob("mappings/*.json"))
        return sorted({file.stem for file in files})

    def original(self, spec: TaskSpec, required: bool = False) -> Loaded:
        """BOSS's own file of a stock task, which pins some fixtures, if the folder has it."""
        file = f"{spec.name}.bddl"
        is_wanted = spec.suite_name and (required or self.find("bddl_files", f"{ORIGINALS}/{file}"))
        return self.load(ORIGINALS, file) if is_wanted else Loaded(spec)

    def variant_files(self, suite: str, original: str) -> list[str]:
        if suite not in self.suites():
            raise unknown("suite of variants", suite, self.suites())
        path = self.require("mappings", f"{suite}.json")
        files = read_json(path).get(original, [])
        if not isinstance(files, list) or not all(isinstance(file, str) for file in files):
            raise InvalidValueError(f"{path} must map each task to a list of file names.")
        return list(dict.fromkeys(files))

    def load(self, suite: str, file: str) -> Loaded:
        spec = read_task(self.require("bddl_files", f"{suite}/{file}"))
        init_file = self.find("init_files", f"{suite}/{spec.name}.pruned_init")
        return Loaded(spec, checked_starts(spec, init_file))


def write_suite(root: Path, suite: str, variants: Variants) -> None:
    """In BOSS's layout. The mapping comes last, so a suite that was cut short is not listed."""
    for spec in (spec for specs in variants.values() for spec in specs):
        path = root / "bddl_files" / suite / f"{spec.name}.bddl"
        write_atomically(path, format_task(spec).encode())
    mapping = {name: [f"{spec.name}.bddl" for spec in specs] for name, specs in variants.items()}
    write_json(root / "mappings" / f"{suite}.json", mapping, indent=1)
