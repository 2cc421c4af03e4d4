"""Where a batch of a known size is simulated: on the GPU, or on the host beside it."""

import functools
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from libero_mjx._jax.devices import can_call_host, on_cpu
from libero_mjx._warp.cuda import warp_has_gpu

# In one pass. docs/gpu.md derives it. It is the same on every machine, since it picks the physics.
LEAST_ENVS_FOR_GPU = 512
_log = logging.getLogger("libero_mjx")


class Placement(NamedTuple):
    reason: str
    physics_on_host: bool = False
    all_on_host: bool = False  # goals, observations and pictures too, so nothing crosses the bus

    def applied_to(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `make`."""
        return dict(settings) | ({"on_host": True} if self.physics_on_host else {})

    def describe(self, engine: str) -> str:
        where = "the CPU" if self.physics_on_host or on_cpu() else "the GPU"
        return f"{engine}, on {where}: {self.reason}"

    def announce(self, engine: str) -> None:
        """Aloud only where there is a GPU, and so a choice."""
        _say_once(logging.INFO if on_cpu() else logging.WARNING, self.describe(engine))


def shares_a_pass(settings: Mapping[str, Any]) -> bool:
    """Whether the GPU would step all scenes at once. If not, a batch counts scene by scene."""
    return settings.get("engine") == "fused"


def place(envs: int, settings: Mapping[str, Any], calls_users_jax: bool = False) -> Placement:
    """For `envs` in one pass, with the `settings` of `make`. The user's JAX keeps its GPU."""
    engine = settings.get("engine", "auto")
    if engine == "mjx" or (on_cpu() and engine != "auto"):
        return Placement("it was asked for")
    if on_cpu():
        return Placement("JAX uses no GPU")
    if not can_call_host():
        return Placement("JAX_PLATFORMS leaves out the CPU")

    batch = f"a batch of {envs:,}" + ("" if shares_a_pass(settings) else " in one scene")
    if engine == "cpu" or settings.get("on_host"):
        reason = "it was asked for"
    elif envs < LEAST_ENVS_FOR_GPU:
        reason = f"{batch} is too small for a GPU, which is used from {LEAST_ENVS_FOR_GPU}"
    elif not warp_has_gpu():
        reason = "Warp cannot use JAX's device, as `libero-mjx doctor` explains"
    else:
        return Placement(f"{batch} is large enough for a GPU")
    traces_rays = str(settings.get("renderer")).startswith("warp")
    return Placement(reason, True, all_on_host=not (calls_users_jax or traces_rays))


@functools.lru_cache(maxsize=1)  # scripts make one env after another
def _say_once(level: int, text: str) -> None:
    _log.log(level, "libero_mjx: simulating with %s.", text)
