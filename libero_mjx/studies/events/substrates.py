"""The task that a case runs on: a stock one, or one of LIBERO-Plus or LIBERO-PRO."""

import dataclasses
from collections.abc import Hashable, Sequence
from pathlib import Path, PurePosixPath

import mujoco

from libero_mjx import catalog
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, MissingFileError, UnavailableError
from libero_mjx.goals.table import goal_table
from libero_mjx.perturbations.plus import Plus
from libero_mjx.perturbations.pro import FOLDERS, Pro
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import Layout, layout_of
from libero_mjx.starts.stored import official_starts
from libero_mjx.studies.events.manifest import Case, Variant

_SUITE_IN = {folder: suite for suite, folder in FOLDERS.items()}


class Substrates:
    """What cannot be run raises, with the reason."""

    def __init__(
        self, cases: Sequence[Case], plus_root: str | Path | None, pro_root: str | Path | None
    ) -> None:
        self._plus, self._pro = Plus(plus_root), Pro(pro_root)
        self._models: dict[Layout, mujoco.MjModel] = {}
        self._specs: dict[Hashable, TaskSpec] = {}
        self._start_counts: dict[Hashable, int] = {}
        variants = [case.substrate_variant for case in cases if case.substrate_variant]
        self._pro.fetch_what_can_be(file for x in variants for file in _files_of(x).items())

    def of(self, case: Case) -> TaskSpec:
        variant = case.substrate_variant
        key = case.task_suite_name, case.task_index, case.task_name, repr(variant)
        if key not in self._specs:
            self._specs[key] = self._read(case)
        spec = self._specs[key]
        if spec.missing:
            raise MissingFileError(spec.missing)
        if case.init_state_index >= self._count_starts(spec):
            raise InvalidValueError(f"Its task has no start {case.init_state_index}.")
        return spec

    def model_of(self, spec: TaskSpec) -> mujoco.MjModel:
        if (layout := layout_of(spec)) not in self._models:
            self._models[layout] = compile_scene(spec)
        return self._models[layout]

    def _read(self, case: Case) -> TaskSpec:
        suite, variant = case.task_suite_name, case.substrate_variant
        if case.task_name is None and case.substrate_category and not variant:
            raise InvalidValueError("A case of LIBERO-Plus needs its task_name.")
        stock_names = catalog.get_suite_task_names(suite)
        name = case.task_name or catalog.stock_name(f"{suite}/{case.task_index}")
        if not variant and name in stock_names:
            return catalog.get_task_spec(name)
        catalog.resolve_tasks(suite)  # that these cannot be had is no fault of the case
        try:
            return self._pro_task(suite, variant) if variant else self._plus.task(suite, name)
        except UnavailableError as error:
            fork = "PRO" if variant else "Plus"
            raise MissingFileError(
                f"It needs files of LIBERO-{fork} that cannot be downloaded: give "
                f"{fork.lower()}_root."
            ) from error

    def _pro_task(self, stock_suite: str, variant: Variant) -> TaskSpec:
        folder = str(PurePosixPath(variant.bddl_file).parent)
        suite = _SUITE_IN.get(folder, f"{stock_suite}_{variant.category}")
        spec = self._pro.task(suite, *_files_of(variant).values())
        return dataclasses.replace(spec, language_instruction=variant.language)

    def _count_starts(self, spec: TaskSpec) -> int:
        """It raises if the task cannot be built, before a batch holds it."""
        origin = spec.origin
        key = (
            layout_of(spec),
            spec.goal,
            (origin.stock_task, origin.starts) if origin else spec.name,
        )
        if key not in self._start_counts:
            goal_table(spec, model := self.model_of(spec))
            self._start_counts[key] = len(official_starts(spec, model, corrected=False).init_ids)
        return self._start_counts[key]


def _files_of(variant: Variant) -> dict[str, str]:
    """A configured case names the start file of its stock task, whose starts we have."""
    starts = PurePosixPath(variant.init_states_file)
    is_stock = str(starts.parent) in catalog.get_suite_names()
    is_stock &= starts.stem == PurePosixPath(variant.bddl_file).stem
    is_stock &= starts.stem in catalog.get_task_names()
    return {"bddl_files": variant.bddl_file} | ({} if is_stock else {"init_files": str(starts)})
