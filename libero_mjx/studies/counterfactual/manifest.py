"""Reads a manifest in LIBERO-CF-Mini's format, and checks it against the tasks that we have."""

import dataclasses
import re
from pathlib import Path
from typing import Any

from libero_mjx import catalog
from libero_mjx._util.files import read_json
from libero_mjx.assets.manifest import entries
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, whole_number
from libero_mjx.starts.bundle import load_state_bundle
from libero_mjx.starts.stored import task_folder

DEFAULT_MANIFEST = Path(__file__).with_name("pilot.json")
SCHEMA_VERSION = "0.1"
LIBERO_REVISION = "8f1084e3132a39270c3a13ebe37270a43ece2a01"
MAX_BYTES = 1 << 20
MAX_WAIT_STEPS = 10_000
_PINNED = {
    "schema_version": SCHEMA_VERSION,
    "benchmark_id": "libero-cf-mini-v0.1",
    "libero_revision": LIBERO_REVISION,
}


@dataclasses.dataclass(frozen=True)
class Context:
    """One entry of `tasks`."""

    key: str
    task_family: str
    task_suite: str
    task_id: int
    task: str
    init_state_index: int
    wait_steps: int
    seed: int
    bddl_sha256: str
    init_states_sha256: str
    init_states_shape: list
    init_states_dtype: str
    problem_folder: str
    bddl_file: str
    init_states_file: str

    @property
    def context_id(self) -> str:
        return (
            f"{self.task_suite.replace('_', '-')}-task{self.task_id}-init{self.init_state_index}"
            f"-wait{self.wait_steps}-seed{self.seed}"
        )

    def checked_spec(self) -> TaskSpec:
        """The task, if it is the very one that the entry describes."""
        spec = catalog.get_task_spec(f"{self.task_suite}/{self.task_id}")
        for name, ours in describe(spec).items():
            if (given := getattr(self, name)) != ours:
                raise InvalidValueError(
                    f"The manifest's {name!r} is {given!r}, but that of "
                    f"{self.task_suite}/{self.task_id} is {ours!r}."
                )
        whole_number("init_state_index", self.init_state_index, 0, self.init_states_shape[0] - 1)
        return spec


def describe(spec: TaskSpec) -> dict[str, Any]:
    """What a manifest must say of a stock task. Its bundle holds the states of upstream's file."""
    bddl, init = entries()[catalog.bddl_file(spec.name)], entries()[catalog.init_file(spec.name)]
    bundle = load_state_bundle(task_folder(spec) / "state-bundle")
    joints = sum(len(entity.joint_names) for entity in bundle.entities)
    return {
        "task": spec.instruction,
        "bddl_sha256": bddl.sha256,
        "init_states_sha256": init.sha256,
        "init_states_shape": [len(bundle.init_ids), 1 + 2 * joints + 13 * len(spec.object_names)],
        "init_states_dtype": "float64",
        "problem_folder": spec.suite_name,
        "bddl_file": Path(bddl.path).name,
        "init_states_file": Path(init.path).name,
    }


def read_manifest(path: Path) -> list[Context]:
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InvalidValueError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB.")
    content = read_json(path)
    _check_fields(
        content, dict.fromkeys([*_PINNED, "upstream_license"], str) | {"tasks": list}, str(path)
    )
    for name, wanted in _PINNED.items():
        if content[name] != wanted:
            raise InvalidValueError(f"{path}: {name!r} must be {wanted!r}, not {content[name]!r}.")
    if not 3 <= len(content["tasks"]) <= 5:
        raise InvalidValueError(f"{path} must have 3 to 5 tasks, not {len(content['tasks'])}.")
    contexts = [
        _context(task, f"{path}: tasks[{index}]") for index, task in enumerate(content["tasks"])
    ]
    for name in ("key", "task_family", "context_id"):
        if len({getattr(context, name).casefold() for context in contexts}) < len(contexts):
            raise InvalidValueError(f"{path}: each task must have a {name} of its own.")
    return contexts


def _context(given: Any, where: str) -> Context:
    _check_fields(given, {field.name: field.type for field in dataclasses.fields(Context)}, where)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", given["key"]):
        raise InvalidValueError(
            f"{where}: 'key' names a folder, so it must be up to 100 letters, digits, '-' and '_', "
            f"not {given['key'][:120]!r}."
        )
    for name in ("task_id", "init_state_index", "seed"):
        whole_number(f"{where}: {name!r}", given[name], least=0)
    whole_number(f"{where}: 'wait_steps'", given["wait_steps"], least=0, most=MAX_WAIT_STEPS)
    return Context(**given)


def _check_fields(given: Any, types: dict[str, Any], where: str) -> None:
    if not isinstance(given, dict):
        raise InvalidValueError(f"{where} must be a JSON object.")
    if missing := types.keys() - given.keys():
        raise InvalidValueError(f"{where} lacks the field {min(missing)!r}.")
    if surplus := given.keys() - types.keys():
        raise InvalidValueError(f"{where} has the unknown field {min(surplus)!r}.")
    for name, kind in types.items():
        if type(given[name]) is not kind:
            spoken = {str: "text", int: "a whole number", list: "a list"}[kind]
            raise InvalidValueError(f"{where}: {name!r} must be {spoken}, not {given[name]!r:.80}.")
