"""Which engine runs, and how."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import mujoco
import numpy as np

from libero_mjx.batching import require_host
from libero_mjx.errors import InvalidTypeError, InvalidValueError, suggest, unknown
from libero_mjx.names import ENGINES, GRAPH_MODES
from libero_mjx.physics.cpu import CpuEngine
from libero_mjx.physics.engine import Engine
from libero_mjx.physics.host import HostScene


@dataclasses.dataclass(frozen=True)
class EngineSettings:
    """See docs/engines.md."""

    engine: str = "auto"
    max_contacts: int | None = None
    sleep: bool = True
    num_threads: int | None = None
    deterministic: bool = False
    graph_mode: str = "warp"

    @classmethod
    def from_arguments(cls, engine: str, others: Mapping[str, Any]) -> "EngineSettings":
        """`others` are the keywords that `make` does not name, so a misspelt one ends here."""
        names = [field.name for field in dataclasses.fields(cls)]
        for name in others.keys() - names:
            valid = [*names, "protocol", "bundle_root", "starts", "num_starts", "start_seed"]
            valid += ["cameras", "image_size", "renderer"]
            raise InvalidTypeError(f"Unknown argument {name!r}. {suggest(name, valid)}")
        return cls(engine, **others)

    def __post_init__(self) -> None:
        for name in ("sleep", "deterministic"):
            if (value := getattr(self, name)) not in (True, False):
                raise InvalidValueError(f"{name} must be True or False, not {value!r}.")
        if self.engine not in ENGINES:
            raise unknown("engine", self.engine, ENGINES)
        if self.graph_mode not in GRAPH_MODES:
            raise unknown("graph mode", self.graph_mode, GRAPH_MODES)
        for name, limit in (("max_contacts", 100_000), ("num_threads", 4096)):
            value = getattr(self, name)
            if value is not None and value not in range(1, limit + 1):
                raise InvalidValueError(
                    f"{name} must be a whole number from 1 to {limit}, not {value!r}."
                )

    @property
    def chosen(self) -> str:
        if self.engine != "auto":
            return self.engine
        return "mjx" if "cuda" in jax.devices()[0].client.platform_version.lower() else "cpu"

    def build(self, models: Sequence[mujoco.MjModel], scene_of_task: np.ndarray) -> Engine:
        if self.chosen == "cpu":
            require_host("The engine 'cpu'")
            scenes = [HostScene(model, self.sleep) for model in models]
            return CpuEngine(scenes, self.num_threads)
        # Imported late: Warp takes seconds to load.
        from libero_mjx.physics.mjx import MjxEngine, WarpScene

        return MjxEngine(
            [WarpScene(m, self.max_contacts, self.deterministic, self.graph_mode) for m in models],
            scene_of_task,
        )
