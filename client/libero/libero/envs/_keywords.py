"""The keywords of upstream's envs."""

from __future__ import annotations

import dataclasses
from typing import Any, Iterator, Mapping, NamedTuple

from libero.libero._errors import InvalidValueError, not_covered

_SEGMENTATIONS = ("instance", "class", "element")
# These change nothing that a script can see here.
_IGNORED = {
    "has_offscreen_renderer", "render_camera", "render_gpu_device_id", "renderer_config",
    "reward_shaping",
}  # fmt: skip
# These are covered only at upstream's defaults, however they are spelt.
_FIXED: dict[str, tuple[Any, ...]] = {
    "robots": (["Panda"], ("Panda",)),
    "env_configuration": ("default",),
    "gripper_types": ("default",),
    "initialization_noise": (None,),
    "has_renderer": (False,),
    "render_collision_mesh": (False,),
    "render_visual_mesh": (True,),
    "renderer": ("mujoco",),
}


class View(NamedTuple):
    """One picture of an observation."""

    key: str
    camera: str
    size: tuple[int, int]
    kind: str


@dataclasses.dataclass(frozen=True)
class EnvKeywords:
    controller: str = "OSC_POSE"
    use_delta: bool = True
    control_freq: float = 20
    use_camera_obs: bool = True
    use_object_obs: bool = True
    horizon: int = 1000
    ignore_done: bool = False
    hard_reset: bool = True
    reward_scale: float | None = 1.0
    camera_names: Any = ("agentview", "robot0_eye_in_hand")
    # Each of these is one value, or a list with one for each camera.
    camera_heights: Any = 128
    camera_widths: Any = 128
    camera_depths: Any = False
    camera_segmentations: Any = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> EnvKeywords:
        names = {field.name for field in dataclasses.fields(cls)}
        for name in keywords.keys() - names - _IGNORED:
            if keywords[name] not in _FIXED.get(name, ()):
                raise not_covered(f"The argument {name}={keywords[name]!r}")
        return cls(**{name: keywords[name] for name in keywords.keys() & names})

    @property
    def cameras(self) -> list[str]:
        return _listed(self.camera_names)

    def of_cameras(self) -> dict[str, list[Any]]:
        """Each with one entry for each camera."""
        names = ("camera_names", "camera_heights", "camera_widths", "camera_depths")
        return {name: self._for_each_camera(getattr(self, name)) for name in names}

    def views(self) -> Iterator[View]:
        if not self.use_camera_obs:
            return
        # A flat list of segmentations is for every camera; a nested one has an entry for each.
        labels = self.camera_segmentations
        is_nested = any(isinstance(entry, (list, tuple)) for entry in _listed(labels))
        for camera, height, width, has_depth, kinds in zip(
            *self.of_cameras().values(), self._for_each_camera(labels if is_nested else [labels])
        ):
            size = height, width
            yield View(f"{camera}_image", camera, size, "rgb")
            if has_depth:
                yield View(f"{camera}_depth", camera, size, "depth")
            for kind in filter(None, _listed(kinds)):
                if kind not in _SEGMENTATIONS:
                    raise not_covered(f"The segmentation {kind!r}")
                yield View(f"{camera}_segmentation_{kind}", camera, size, kind)

    def _for_each_camera(self, value: Any) -> list[Any]:
        values, count = _listed(value), len(self.cameras)
        if len(values) not in (1, count):
            raise InvalidValueError(f"{value!r} needs one entry for each of {self.cameras}.")
        return values if len(values) == count else values * count


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]
