"""What stands where in a task's scene, before any model is compiled."""

import dataclasses
import functools
import xml.etree.ElementTree as ET
from typing import NamedTuple

import numpy as np

from libero_mjx.bddl.spec import RegionSpec, TaskSpec
from libero_mjx.scene.arenas import Arena, arena_of, drawn_arena
from libero_mjx.scene.categories import Category
from libero_mjx.scene.objects import category_of
from libero_mjx.scene.parts import is_users, local_files

_RESERVED_NAMES = ("arena", "robot", "robot0", "gripper0", "mount0")
_REGION_HALF_HEIGHT = 0.007


@dataclasses.dataclass(frozen=True)
class Layout:
    """Everything that decides a task's physics. Tasks with equal layouts share one simulation."""

    arena: Arena
    objects: tuple[tuple[str, Category], ...]
    fixtures: tuple[tuple[str, Category], ...]  # without the workspace

    @property
    def fixture_names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.fixtures)

    @property
    def entities(self) -> dict[str, Category]:
        """The objects and then the fixtures, by name."""
        return dict(self.objects + self.fixtures)

    @property
    def is_stock(self) -> bool:
        files = self.arena.file, *(category.file for category in self.entities.values())
        return not any(map(is_users, files))


def layout_of(spec: TaskSpec) -> Layout:
    arena = drawn_arena(spec) if spec.origin and spec.origin.changes_physics else arena_of(spec)
    objects, fixtures = [], []
    for name, category in spec.entity_categories.items():
        if name in _RESERVED_NAMES:
            raise spec.category_locations[name].error(f"The name {name!r} is reserved.")
        if name not in spec.fixture_names:
            objects.append((name, category_of(spec, name)))
        elif category != arena.workspace_category:
            fixtures.append((name, category_of(spec, name)))
    return Layout(arena, tuple(objects), tuple(fixtures))


def workspace_regions(spec: TaskSpec) -> dict[str, RegionSpec]:
    """The regions that lie on the table or floor. Upstream goes by the region's name."""
    workspace = arena_of(spec).workspace_name
    regions = {name: region for name, region in spec.regions.items() if workspace in name}
    for name, region in regions.items():
        if not region.ranges:
            raise region.location.error(f"The region {name!r} needs (:ranges ...).")
    return regions


def region_box(arena: Arena, region: RegionSpec) -> tuple[np.ndarray, np.ndarray]:
    """Centre, on the workspace's body, and half sizes. Upstream takes the first rectangle."""
    low, high = np.reshape(region.ranges[0], (2, 2))
    centre = np.append((low + high) / 2 + arena.workspace_origin[:2], arena.region_height)
    return centre, np.append(np.maximum(abs(high - low) / 2, 1e-9), _REGION_HALF_HEIGHT)


def middle_fixture_poses(spec: TaskSpec) -> np.ndarray:
    return np.reshape([fixture_pose(spec, name) for name in layout_of(spec).fixture_names], (-1, 7))


def fixture_pose(
    spec: TaskSpec, fixture: str, rng: np.random.Generator | None = None
) -> np.ndarray:
    """Position and wxyz of a fixture: drawn from its region as upstream does, or the middle."""
    regions = workspace_regions(spec)
    placed_in = [
        regions[fact.target_name]
        for fact in spec.initial_state
        if fact.relation.lower() == "on"
        and fact.entity_name == fixture
        and fact.target_name in regions
    ]
    if not placed_in:
        return np.array([0.0, 0, 0, 1, 0, 0, 0])
    region, arena = placed_in[-1], arena_of(spec)
    xmin, ymin, xmax, ymax = region.ranges[rng.integers(len(region.ranges)) if rng else 0]
    low = np.array([xmin, ymin, region.yaw_range[0]])
    high = np.array([xmax, ymax, region.yaw_range[1]])
    x, y, yaw = low + (high - low) * (rng.random(3) if rng else 0.5)
    z = arena.fixture_height - extent_of(category_of(spec, fixture)).bottom
    position = np.add(arena.workspace_origin, (x, y, z))
    return np.array([*position, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])


class Extent(NamedTuple):
    """The cylinder that upstream places an object by. It is often far from the true shape."""

    radius: float
    bottom: float
    top: float


def extent_of(category: Category) -> Extent:
    # A user's file can change.
    return (_read_extent.__wrapped__ if is_users(category.file) else _read_extent)(category.file)


@functools.cache
def _read_extent(file: str) -> Extent:
    (path,) = local_files([file])
    root = ET.parse(path)

    def coordinate(name: str, axis: int) -> float:
        site = root.find(f"worldbody/body/site[@name='{name}_site']")
        return 0.0 if site is None else float(site.attrib["pos"].split()[axis])

    return Extent(coordinate("horizontal_radius", 0), coordinate("bottom", 2), coordinate("top", 2))
