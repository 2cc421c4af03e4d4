"""Everything that a `Simulator` is built from."""

import dataclasses

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.protocols import Protocol
from libero_mjx.render.cameras import CameraSettings
from libero_mjx.sim.start_bank import StartSettings

# Goes up whenever the same calls start to give other results.
BEHAVIOUR_VERSION = 2


@dataclasses.dataclass(frozen=True)
class SimulatorSettings:
    specs: tuple[TaskSpec, ...]
    protocol: Protocol
    starts: StartSettings
    engine: EngineSettings
    cameras: CameraSettings
    masks_objects: bool = True  # whether `obs` holds `object_mask`
