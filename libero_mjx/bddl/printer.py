"""Writes a `TaskSpec` as a task file that upstream and the parser both read back."""

from collections.abc import Iterable, Iterator

from libero_mjx.bddl.spec import RegionSpec, TaskSpec


def format_task(spec: TaskSpec) -> str:
    sections = [
        "(:domain robosuite)",
        f"(:language {spec.language_instruction})",
        _section("regions", map(_region, spec.regions.values())),
        _section("fixtures", _declarations(spec, fixtures=True)),
        _section("objects", _declarations(spec, fixtures=False)),
        _section("obj_of_interest", spec.objects_of_interest),
        _section("init", map(str, spec.initial_state)),
        _section("goal", [str(spec.goal)]),
        *filter(None, [spec.perturbation.config]),
    ]
    return "\n  ".join([f"(define (problem {spec.problem_name})", *sections]) + "\n)\n"


def _section(name: str, lines: Iterable[str]) -> str:
    return "\n    ".join([f"(:{name}", *lines]) + "\n  )"


def _declarations(spec: TaskSpec, fixtures: bool) -> Iterator[str]:
    by_category: dict[str, list[str]] = {}
    for name, category in spec.entity_categories.items():
        if (name in spec.fixture_names) == fixtures:
            by_category.setdefault(category, []).append(name)
    return (f"{' '.join(names)} - {category}" for category, names in by_category.items())


def _region(region: RegionSpec) -> str:
    def numbers(values: Iterable[float]) -> str:
        return f"({' '.join(repr(float(value)) for value in values)})"

    parts = [region.local_name, f"(:target {region.target})"]
    if region.ranges:
        parts.append(f"(:ranges ({' '.join(map(numbers, region.ranges))}))")
    if any(region.yaw_range):
        parts.append(f"(:yaw_rotation ({numbers(region.yaw_range)}))")
    if region.rgba != (0, 0, 1, 0):
        parts.append(f"(:rgba {numbers(region.rgba)})")
    return f"({' '.join(parts)})"
