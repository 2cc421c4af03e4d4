"""A demonstration as the columns that LeRobot and OpenPI train on."""

from typing import NamedTuple

import numpy as np

from libero_mjx.errors import InvalidValueError
from libero_mjx.training.demonstrations import Demonstration, check_demonstration


class Keys(NamedTuple):
    state: str
    action: str
    agentview: str
    eye_in_hand: str
    other_camera: str  # with a place for its name

    def of_camera(self, name: str) -> str:
        usual = {"agentview": self.agentview, "eye_in_hand": self.eye_in_hand}
        return usual.get(name.removeprefix("robot0_"), self.other_camera.format(name))


KEYS = {
    "lerobot": Keys(
        state="observation.state",
        action="action",
        agentview="observation.images.image",
        eye_in_hand="observation.images.image2",
        other_camera="observation.images.{}",
    ),
    "openpi": Keys("state", "actions", "image", "wrist_image", other_camera="{}_image"),
}
_STATE_PARTS = {"ee_states": 6, "gripper_states": 2}


def frames_of(index: int, demo: Demonstration, keys: Keys) -> dict[str, np.ndarray]:
    """Each row holds what a policy sees, and what it should then do."""
    check_demonstration(index, demo)
    if problem := _unfit(demo):
        raise InvalidValueError(f"Demonstration {index} cannot be written: {problem}.")
    # Both projects turn robosuite's frames by 180 degrees, which mirrors an upright picture.
    seen = {keys.of_camera(name): x[:, :, ::-1] for name, x in _pictures(demo).items()}
    seen[keys.state] = np.hstack([demo.obs[name] for name in _STATE_PARTS]).astype(np.float32)
    actions = _targets(demo)[int(demo.obs_after_action) :]
    return {key: rows[: len(actions)] for key, rows in seen.items()} | {keys.action: actions}


def _targets(demo: Demonstration) -> np.ndarray:
    return np.asarray(demo.actions if demo.labels is None else demo.labels, np.float32)


def _pictures(demo: Demonstration) -> dict[str, np.ndarray]:
    names = sorted(name for name in demo.obs if name.endswith("_rgb"))
    return {name.removesuffix("_rgb"): np.asarray(demo.obs[name]) for name in names}


def _unfit(demo: Demonstration) -> str | None:
    for name, width in _STATE_PARTS.items():
        if np.shape(demo.obs.get(name, ()))[1:] != (width,):
            return f"its obs lacks {name} of shape (T, {width}), which redraw_demonstrations adds"
    for name, x in _pictures(demo).items():
        if x.dtype != np.uint8 or x.shape[3:] != (3,) or not x.size:
            return f"{name}_rgb is {x.dtype} {x.shape}, not uint8 (T, height, width, 3)"
    numbers = [_targets(demo), *(demo.obs[name] for name in _STATE_PARTS)]
    if not all(np.isfinite(x).all() for x in numbers):
        return "it holds NaN or infinity"
    if demo.obs_after_action and len(demo.actions) == 1:
        return "its only observation is from after its only action"
    return None
