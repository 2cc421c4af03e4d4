"""The name of a task of LIBERO-Plus says what is perturbed."""

import re
from typing import NamedTuple

from libero_mjx.errors import InvalidValueError

SUITES = ("libero_spatial", "libero_object", "libero_goal", "libero_10")
# In the order of the leaderboard, and by its headings.
CATEGORIES = {
    "camera": "Camera Viewpoints",
    "robot": "Robot Initial States",
    "language": "Language Instructions",
    "light": "Light Conditions",
    "background": "Background Textures",
    "noise": "Sensor Noise",
    "layout": "Objects Layout",
}
UNMOVED = (0, 0, 100, 0, 0)
ROBOT_STARTS, NOISES = 500, 50

_EDITS = {"language": "language", "light": "light", "table": "background", "tb": "background"}
_NAME = re.compile(
    r"(\w+?)(_(language|light|table|tb|add)_\d+|(?:_moved)?_level\d+_sample\d+)?"
    r"(?:_view((?:_-?\d{1,4}){5})_initstate_(\d{1,4})(?:_noise_(\d{1,4}))?)?",
    re.ASCII,
)


class PlusName(NamedTuple):
    stock_task: str
    edit: str  # the suffix of its own task file, if it has one
    category: str  # a key of `CATEGORIES`
    view: tuple[int, ...]
    robot_start: int
    noise: int

    def own_files(self, suite: str) -> dict[str, str]:
        """Those that the stock task does not give it, by their kind of folder."""
        stem = f"{suite}/{self.stock_task}{self.edit}"
        files = {"bddl_files": f"{stem}.bddl"} if self.edit else {}
        if self.category == "layout":
            files["init_files"] = f"libero_newobj/{stem}.pruned_init"
        return files


def stock_part(name: str) -> str:
    """The name without its suffix."""
    return parts[1] if (parts := _NAME.fullmatch(name)) else name


def parse_name(name: str) -> PlusName:
    if not (parts := _NAME.fullmatch(name)):
        raise InvalidValueError(f"{name!r} is no name of a task of LIBERO-Plus.")
    stock_task, edit, kind, view, robot_start, noise = parts.groups("")
    if int(robot_start or 0) > ROBOT_STARTS or int(noise or 0) > NOISES:
        raise InvalidValueError(
            f"LIBERO-Plus has {ROBOT_STARTS} robot starts and {NOISES} noises, so no {name!r}."
        )
    if edit:
        category = _EDITS.get(kind, "layout")
    else:
        category = "noise" if int(noise or 0) else "robot" if int(robot_start or 0) else "camera"
    angles = tuple(map(int, view.split("_")[1:])) or UNMOVED
    return PlusName(stock_task, edit, category, angles, int(robot_start or 0), int(noise or 0))
