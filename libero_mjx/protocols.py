"""How published evaluations start, show and end an episode."""

import dataclasses
import re
from collections.abc import Mapping

from libero_mjx.errors import unknown

HOLD = (0.0,) * 7
HOLD_OPEN = (0.0,) * 6 + (-1.0,)

STARTS = ("stored", "sampled")
# The axes of an upright picture that each convention reverses. robosuite's own frames are "raw",
# and "rot180" is those turned by 180 degrees: an upright picture, mirrored left to right.
IMAGE_CONVENTIONS = {"upright": (), "raw": (-3,), "rot180": (-2,)}


@dataclasses.dataclass(frozen=True)
class Protocol:
    name: str
    settle_steps: int
    settle_action: tuple[float, ...]
    step_limit: int | None  # settling excluded; for tasks outside `suite_step_limits`
    suite_step_limits: Mapping[str | None, int] = dataclasses.field(default_factory=dict)
    corrects_starts: bool = True
    starts: str = "stored"
    episodes: int = 50  # for each task
    image_size: int = 256
    image_convention: str = "rot180"
    actions_per_query: int | None = None  # None runs the whole of a policy's chunk
    is_published: bool = True

    def max_steps(self, suite_name: str | None) -> int | None:
        return self.suite_step_limits.get(stock_suite(suite_name), self.step_limit)


def stock_suite(suite_name: str | None) -> str | None:
    """That which a fork's suite is made from, and has the step limit of. Others stay."""
    found = re.match(r"\w+:(libero_(?:spatial|object|goal|10|90))(?![^_:])", suite_name or "")
    return found[1] if found else suite_name


_OPENVLA_LIMITS: dict[str | None, int] = {
    "libero_spatial": 220,
    "libero_object": 280,
    "libero_goal": 300,
    "libero_10": 520,
    "libero_90": 400,
}
_UPSTREAM = Protocol("upstream", 5, HOLD, 600, episodes=20, image_size=128, image_convention="raw")

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        _UPSTREAM,
        Protocol("openpi", 10, HOLD_OPEN, 600, _OPENVLA_LIMITS, actions_per_query=5),
        Protocol("openvla", 10, HOLD_OPEN, 600, _OPENVLA_LIMITS),
        Protocol("lerobot", 10, HOLD_OPEN, 500, _OPENVLA_LIMITS | {"libero_spatial": 280}),
        Protocol("groot", 0, HOLD, 720, starts="sampled", episodes=20, actions_per_query=8),
        dataclasses.replace(_UPSTREAM, name="boss", step_limit=400),
        Protocol(
            "raw",
            settle_steps=0,
            settle_action=HOLD,
            step_limit=None,
            corrects_starts=False,
            image_size=128,
            image_convention="upright",
            is_published=False,
        ),
    )
}


def get_protocol(name: str | Protocol) -> Protocol:
    if isinstance(name, Protocol):
        return name
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]
