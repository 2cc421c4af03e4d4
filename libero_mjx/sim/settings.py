"""Everything that a `Simulator` is built from."""

import dataclasses

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.control.settings import ControlSettings
from libero_mjx.errors import InvalidValueError
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.protocols import Protocol
from libero_mjx.render.cameras import CameraSettings
from libero_mjx.sim.extra_obs import BoundObs
from libero_mjx.sim.start_bank import StartSettings

# An engine's goes up whenever the same calls start to give other results on it.
BEHAVIOUR_VERSIONS = {"fused": 3, "mjx": 3, "cpu": 3}


@dataclasses.dataclass(frozen=True)
class SimulatorSettings:
    specs: tuple[TaskSpec, ...]
    protocol: Protocol
    starts: StartSettings
    engine: EngineSettings
    cameras: CameraSettings
    control: ControlSettings = dataclasses.field(default_factory=ControlSettings)
    extra_obs: BoundObs | None = None
    delayed_obs: bool = False
    masks_objects: bool = True  # whether `obs` holds `object_mask`
    mixes_scenes: bool = True  # whether one batch may hold several
    only: frozenset[int] | None = None  # the ids of the tasks to load, if not all

    def __post_init__(self) -> None:
        if self.delayed_obs not in (True, False):
            raise InvalidValueError(f"delayed_obs must be True or False, not {self.delayed_obs!r}.")
        if self.delayed_obs and self.control.control_freq != ControlSettings().control_freq:
            raise InvalidValueError(
                "delayed_obs needs control_freq=20. At other rates, upstream's delay can drift."
            )
