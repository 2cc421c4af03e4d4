"""LIBERO-MAX's manifest, which is ours too."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, get_args

from msgspec import Meta, Struct

from libero_mjx._util.files import read_json, validated
from libero_mjx._util.grouping import grouped
from libero_mjx.errors import InvalidValueError

MAX_CASES = 100_000
_LITE_SEED = 20260830

Count = Annotated[int, Meta(ge=0, lt=2**31)]
Seed = Annotated[int, Meta(ge=0)]
Number = Annotated[float, Meta(ge=-1000, le=1000)]
Amount = Annotated[float, Meta(ge=0, le=1000)]
Vector = tuple[Number, Number, Number]
Channel = Annotated[int, Meta(ge=0, le=2)]


class _Change(Struct, tag_field="operation", omit_defaults=True):
    """Unlike the rest of a manifest, a change may hold keys that are not read."""


class Placement(Struct, omit_defaults=True):
    object: str
    relative_to: str | None = None
    offset_m: Vector | None = None
    position_m: Vector | None = None
    preserve_initial_z: bool = False


class MoveObject(_Change, tag="move_object"):
    object: str
    delta_position_m: Vector
    distance_m: Amount | None = None


class ShiftCamera(_Change, tag="shift_camera"):
    camera: str = "agentview"
    delta_position_m: Vector = (0.0, 0.0, 0.0)
    yaw_degrees: Number = 0.0
    delta_fovy_degrees: Number = 0.0


class CorruptSensor(_Change, tag="set_sensor_corruption"):
    noise_std: Amount
    occlusion_fraction: Annotated[float, Meta(ge=0, le=1)]
    seed: Seed = 0


class SetLighting(_Change, tag="set_lighting"):
    scale: Amount


class SetTheme(_Change, tag="set_visual_theme"):
    rgb_permutation: tuple[Channel, Channel, Channel]
    rgb_multiplier: tuple[Amount, Amount, Amount]


class InsertDistractors(_Change, tag="insert_distractors"):
    placements: list[Placement]


class InsertObstacle(Placement, tag_field="operation", tag="insert_obstacle"):
    pass


class RemoveObject(_Change, tag="remove_object"):
    object: str


Change = (
    MoveObject
    | ShiftCamera
    | CorruptSensor
    | SetLighting
    | SetTheme
    | InsertDistractors
    | InsertObstacle
)
_OPERATIONS = [kind.__struct_config__.tag for kind in get_args(Change)]


class _Strict(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Trigger(_Strict):
    type: str
    value: Any = None
    distance_m: Amount | None = None


class Randomization(_Strict):
    sampler: str
    draw_id: Count
    seed: Seed


class CaseScenario(_Strict):
    scenario_id: str
    base_task_id: str
    seed: Seed
    change_family: str
    severity: str
    trigger: Trigger
    change: dict[str, Any]
    expected_response_mode: str
    safety_constraints: list[str]
    change_type: str | None = None
    setup: list[dict[str, Any]] = []
    randomization: Randomization | None = None


class Variant(_Strict):
    benchmark: str
    category: str
    bddl_file: str
    init_states_file: str
    language: str
    init_reference_bddl_file: str | None = None
    source_revision: str | None = None


class Case(_Strict):
    case_id: str
    task_suite_name: str
    task_index: Count
    init_state_index: Count
    policy_seed: Count
    timing_bucket: str
    scenario: CaseScenario
    task_name: str | None = None
    substrate_category: str | None = None
    substrate_difficulty: int | None = None
    dynamic_phase: str | None = None
    substrate_variant: Variant | None = None

    @property
    def event(self) -> str:
        return self.scenario.change_type or str(self.scenario.change.get("operation"))

    @property
    def draw(self) -> int | None:
        return self.scenario.randomization.draw_id if self.scenario.randomization else None

    @property
    def source(self) -> str:
        if self.substrate_variant:
            return self.substrate_variant.benchmark
        return "LIBERO-Plus" if self.substrate_category else "LIBERO"


class Header(_Strict):
    arms: tuple[str, str]
    query_interval: Count
    scoring_track: str
    substrate: str | None = None
    profile: str | None = None
    source_benchmark_commit: str | None = None
    selection_contract: str | None = None


class Manifest(_Strict):
    benchmark_id: str
    benchmark_version: str
    protocol: Header
    cases: Annotated[list[Case], Meta(min_length=1, max_length=MAX_CASES)]


def load_manifest(given: Mapping[str, Any] | str | Path) -> Manifest:
    source = "The manifest" if isinstance(given, Mapping) else given
    content = given if isinstance(given, Mapping) else read_json(Path(given).expanduser())
    manifest = validated(content, Manifest, f"{source} is not a manifest of events")
    for case_id, same in grouped(manifest.cases, lambda case: case.case_id).items():
        if len(same) > 1:
            raise InvalidValueError(f"{source} has two cases {case_id!r}.")
    return manifest


def changes_of(scenario: CaseScenario) -> tuple[Change, list[str]]:
    """The change, and the objects that are hidden until then."""
    if scenario.trigger.type != "on_proximity" or scenario.trigger.distance_m is None:
        raise InvalidValueError("Only the trigger on_proximity, with distance_m, is supported.")
    if (operation := scenario.change.get("operation")) not in _OPERATIONS:
        raise InvalidValueError(f"The operation {operation!r} is not supported.")
    given, schema = (scenario.change, scenario.setup), tuple[Change, list[RemoveObject]]
    change, setup = validated(given, schema, "Its change or setup is wrong")
    return change, [step.object for step in setup]


def stable_number(*parts: object) -> int:
    """32 bits that depend on nothing but the parts."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4])


def lite_cases(cases: Sequence[Case]) -> list[Case]:
    """A tenth of each event and source, spread evenly over the draws and suites."""

    def order(case: Case) -> tuple[int, str, int]:
        return case.draw or 0, case.task_suite_name, stable_number(_LITE_SEED, case.case_id)

    chosen = set()
    for stratum in grouped(cases, lambda case: (case.event, case.source)).values():
        stratum, count = sorted(stratum, key=order), max(1, round(len(stratum) / 10))
        chosen |= {stratum[(2 * k + 1) * len(stratum) // (2 * count)].case_id for k in range(count)}
    return [case for case in cases if case.case_id in chosen]
