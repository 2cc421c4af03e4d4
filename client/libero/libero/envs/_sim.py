"""`env.sim`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from libero.libero._errors import Sealed
from libero.libero.envs._data import Data
from libero.libero.envs._model import Model
from libero.libero.envs._simulation import Simulation

_GEOM = 5  # MuJoCo's number for that type of element


class SimState(NamedTuple):
    time: float
    qpos: np.ndarray
    qvel: np.ndarray

    def flatten(self) -> np.ndarray:
        return np.hstack(self)


class Sim(Sealed):
    _known_as = "env.sim"

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        model = Model(simulation)
        vars(self).update(model=model, data=Data(simulation, model))

    def get_state(self) -> SimState:
        read = self._simulation.read
        return SimState(self.data.time, read("qpos"), read("qvel"))

    def set_state(self, value: SimState) -> None:
        self._simulation.set_state(value.flatten())

    def set_state_from_flattened(self, value: Any) -> None:
        self._simulation.set_state(value)

    def reset(self) -> None:
        self.set_state(SimState(0.0, self.model.qpos0, np.zeros(self.model.nv)))

    def forward(self) -> None:
        """Every read is up to date already. A write that cannot be followed is refused here."""
        self._simulation.read("time")

    def render(
        self,
        width: int,
        height: int,
        *,
        camera_name: str,
        depth: bool = False,
        segmentation: bool = False,
        mode: str = "offscreen",
        device_id: int = -1,
    ) -> Any:
        own = self._simulation

        def draw(kind: str) -> np.ndarray:
            view = camera_name, (height, width), kind
            return own.task.remote.draw(own.snapshot.state, *view, False, own.edits())

        picture = draw("element" if segmentation else "rgb")
        if segmentation:
            picture = np.dstack([np.where(picture < 0, -1, _GEOM), picture]).astype(np.int32)
        return (picture, draw("depth")) if depth else picture
