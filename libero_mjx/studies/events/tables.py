"""Lays out a manifest's change as an `Event`, for one task of an env."""

import dataclasses
import math
from typing import Any

import mujoco
import numpy as np

from libero_mjx._jax.tables import pad_to
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, unknown
from libero_mjx.scene.layout import layout_of
from libero_mjx.studies.events import manifest
from libero_mjx.studies.events.event import Event, checked_strength

_ORIGIN = -1


def event_table(
    scenario: manifest.CaseScenario,
    spec: TaskSpec,
    model: mujoco.MjModel,
    objects: int,
    strength: float,
) -> Event:
    """`objects` is how many the env's states are padded to."""
    change, hidden = manifest.changes_of(scenario)
    movable = {name: index for index, name in enumerate(spec.object_names)}
    fixtures = {name: objects + index for index, name in enumerate(layout_of(spec).fixture_names)}
    entities = movable | fixtures

    def index(name: object, among: dict[str, int]) -> int:
        if str(name).lower() not in among:
            raise unknown("movable object" if among is movable else "entity", name, among)
        return among[str(name).lower()]

    joints = [model.joint(f"{name}_joint0") for name in movable]
    event = _null_event(objects)
    fields: dict[str, Any] = {
        "strength": checked_strength(strength),
        "trigger": index(scenario.trigger.value, entities),
        "trigger_distance": scenario.trigger.distance_m,
        "qpos_address": pad_to(np.array([joint.qposadr[0] for joint in joints]), (objects,)),
        "qvel_address": pad_to(np.array([joint.dofadr[0] for joint in joints]), (objects,)),
    }
    event.is_hidden[[index(name, movable) for name in hidden]] = True
    if isinstance(change, manifest.MoveObject):
        event.displacement[index(change.object, movable)] = change.delta_position_m
    placements = [change] if isinstance(change, manifest.Placement) else []
    for turn, one in enumerate(getattr(change, "placements", placements), start=1):
        row = index(one.object, movable)
        event.turn[row], event.keeps_height[row] = turn, one.preserve_initial_z
        if one.position_m:
            event.anchor[row], event.offset[row] = _ORIGIN, one.position_m
        else:
            event.anchor[row] = index(one.relative_to, entities)
            event.offset[row] = one.offset_m or 0
    fields |= _visual_fields(change)
    typed = {name: np.asarray(value, vars(event)[name].dtype) for name, value in fields.items()}
    return event.replace(**typed)


def _visual_fields(change: manifest.Change) -> dict[str, Any]:
    match change:
        case manifest.ShiftCamera(camera, position, yaw, fovy):
            if camera != "agentview":
                raise InvalidValueError(f"Only agentview can be shifted, not {camera!r}.")
            return {"camera_shift": [*position, math.radians(yaw), fovy]}
        case manifest.CorruptSensor(std, share, seed):
            return {"noise_std": std, "occlusion": share, "noise_seed": seed % 2**32}
        case manifest.SetLighting(scale):
            return {"light_change": scale - 1, "gain_change": -0.25 if scale < 1 else 0.25}
        case manifest.SetTheme(permutation, factors):
            return {"palette": np.eye(3)[list(permutation)] * np.c_[list(factors)], "repaints": 1}
    return {}


def _null_event(objects: int) -> Event:
    shapes: dict[str, Any] = {"view": 7, "camera_shift": 5, "palette": (3, 3)}
    shapes |= dict.fromkeys(("offset", "displacement"), (objects, 3))
    whole = dict.fromkeys(("qpos_address", "qvel_address", "turn", "anchor"), np.int32)
    flags = dict.fromkeys(("is_hidden", "keeps_height"), bool)
    shapes |= dict.fromkeys((*whole, *flags, "height"), objects)
    types: dict[str, Any] = whole | flags | {"trigger": np.int32, "noise_seed": np.uint32}
    names = [field.name for field in dataclasses.fields(Event)]
    fields: dict = {name: np.zeros(shapes.get(name, ()), types.get(name, "f4")) for name in names}
    return Event(**fields)
