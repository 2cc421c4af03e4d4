"""Users' own object categories, read from folders of robosuite-style MJCF."""

import functools
import math
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, MissingFileError, suggest
from libero_mjx.scene.arenas import ARENAS, arena_of
from libero_mjx.scene.categories import CATEGORIES, PLUS_FILES, PLUS_YAW, PRO_CATEGORIES, Category
from libero_mjx.scene.parts import load_parts, local_files

VARIABLE = "LIBERO_MJX_OBJECTS"
_SITES = ("bottom_site", "top_site", "horizontal_radius_site")
# Where upstream's turn of pi/2 about x leaves a HOPE object, as it stores xyzw as wxyz.
_HOPE_UPRIGHT, _HOPE_YAW = (1.0, 0.0, 0.0, 0.0), math.pi / 2

_registered: dict[str, Category] = {}


def register_objects(
    folder: str | os.PathLike[str],
    *,
    upright: Sequence[float] = _HOPE_UPRIGHT,
    yaw: float | tuple[float, float] = _HOPE_YAW,
) -> tuple[str, ...]:
    """Lets task files in this process name new object categories, and returns the names.

    A stock category is passed over, never replaced. If any file is wrong, none is registered.

    Args:
        folder: Holds `<name>/<name>.xml` for each category, or is one such folder.
        upright: A sampled start turns the object by this quaternion (wxyz),
        yaw: and then about the vertical, by this angle or by one drawn from this range (radians).
    """
    quat = _numbers(upright, (4,), "upright must be a quaternion: four numbers, wxyz")
    if not quat.any():
        raise InvalidValueError("upright must be a quaternion, and cannot be all zeros.")
    low, high = _numbers(yaw, (2,), "yaw must be an angle, or a range of two").tolist()
    found = _read_folder(Path(folder), tuple((quat / np.linalg.norm(quat)).tolist()), (low, high))
    _registered.update(found)
    return tuple(found)


def registered() -> dict[str, Category]:
    """The users' categories as a picklable value, for `restore` in another process."""
    return _named_by_variable(os.environ.get(VARIABLE, "")) | _registered


def restore(categories: Mapping[str, Category]) -> None:
    """Goes back to what `registered` gave. The files must be at the same paths."""
    kept = dict(categories)
    _registered.clear()
    _registered.update(kept)


def missing_categories(spec: TaskSpec) -> tuple[str, ...]:
    """The categories in a task that are neither stock nor registered, in the file's order."""
    known = {*CATEGORIES, *_not_stock(spec), arena_of(spec).workspace_category}
    return tuple(dict.fromkeys(c for c in spec.entity_categories.values() if c not in known))


def category_of(spec: TaskSpec, entity: str) -> Category:
    name = spec.entity_categories[entity]
    if category := CATEGORIES.get(name) or _not_stock(spec).get(name):
        return category
    others = ", ".join(repr(other) for other in missing_categories(spec) if other != name)
    raise spec.category_locations[entity].error(
        f"Unknown object category {name!r}. {suggest(name, [*CATEGORIES, *registered()])} "
        f"{others and f'Also unknown: {others}. '}"
        f"Add objects of your own with register_objects or {VARIABLE}."
    )


def _not_stock(spec: TaskSpec) -> dict[str, Category]:
    """A fork's task has the fork's objects. In any other, the user's own come first."""
    if spec.origin and (assets := spec.origin.assets):
        return {
            name: Category(f"{assets}/{file}", yaw=PLUS_YAW) for name, file in PLUS_FILES.items()
        }
    return registered() | PRO_CATEGORIES if spec.fork == "pro" else PRO_CATEGORIES | registered()


@functools.cache
def _named_by_variable(folders: str) -> dict[str, Category]:
    found: dict[str, Category] = {}
    for folder in filter(None, reversed(folders.split(os.pathsep))):  # the first wins, as in PATH
        found |= _read_folder(Path(folder), _HOPE_UPRIGHT, (_HOPE_YAW, _HOPE_YAW))
    return found


def _numbers(given: object, shape: tuple[int], rule: str) -> np.ndarray:
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if shape == (2,) and not values.ndim:
        values = np.repeat(values, 2)
    if values.shape != shape or not np.isfinite(values).all():
        raise InvalidValueError(f"{rule}, not {given!r}.")
    return values


def _read_folder(
    folder: Path, upright: tuple[float, ...], yaw: tuple[float, float]
) -> dict[str, Category]:
    folder = folder.expanduser().absolute()
    if not folder.is_dir():
        raise MissingFileError(f"There is no folder of objects {folder}.")
    candidates = (inner / f"{inner.name}.xml" for inner in (folder, *sorted(folder.iterdir())))
    files = {file.stem.lower(): file for file in candidates if file.is_file()}
    if not files:
        raise MissingFileError(f"{folder} holds no object: each is a file <name>/<name>.xml.")
    stock = {*CATEGORIES, *(arena.workspace_category for arena in ARENAS.values())}
    if files.keys() <= stock:
        raise InvalidValueError(
            f"{folder} holds only stock categories ({', '.join(files)}), which cannot be "
            "replaced. Give yours another name."
        )
    return {
        name: Category(_checked(file), upright=upright, yaw=yaw)
        for name, file in files.items()
        if name not in stock
    }


def _checked(path: Path) -> str:
    """Finds now what would otherwise go wrong in the middle of a whole scene."""

    def wrong(problem: str) -> InvalidValueError:
        return InvalidValueError(f"{path}: {problem}")

    file = path.as_posix()
    if re.search(r"[\s();]", path.stem):
        raise wrong("A task file cannot spell a name that holds a space, a bracket or ';'.")
    (drawn,) = load_parts([file], visuals=True)
    local_files(drawn.asset_files().values())
    body = drawn.root.find("worldbody/body/body[@name='object']")
    if body is None:
        raise wrong('It needs <worldbody><body><body name="object">, as robosuite\'s objects have.')
    for name in _SITES:
        site = drawn.root.find(f"worldbody/body/site[@name='{name}']")
        if site is None or len(site.get("pos", "").split()) != 3:
            raise wrong(f'It needs <site name="{name}" pos="x y z"/> beside the body "object".')
    kinds = {joint.get("type", "hinge") for joint in body.iter("joint")}
    if body.find("joint") is not None or body.find(".//freejoint") is not None:
        raise wrong('The body "object" can have no joint: the scene adds the free one.')
    if not kinds <= {"hinge", "slide"}:
        raise wrong("Its joints can only be hinges and slides.")
    for section in ("tendon", "equality", "contact"):
        if drawn.root.find(f"{section}/*") is not None:
            warnings.warn(f"{path}: no engine reads its <{section}> section.", stacklevel=1)
    try:
        model = load_parts([file], visuals=False)[0].to_spec().compile()
    except ValueError as error:
        raise wrong(f"MuJoCo refuses it. {str(error).strip()}") from None
    if not model.body("object").subtreemass[0] > 0:
        raise wrong("It has no mass. It needs a geom in group 0, which is the one that collides.")
    return file
