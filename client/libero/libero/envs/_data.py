"""`env.sim.data`."""

from __future__ import annotations

import functools
import re
from typing import Any

import numpy as np

from libero.libero._errors import InvalidValueError, Sealed
from libero.libero.envs._model import Model
from libero.libero.envs._simulation import STATE_FIELDS, Simulation
from libero.libero.envs._task import Snapshot

# What follows from the state: robosuite's name for each, and MuJoCo's.
_DERIVED = {
    **{f"body_{field}": field for field in ("xpos", "xquat", "xmat")},
    **{name: name for name in ("xpos", "xquat", "xmat", "xipos", "subtree_com", "cvel")},
    **{f"{kind}_{x}": f"{kind}_{x}" for kind in ("site", "geom", "cam") for x in ("xpos", "xmat")},
}
_GETTER = re.compile(r"get_(body|site|geom|camera)_(xpos|xquat|xmat|xvelp|xvelr|jacp|jacr)")


class Data(Sealed):
    """Worked out from the state when it is read, so a script that never looks pays nothing."""

    _known_as = "env.sim.data"

    def __init__(self, simulation: Simulation, model: Model) -> None:
        self._simulation, self._model = simulation, model
        self._snapshot: Snapshot | None = None
        self._known: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if name in STATE_FIELDS:
            return self._simulation.array(name)
        if name in _DERIVED:
            return self._derived(_DERIVED[name]).copy()
        if getter := _GETTER.fullmatch(name):
            return functools.partial(self._of_element, *getter.groups())
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in STATE_FIELDS:
            self._simulation.array(name)[...] = value
        elif name == "time":
            self._simulation.set_state([value, *self._simulation.flat_state()[1:]])
        else:
            super().__setattr__(name, value)

    @property
    def time(self) -> float:
        return float(self._simulation.read("time")[0])

    @property
    def ncon(self) -> int:
        return len(self._derived("contact")["dist"])

    @property
    def contact(self) -> Any:
        """One contact's fields, or a field of all contacts, as in MuJoCo."""
        fields = self._derived("contact")
        types = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
        return np.rec.fromarrays(list(fields.values()), dtype=types, shape=self.ncon)

    @property
    def sensordata(self) -> np.ndarray:
        """The force at the wrist, and then the torque."""
        own = self._simulation
        return own.task.remote.wrist_wrench(own.snapshot.state).ravel()

    def get_joint_qpos(self, name: str) -> Any:
        return self.qpos[_index(self._model.get_joint_qpos_addr(name))]

    def get_joint_qvel(self, name: str) -> Any:
        return self.qvel[_index(self._model.get_joint_qvel_addr(name))]

    def set_joint_qpos(self, name: str, value: Any) -> None:
        self._write(name, "qpos", self._model.get_joint_qpos_addr(name), value)

    def set_joint_qvel(self, name: str, value: Any) -> None:
        self._write(name, "qvel", self._model.get_joint_qvel_addr(name), value)

    def _write(self, name: str, field: str, address: int | tuple[int, int], value: Any) -> None:
        values, index = self._simulation.array(field), _index(address)
        if np.size(value) != (width := values[index].size):
            raise InvalidValueError(f"The {field} of {name} is {width} numbers, not {value!r}.")
        values[index] = np.reshape(value, values[index].shape)

    def _of_element(self, kind: str, field: str, name: str) -> np.ndarray:
        index, own = self._model.id_of(kind, name), self._simulation
        if field.startswith(("xvel", "jac")):
            jacobians = own.task.remote.jacobians(own.snapshot.state, kind, index)
            jacobian = jacobians[int(field.endswith("r"))]
            return jacobian @ own.read("qvel") if field.startswith("xvel") else jacobian
        values = getattr(self, f"{'cam' if kind == 'camera' else kind}_{field}")[index]
        return values.reshape(3, 3) if field == "xmat" else values

    def _derived(self, field: str) -> Any:
        own = self._simulation
        if (snapshot := own.snapshot) is not self._snapshot:
            self._snapshot, self._known = snapshot, {}
        if field.startswith("cam_"):  # they follow the model too
            return own.task.remote.data_field(snapshot.state, field, own.edits())
        if field not in self._known:
            self._known[field] = own.task.remote.data_field(snapshot.state, field, {})
        return self._known[field]


def _index(address: int | tuple[int, int]) -> int | slice:
    return slice(*address) if isinstance(address, tuple) else address
