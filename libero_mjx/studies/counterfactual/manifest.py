"""Reads a manifest in LIBERO-CF-Mini's format, and checks it against the tasks that we have."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from libero_mjx import catalog
from libero_mjx._util.files import read_json, validated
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


_Count = Annotated[int, Meta(ge=0, lt=2**31)]


class Context(Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of `tasks`."""

    key: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_-]{0,99}\Z")]  # it names a folder
    task_family: str
    task_suite: str
    task_id: _Count
    task: str
    init_state_index: _Count
    wait_steps: Annotated[int, Meta(ge=0, le=MAX_WAIT_STEPS)]
    seed: _Count
    bddl_sha256: str
    init_states_sha256: str
    init_states_shape: list[int]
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


class _Manifest(Struct, forbid_unknown_fields=True):
    schema_version: str
    benchmark_id: str
    libero_revision: str
    upstream_license: str
    tasks: Annotated[list[Context], Meta(min_length=3, max_length=5)]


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
    content = read_json(path, MAX_BYTES)
    manifest = validated(content, _Manifest, f"{path} is not a counterfactual manifest")
    for name, wanted in _PINNED.items():
        if (given := getattr(manifest, name)) != wanted:
            raise InvalidValueError(f"{path}: {name!r} must be {wanted!r}, not {given!r}.")
    for name in ("key", "task_family", "context_id"):
        if len({getattr(task, name).casefold() for task in manifest.tasks}) < len(manifest.tasks):
            raise InvalidValueError(f"{path}: each task must have a {name} of its own.")
    return manifest.tasks
