"""Reads and checks one object file of a user's."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path

import mujoco
import numpy as np

from libero_mjx.errors import InvalidValueError, LiberoError
from libero_mjx.scene.categories import Category, Interval
from libero_mjx.scene.joint_ranges import DEFAULTS, joint_ranges
from libero_mjx.scene.parts import Part, load_parts, local_files

_SITES = ("bottom_site", "top_site", "horizontal_radius_site")


def read_category(
    path: Path, upright: tuple[float, ...], yaw: Interval, hints: Mapping[str, object]
) -> Category:
    """`hints` has `grasp` and the joints' ranges. They add to the file's `<custom>` numerics."""
    part, model = _compiled(path)
    numerics = {x.get("name", ""): x.get("data", "") for x in part.root.findall("custom/numeric")}
    ranges: dict[str, object] = {
        name: data.split()
        for name, data in numerics.items()
        if name.rpartition(".")[2].lower() in (*DEFAULTS, "grasp")
    } | dict(hints)
    try:
        points = _points(ranges.pop("grasp", ()))
        states, starts = joint_ranges(model, ranges)
    except LiberoError as error:
        raise InvalidValueError(f"{path}: {error}") from None
    return Category(path.as_posix(), states, starts, upright, yaw, points)


def _points(given: object) -> tuple[tuple[float, ...], ...]:
    try:
        points = np.array(given, float).reshape(-1, 3)
    except (TypeError, ValueError):
        points = np.array([np.nan])
    if not np.isfinite(points).all():
        raise InvalidValueError(f"grasp must be three numbers for each point, not {given!r}.")
    return tuple(map(tuple, points.tolist()))


def _compiled(path: Path) -> tuple[Part, mujoco.MjModel]:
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
    return drawn, model
