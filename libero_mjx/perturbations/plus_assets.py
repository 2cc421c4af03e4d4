"""Finds what a task of LIBERO-Plus needs of its 6.4 GB of assets, or says that it is missing."""

import dataclasses
from pathlib import Path

from libero_mjx.assets.manifest import entries
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import LiberoError
from libero_mjx.scene.arenas import Arena, arena_of, drawn_arena
from libero_mjx.scene.categories import PLUS_FILES
from libero_mjx.scene.parts import load_arena, load_parts, local_files

HOW_TO_GET = (
    "It needs LIBERO-Plus's assets. Unpack assets.zip (6.4 GB) of the Hugging Face dataset "
    "Sylvest/LIBERO-plus into your clone of Plus, as it says. Without a clone, set "
    "LIBERO_MJX_PLUS to the folder that holds `assets`."
)


def with_assets(spec: TaskSpec, assets: Path | None) -> TaskSpec:
    objects = [PLUS_FILES[name] for name in spec.entity_categories.values() if name in PLUS_FILES]
    if not objects and (not spec.perturbation.scenery or _is_stock(drawn_arena(spec))):
        return spec
    if assets is None:
        return _changed(spec, missing=HOW_TO_GET)
    found = _changed(spec, assets=assets.as_posix())
    try:
        parts = load_parts([(assets / file).as_posix() for file in objects], visuals=True)
        parts += [load_arena(drawn_arena(found), visuals=True)] if spec.perturbation.scenery else []
        local_files(file for part in parts for file in part.asset_files().values())
    except LiberoError as error:
        # A clone has a folder of assets before the archive is unpacked into it.
        is_unpacked = (assets / "new_objects").is_dir()
        return _changed(spec, missing=f"{error} {HOW_TO_GET}" if is_unpacked else HOW_TO_GET)
    if spec.perturbation.scenery and _solids_of(drawn_arena(found)) != _solids_of(arena_of(spec)):
        return _changed(found, changes_physics=True)
    return found


def _changed(spec: TaskSpec, **fields: str | bool) -> TaskSpec:
    assert spec.origin
    return dataclasses.replace(spec, origin=dataclasses.replace(spec.origin, **fields))  # type: ignore[arg-type]


def _is_stock(arena: Arena) -> bool:
    textures = (f"libero/assets/textures/{x}" for x in (arena.floor_texture, arena.wall_texture))
    return entries().keys() >= {arena.file, *textures}


def _solids_of(arena: Arena) -> list[tuple[str, dict[str, str]]]:
    """All that physics reads of an arena's file."""
    part = load_arena(arena, visuals=False)
    elements = [*part.find("worldbody").iter(), *part.asset_files()]
    return [
        (element.tag, {key: value for key, value in element.items() if key not in ("rgba", "file")})
        for element in elements
    ]
