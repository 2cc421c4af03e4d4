"""The scene's XML, which scripts store with a demonstration and later reset from."""

import functools
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from pathlib import Path

import mujoco
import numpy as np

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError
from libero_mjx.scene.compiler import build_scene, root_body
from libero_mjx.scene.layout import layout_of
from libero_mjx.training.recorded_task import with_recorded_entities

_CAMERA_FIELDS = {"pos": "0 0 0", "quat": "1 0 0 0", "fovy": "45"}
# MuJoCo writes six digits.
_SAME = 1e-5


def model_xml(spec: TaskSpec, fixture_poses: np.ndarray, cameras: Mapping[str, dict]) -> str:
    """`cameras` has the `pos`, `quat` and `fovy` of each."""
    root = ET.fromstring(_own_xml(spec))
    fixtures = zip(layout_of(spec).fixture_names, fixture_poses, strict=True)
    changed = {("body", root_body(name)): {"pos": x[:3], "quat": x[3:]} for name, x in fixtures}
    changed |= {("camera", name): fields for name, fields in cameras.items()}
    for element in root.iter():
        for key, values in changed.get((element.tag, element.get("name", "")), {}).items():
            element.set(key, " ".join(map(str, np.ravel(values))))
    return ET.tostring(root, encoding="unicode")


def parse(text: str | bytes) -> ET.Element:
    try:
        return ET.fromstring(text)
    except ET.ParseError as error:
        raise InvalidValueError(f"The model is not valid XML: {error}.") from None


def task_in(root: ET.Element, spec: TaskSpec) -> TaskSpec:
    return with_recorded_entities(spec, root, Path("The model"))


def fixture_poses_in(root: ET.Element, spec: TaskSpec) -> np.ndarray:
    bodies, poses = {body.get("name"): body for body in root.iter("body")}, []
    for name in map(root_body, layout_of(spec).fixture_names):
        if name not in bodies:
            raise InvalidValueError(f"The model lacks the body {name!r}, so it is of another task.")
        poses.append(np.hstack([_numbers(bodies[name], key) for key in ("pos", "quat")]))
    return np.reshape(poses, (-1, 7))


def cameras_in(root: ET.Element, model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """`model`'s arrays, with the values of each of its cameras that the XML has too."""
    arrays = {f"cam_{key}": getattr(model, f"cam_{key}").copy() for key in _CAMERA_FIELDS}
    for camera in root.iter("camera"):
        index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, camera.get("name", ""))
        for key in _CAMERA_FIELDS if index >= 0 else ():
            values = _numbers(camera, key).reshape(np.shape(own := arrays[f"cam_{key}"][index]))
            if not np.allclose(values, own, rtol=_SAME, atol=_SAME):
                arrays[f"cam_{key}"][index] = values
    return arrays


def _numbers(element: ET.Element, key: str) -> np.ndarray:
    words, size = element.get(key, _CAMERA_FIELDS[key]).split(), len(_CAMERA_FIELDS[key].split())
    try:
        return np.array(words, float).reshape(size)
    except ValueError:
        name = element.get("name")
        raise InvalidValueError(f"The model's {key} of {name!r} is not {size} number(s).") from None


@functools.lru_cache(maxsize=1)
def _own_xml(spec: TaskSpec) -> str:
    return build_scene(spec, visuals=True).to_xml()
