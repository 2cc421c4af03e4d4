"""The six arenas. A task's problem name picks one. Lengths are in metres."""

import dataclasses
from collections.abc import Mapping

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import suggest

Vector = tuple[float, ...]
CameraPose = tuple[Vector, Vector]  # position, wxyz


@dataclasses.dataclass(frozen=True)
class Arena:
    file: str
    workspace_name: str  # what task files call the table or floor
    workspace_category: str
    workspace_body: str
    workspace_origin: Vector  # region rectangles are measured from here
    region_height: float  # of a region's site, above the workspace body
    fixture_height: float  # where upstream puts a fixture's `bottom_site`, above the origin
    robot_pos: Vector
    robot_on_pedestal: bool
    floor_texture: str
    wall_texture: str
    cameras: Mapping[str, CameraPose] = dataclasses.field(hash=False)
    # Set where upstream resizes the file's placeholder table.
    table_friction: Vector | None = None
    # Whether a start keeps an object's whole radius inside its region, or only its centre.
    keeps_objects_inside: bool = False


TABLE_HALF_SIZE = (0.5, 0.6, 0.025)
_ASSETS = "libero/assets"

_STEEP = (0.6380177736282349, 0.3048497438430786, 0.30484986305236816, 0.6380177736282349)
_SHALLOW = (0.6182166934013367, 0.3432307541370392, 0.3432314395904541, 0.6182177066802979)
_LEVEL = (0.56, 0.43, 0.43, 0.56)
_PAPER = (0.513, 0.353, 0.443, 0.645)
_GALLERY = {
    "galleryview": (
        (2.844547668904445, 2.1279684793440667, 3.128616846013882),
        (0.42261379957199097, 0.23374411463737488, 0.41646939516067505, 0.7702690958976746),
    )
}
_TABLE_CAMERAS: dict[str, CameraPose] = {
    "agentview": ((0.6586131746834771, 0.0, 1.6103500240372423), _STEEP),
    "frontview": ((1.0, 0.0, 1.48), _LEVEL),
    **_GALLERY,
}

_TABLETOP = Arena(
    file="libero/assets/scenes/libero_tabletop_base_style.xml",
    workspace_name="main_table",
    workspace_category="table",
    workspace_body="table",
    workspace_origin=(0.0, 0.0, 0.9),
    region_height=0.02,
    fixture_height=-0.04,
    robot_pos=(-0.66, 0.0, 0.912),
    robot_on_pedestal=True,
    floor_texture="light-gray-floor-tile.png",
    wall_texture="light-gray-plaster.png",
    cameras=_TABLE_CAMERAS,
    table_friction=(0.6, 0.005, 0.0001),
    keeps_objects_inside=True,
)
_LIVING_ROOM = Arena(
    file="libero/assets/scenes/libero_living_room_tabletop_base_style.xml",
    workspace_name="living_room_table",
    workspace_category="living_room_table",
    workspace_body="living_room_table",
    workspace_origin=(0.0, 0.0, 0.41),
    region_height=0.41,
    fixture_height=-0.014,
    robot_pos=(-0.51, 0.0, 0.42),
    robot_on_pedestal=False,
    floor_texture="seamless_wood_planks_floor.png",
    wall_texture="light-gray-plaster.png",
    cameras={
        "agentview": ((0.6065773716836134, 0.0, 0.96), _SHALLOW),
        "frontview": ((1.5, 0.0, 0.9), _LEVEL),
        **_GALLERY,
        "paperview": ((2.1, 0.735, 1.875), _PAPER),
    },
)

ARENAS = {
    "LIBERO_Tabletop_Manipulation": _TABLETOP,
    "LIBERO_Kitchen_Tabletop_Manipulation": dataclasses.replace(
        _TABLETOP,
        file="libero/assets/scenes/libero_kitchen_tabletop_base_style.xml",
        workspace_name="kitchen_table",
        workspace_category="kitchen_table",
        region_height=0.0,
        floor_texture="gray_ceramic_tile.png",
        wall_texture="yellow_linen_wall_texture.png",
        cameras=_TABLE_CAMERAS | {"paperview": ((2.1, 0.535, 2.075), _PAPER)},
        table_friction=(1.0, 0.005, 0.0001),
        keeps_objects_inside=False,
    ),
    "LIBERO_Study_Tabletop_Manipulation": dataclasses.replace(
        _TABLETOP,
        file="libero/assets/scenes/libero_study_base_style.xml",
        workspace_name="study_table",
        workspace_category="study_table",
        workspace_body="study_table",
        workspace_origin=(-0.2, 0.0, 0.867),
        region_height=0.867,
        robot_pos=(-0.75, 0.0, 0.912),
        cameras=_TABLE_CAMERAS
        | {
            "agentview": ((0.4586131746834771, 0.0, 1.6103500240372423), _STEEP),
            "paperview": ((2.1, 0.535, 2.075), _PAPER),
        },
        table_friction=None,
        keeps_objects_inside=False,
    ),
    "LIBERO_Floor_Manipulation": dataclasses.replace(
        _TABLETOP,
        file="libero/assets/scenes/libero_floor_base_style.xml",
        workspace_name="floor",
        workspace_category="floor",
        workspace_body="floor",
        workspace_origin=(0.0, 0.0, -0.035),
        fixture_height=-0.025,
        robot_pos=(-0.6, 0.0, 0.0),
        robot_on_pedestal=False,
        cameras={
            "agentview": ((0.8965773716836134, 5.216182733499864e-07, 0.65), _SHALLOW),
            "frontview": ((1.0, 0.0, 0.65), _LEVEL),
            **_GALLERY,
        },
        table_friction=None,
    ),
    "LIBERO_Living_Room_Tabletop_Manipulation": _LIVING_ROOM,
    "LIBERO_Coffee_Table_Manipulation": dataclasses.replace(
        _LIVING_ROOM,
        file="libero/assets/scenes/libero_coffee_table_base_style.xml",
        workspace_name="coffee_table",
        workspace_category="coffee_table",
        workspace_body="coffee_table",
        region_height=0.02,
        robot_pos=(-0.51, 0.0, 0.41),
        keeps_objects_inside=True,
        cameras={
            "agentview": ((1.5, 0.0, 0.9), _LEVEL),
            **_GALLERY,
            "canonical_agentview": ((0.5386131746834771, 0.0, 0.7903500240372423), _STEEP),
        },
    ),
}


def arena_of(spec: TaskSpec) -> Arena:
    for problem_name, arena in ARENAS.items():
        if problem_name.lower() == spec.problem_name.lower():
            return arena
    advice = suggest(spec.problem_name, ARENAS)
    if spec.problem_name.lower().startswith(tuple(f"{name.lower()}_" for name in ARENAS)):
        advice += f" If it is of LIBERO-Plus, name the task {spec.name!r} in place of its file."
    raise spec.problem_location.error(f"Unknown problem {spec.problem_name!r}. {advice}")


def drawn_arena(spec: TaskSpec) -> Arena:
    """With the scenery that LIBERO-Plus gives the task."""
    arena, scenery = arena_of(spec), spec.perturbation.scenery
    if scenery is None:
        return arena
    assets = (spec.origin and spec.origin.assets) or _ASSETS
    return dataclasses.replace(
        arena,
        file=f"{assets}/{scenery.file or arena.file.removeprefix(f'{_ASSETS}/')}",
        floor_texture=scenery.floor_texture or arena.floor_texture,
        wall_texture=scenery.wall_texture or arena.wall_texture,
    )
