"""How published evaluations start and end an episode."""

import dataclasses
from collections.abc import Mapping

from libero_mjx.errors import unknown

HOLD = (0.0,) * 7
HOLD_OPEN = (0.0,) * 6 + (-1.0,)


@dataclasses.dataclass(frozen=True)
class Protocol:
    name: str
    settle_steps: int
    settle_action: tuple[float, ...]
    step_limit: int | None  # settling excluded; for tasks outside `suite_step_limits`
    suite_step_limits: Mapping[str | None, int] = dataclasses.field(default_factory=dict)
    corrects_starts: bool = True

    def max_steps(self, suite_name: str | None) -> int | None:
        return self.suite_step_limits.get(suite_name, self.step_limit)


_OPENVLA_LIMITS: dict[str | None, int] = {
    "libero_spatial": 220,
    "libero_object": 280,
    "libero_goal": 300,
    "libero_10": 520,
    "libero_90": 400,
}

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("upstream", 5, HOLD, 600),
        Protocol("openpi", 10, HOLD_OPEN, 600, _OPENVLA_LIMITS),
        Protocol("openvla", 10, HOLD_OPEN, 600, _OPENVLA_LIMITS),
        Protocol("lerobot", 10, HOLD_OPEN, 500, _OPENVLA_LIMITS | {"libero_spatial": 280}),
        Protocol("raw", 0, HOLD, None, corrects_starts=False),
    )
}


def get_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]
