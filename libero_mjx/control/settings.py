"""Which of robosuite's controllers drives the arm, and how often. Importing this loads no JAX."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

from libero_mjx.errors import InvalidValueError, unknown

TIMESTEP = 0.002
# The length of each one's action, of which the last value is the gripper's.
CONTROLLERS = {
    "osc_pose": 7,
    "osc_position": 4,
    "joint_position": 8,
    "joint_velocity": 8,
    "joint_torque": 8,
}
_LEAST_FREQUENCY = 0.1


@dataclasses.dataclass(frozen=True)
class ControlSettings:
    """The defaults are LIBERO's."""

    controller: str = "osc_pose"
    control_freq: float = 20

    def __post_init__(self) -> None:
        name, rate = str(self.controller).lower(), self.control_freq
        if name not in CONTROLLERS:
            raise unknown("controller", self.controller, CONTROLLERS)
        is_number = isinstance(rate, numbers.Real) and not isinstance(rate, bool)
        if not (is_number and _LEAST_FREQUENCY <= rate <= 1 / TIMESTEP):
            raise InvalidValueError(
                f"control_freq must be from {_LEAST_FREQUENCY} to {1 / TIMESTEP:g}, not {rate!r}."
            )
        object.__setattr__(self, "controller", name)
        object.__setattr__(self, "control_freq", int(rate) if rate == int(rate) else float(rate))

    def __str__(self) -> str:
        return f"{self.controller} at {self.control_freq} Hz"

    @classmethod
    def among(cls, settings: Mapping[str, Any]) -> "ControlSettings":
        return cls(**{name: settings[name] for name in vars(cls()) if name in settings})

    @property
    def action_size(self) -> int:
        return CONTROLLERS[self.controller]

    @property
    def substeps(self) -> int:
        """Rounded down, as in robosuite, so a step at 30 Hz lasts 32 ms."""
        return int(1 / self.control_freq / TIMESTEP)

    @property
    def seconds(self) -> float:
        return self.substeps * TIMESTEP

    def require_default(self, user: str) -> None:
        if self != ControlSettings():
            raise InvalidValueError(f"{user} needs {ControlSettings()}, not {self}.")
