"""Reads LIBERO-PRO's `:perturbation_config`. Values that a file leaves out are PRO's defaults."""

import difflib
import math
from collections.abc import Callable, Collection, Iterator
from typing import Any

import lark

from libero_mjx.bddl.perturbation import (
    Lights,
    Occluder,
    Paint,
    Perturbation,
    RuntimeMove,
    Shift,
    Vector,
)
from libero_mjx.bddl.spec import Location
from libero_mjx.errors import BddlError, suggest

_OFF = ("none", "default", "identity", "disabled", "off")
_NEVER = 2**31 - 1


class Section:
    """One `(:name (:key value ...) ...)`, in a task that has these objects and fixtures."""

    def __init__(
        self,
        node: lark.Tree,
        locate: Callable[[Any], Location],
        read_number: Callable[[lark.Token], float],
        objects: Collection[str],
        fixtures: Collection[str],
    ) -> None:
        self._node, self._locate, self._read_number = node, locate, read_number
        self.objects, self.entities = objects, [*objects, *fixtures]
        self.name = _key_of(node)
        self._values = {_key_of(setting): _words_of(setting) for setting in settings_in(node)}
        self._asked_for: set[str] = set()

    def __contains__(self, key: str) -> bool:
        self._asked_for.add(key)
        return key in self._values

    @property
    def is_active(self) -> bool:
        if (enabled := self.word("enabled", "true")) not in ("true", "false"):
            raise self.error(f"(:enabled ...) is true or false, not {enabled!r}.")
        return enabled == "true" and self.word("mode", "") not in _OFF and bool(self._values)

    def error(self, problem: str) -> BddlError:
        return self._locate(self._node).error(f"In (:{self.name} ...), {problem}")

    def refuse_misspelt_keys(self) -> None:
        """Call it once the section is read. PRO's files have other keys, that nothing reads."""
        absent = self._asked_for - self._values.keys()
        for key in self._values:
            if key not in self._asked_for and (
                near := difflib.get_close_matches(key, absent, 1, 0.8)
            ):
                raise self.error(f"(:{key} ...) is not known. Did you mean (:{near[0]} ...)?")

    def require(self, key: str, supported: str) -> None:
        if (given := self.word(key, supported)) != supported:
            raise self.error(f"only (:{key} {supported}) is supported, not {given!r}.")

    def word(self, key: str, default: str) -> str:
        return " ".join(self._values[key]).lower() if key in self else default

    def numbers(self, key: str, *default: float) -> Vector:
        if key not in self:
            return default
        if len(self._values[key]) != len(default):
            raise self.error(f"(:{key} ...) needs {len(default)} number(s).")
        return tuple(map(self._read_number, self._values[key]))

    def number(self, key: str, default: float) -> float:
        return self.numbers(key, default)[0]

    def quat(self, key: str, *default: float) -> Vector:
        if not (norm := math.hypot(*(quat := self.numbers(key, *default)))):
            raise self.error(f"(:{key} ...) cannot be all zeros.")
        return tuple(part / norm for part in quat)

    def names(self, *keys: str, among: Collection[str]) -> tuple[str, ...]:
        names = tuple(word.lower() for key in keys if key in self for word in self._values[key])
        for name in names:
            if name not in among:
                raise self.error(f"{name!r} cannot be used. {suggest(name, among)}")
        return names

    def entity(self, *keys: str, among: Collection[str]) -> str:
        if len(names := self.names(*keys, among=among)) != 1:
            raise self.error(f"(:{keys[0]} ...) needs one name.")
        return names[0]


def settings_in(node: lark.Tree) -> Iterator[lark.Tree]:
    return (x for x in node.children if isinstance(x, lark.Tree) and x.data == "setting")


def read_configuration(sections: list[Section], text: str) -> Perturbation:
    fields: dict[str, Any] = {"config": text}
    for section in filter(lambda section: section.is_active, sections):
        if section.name not in _READERS:
            raise section.error(f"nothing is supported. {suggest(section.name, _READERS)}")
        fields |= _READERS[section.name](section)
        section.refuse_misspelt_keys()
    return Perturbation(**fields)


def _key_of(node: lark.Tree) -> str:
    return str(node.children[0]).lower().removeprefix(":")


def _words_of(node: lark.Tree) -> list[lark.Token]:
    return list(node.scan_values(lambda x: isinstance(x, lark.Token) and x.type == "WORD"))


def _lighting(section: Section) -> dict[str, Any]:
    section.require("mode", "dark_lighting")
    return {"lights": Lights(*map(section.number, Lights._fields, (0.01, 0.22, 0.02)))}


def _observation(section: Section) -> dict[str, Any]:
    section.require("mode", "dark_noise")
    return {"brightness": section.number("brightness", 0.42), "noise": section.number("sigma", 24)}


def _camera(section: Section) -> dict[str, Any]:
    section.require("mode", "agentview_angle")
    section.require("name", "agentview")
    quat = section.quat("quat", 0.6099232, 0.3594558, 0.3594558, 0.6099232)
    return {"camera": section.numbers("pos", 0.48, 0.24, 1.62) + quat}


def _runtime_move(section: Section) -> dict[str, Any]:
    section.require("distance_metric", "xyz")
    entity = section.entity("object", among=section.entities)
    shift = Shift(entity, section.numbers("delta_xy", 0.1, 0.04), _least_length(section))
    if section.word("trigger", "step") == "step":
        return {"runtime_move": RuntimeMove(shift, -1.0, int(section.number("step", 80)))}
    section.require("trigger", "near_grasp")
    step = (
        0 if section.word("fallback_step", "") == "none" else section.number("fallback_step", 160)
    )
    distance = section.number("distance_threshold", 0.09)
    return {"runtime_move": RuntimeMove(shift, distance, int(step) if step > 0 else _NEVER)}


def _appearance(section: Section) -> dict[str, Any]:
    section.require("disable_material_texture", "true")
    if not (entities := section.names("targets", "target", among=section.entities)):
        raise section.error("(:targets ...) needs a name.")
    return {"paint": Paint(entities, section.numbers("rgba", 0.58, 0.45, 0.31, 1.0))}


def _placement(section: Section) -> dict[str, Any]:
    offset = section.numbers("offsets_xy", 0, 0)
    is_in_front = math.hypot(*offset) >= 0.06 and abs(math.atan2(offset[1], offset[0])) <= 1.2
    if section.numbers("front_direction", 1, 0) != (1, 0) or not is_in_front:
        raise section.error("only (:offsets_xy ...) of 0.06 or more towards +x is supported.")
    neighbour = None
    if "between_object" in section:
        name = section.entity("between_object", among=section.objects)
        neighbour = Shift(name, section.numbers("between_delta_xy", 0.14, 0))
    avoided = section.word("avoid_targets", "").split()
    occluder = Occluder(
        entity=section.entity("targets", "target", among=section.objects),
        reference=section.entity("reference", among=section.entities),
        offset=offset,
        least_offset=section.number("min_reference_distance", 0),
        lift=section.number("z_offset", 0),
        quat=section.quat("target_quat", 1, 0, 0, 0) if "target_quat" in section else None,
        avoided=tuple(name for name in avoided if name in section.objects),
        clearance=section.number("min_avoid_distance", 0),
        is_pinned=section.word("pin_targets", "false") == "true",
        neighbour=neighbour,
        crowding=section.number("min_between_distance", 0),
    )
    return {"occluder": occluder}


def _initial_pose(section: Section) -> dict[str, Any]:
    if "delta_xy" not in section:
        raise section.error("(:delta_xy ...) is needed.")
    entity = section.entity("target", among=section.entities)
    yaw = section.number("yaw", 0) if "yaw" in section else None
    delta = section.numbers("delta_xy", 0, 0)
    return {"initial_shift": Shift(entity, delta, _least_length(section), yaw)}


def _least_length(section: Section) -> float:
    return section.number("min_delta_norm", 0)


_READERS: dict[str, Callable[[Section], dict[str, Any]]] = {
    "lighting": _lighting,
    "observation": _observation,
    "camera": _camera,
    "runtime_move": _runtime_move,
    "object_appearance": _appearance,
    "object_placement": _placement,
    # PRO multiplies `mesh_scale` in a model that is compiled already, which changes nothing.
    "object_shape": lambda _: {},
    "initial_pose": _initial_pose,
}
