"""Everything that a process needs in order to run a sweep's trials."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.evaluation.programs import Cadence, Sight
from libero_mjx.evaluation.scenario import Scenario
from libero_mjx.policies.host import HostPolicy
from libero_mjx.policies.policy import Policy
from libero_mjx.protocols import Protocol
from libero_mjx.suite import Suite, make_suite

# A sampled start is seed mod this.
SAMPLED_STARTS = 1000


@dataclasses.dataclass(frozen=True)
class Job:
    specs: tuple[TaskSpec, ...]
    instructions: tuple[str, ...]
    protocol: Protocol
    policy: Policy | HostPolicy | None  # None is the expert
    checkpoints: Mapping[str, Any]  # parameters, by name
    sight: Sight
    cadence: Cadence
    seed: int
    batch_size: int | None
    suite_settings: Mapping[str, Any]
    scenario: Callable[[Suite], Scenario]
    # Jobs that differ only in their policy may share this, and so compile once.
    compiled: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def cached(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self.compiled:
            self.compiled[key] = make()
        return self.compiled[key]

    def with_suite_settings(self, **changes: Any) -> "Job":
        return dataclasses.replace(self, suite_settings={**self.suite_settings, **changes})

    def make_suite(self) -> Suite:
        protocol: Any = self.protocol
        return self.cached(
            tuple(self.suite_settings.items()),
            lambda: make_suite(self.specs, protocol=protocol, **self.suite_settings),
        )
