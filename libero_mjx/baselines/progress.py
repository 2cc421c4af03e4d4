"""All that a run needs to go on from the end of a stage, as one file."""

import dataclasses
from pathlib import Path

import flax.serialization
import jax
import msgspec
import numpy as np

from libero_mjx._jax.tables import PyTree
from libero_mjx._util.files import write_atomically
from libero_mjx.baselines.learning import Learner
from libero_mjx.errors import InvalidValueError


@dataclasses.dataclass
class History:
    """Its mappings are by the number of the task that was being learnt."""

    done: list[str] = dataclasses.field(default_factory=list)  # names of stages
    best_rate: float = -1.0
    losses: dict[int, list[float]] = dataclasses.field(default_factory=dict)
    curves: dict[int, list[float]] = dataclasses.field(default_factory=dict)
    rates: dict[int, dict[int, float]] = dataclasses.field(default_factory=dict)  # on each task
    faults: int = 0


@dataclasses.dataclass
class Progress:
    learner: Learner
    moments: PyTree  # of the optimiser
    best: PyTree  # the variables of the earliest best evaluation
    history: History = dataclasses.field(default_factory=History)

    def save(self, file: Path) -> None:
        content = jax.device_get(self._arrays()) | {"history": msgspec.json.encode(self.history)}
        write_atomically(file, flax.serialization.to_bytes(content))

    def restored(self, file: Path) -> "Progress":
        like = self._arrays()
        try:
            stored = flax.serialization.from_bytes(like | {"history": b""}, file.read_bytes())
            history = msgspec.json.decode(stored.pop("history"), type=History)
            if jax.tree.map(np.shape, stored) != jax.tree.map(np.shape, like):
                raise ValueError("it holds another network")
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise InvalidValueError(
                f"{file} is damaged, so the run cannot resume: {error}"
            ) from None
        return Progress(**stored, history=history)

    def _arrays(self) -> dict[str, PyTree]:
        return {"learner": self.learner, "moments": self.moments, "best": self.best}
