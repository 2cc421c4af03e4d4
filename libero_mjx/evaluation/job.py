"""Everything that a process needs in order to run a sweep's trials."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.evaluation.programs import Cadence, Sight
from libero_mjx.evaluation.scenario import Scenario
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.policies.host import HostPolicy
from libero_mjx.policies.policy import Policy
from libero_mjx.protocols import Protocol
from libero_mjx.render.cameras import CameraSettings
from libero_mjx.start_bank import StartSettings
from libero_mjx.steppable import tasks_of
from libero_mjx.suite import Suite
from libero_mjx.tasks import Tasks

# A sampled start is seed mod this.
SAMPLED_STARTS = 1000


@dataclasses.dataclass(frozen=True)
class Job:
    specs: tuple[TaskSpec, ...]
    instructions: tuple[str, ...]
    protocol: Protocol
    starts: StartSettings
    engine: EngineSettings
    renderer: str
    scenario: Callable[[Suite], Scenario]
    policy: Policy | HostPolicy | None  # None is the expert
    checkpoints: Mapping[str, Any]  # parameters, by name
    sight: Sight
    cadence: Cadence
    seed: int
    batch_size: int | None
    # Jobs that differ only in their policy may share this, and so compile once.
    compiled: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def cached(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self.compiled:
            self.compiled[key] = make()
        return self.compiled[key]

    def release(self) -> None:
        """Frees the meshes and textures, which JAX's caches would keep."""
        for made in self.compiled.values():
            if isinstance(made, Suite):
                tasks_of(made).cameras.release()
        self.compiled.clear()

    def with_engine(self, **changes: Any) -> "Job":
        return dataclasses.replace(self, engine=dataclasses.replace(self.engine, **changes))

    def make_suite(self) -> Suite:
        cameras = CameraSettings(None, self.sight.size, self.renderer)
        parts = self.specs, self.protocol, self.starts, self.engine, cameras
        return self.cached(self.engine, lambda: Suite(Tasks(*parts, mask_objects=True)))
