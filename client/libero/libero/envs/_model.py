"""`env.sim.model`."""

from __future__ import annotations

import functools
from types import SimpleNamespace
from typing import Any

from libero.libero._errors import Constants, Sealed
from libero.libero.envs._simulation import DRAWN_FIELDS, POSE_FIELDS, Simulation

_KINDS = ("body", "joint", "site", "geom", "camera", "light", "actuator", "mat")
_WRITABLE = {*POSE_FIELDS, *DRAWN_FIELDS}
# Physics would not follow a change to these, so they are read-only.
_READ_ONLY = {
    "nq", "nv", "nu", "nbody", "njnt", "nsite", "ngeom", "ncam", "nlight", "nmat", "qpos0",
    "body_parentid", "body_rootid", "body_mass", "body_inertia", "body_ipos", "body_subtreemass",
    "body_jntadr", "body_jntnum", "body_dofadr", "body_dofnum", "body_geomadr", "body_geomnum",
    "jnt_qposadr", "jnt_dofadr", "jnt_type", "jnt_range", "jnt_bodyid", "jnt_axis", "jnt_pos",
    "dof_damping", "actuator_ctrlrange",
    "site_bodyid", "site_size", "site_pos", "site_quat",
    "geom_bodyid", "geom_type", "geom_size", "geom_pos", "geom_quat", "geom_group", "geom_matid",
    "geom_rbound", "geom_friction", "geom_contype", "geom_conaffinity", "cam_bodyid",
}  # fmt: skip
_FREE_JOINT = 0


class Model(Sealed):
    """Bodies and joints have upstream's ids. Geoms have its names, but other ids."""

    _known_as = "env.sim.model"
    sensor_names = ("gripper0_force_ee", "gripper0_torque_ee")

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation

    def __getattr__(self, name: str) -> Any:
        if name in _WRITABLE:
            return self._simulation.array(name)
        if name in _READ_ONLY:
            return self._simulation.task.constant("model_field", name)
        kind, _, what = name.partition("_")
        if kind in _KINDS and what == "names":
            return self._names(kind)
        if kind in _KINDS and what == "id2name":
            return self._names(kind).__getitem__
        if kind in _KINDS and what == "name2id":
            return functools.partial(self.id_of, kind)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _WRITABLE:
            self._simulation.array(name)[...] = value
        else:
            super().__setattr__(name, value)

    @property
    def opt(self) -> Any:
        return Constants("env.sim.model.opt", timestep=self._simulation.task.facts.timestep)

    @property
    def stat(self) -> Any:
        return Constants(
            "env.sim.model.stat", extent=self._simulation.task.constant("depth_scale")[0]
        )

    @property
    def vis(self) -> Any:
        _, znear, zfar = self._simulation.task.constant("depth_scale")
        return SimpleNamespace(map=Constants("env.sim.model.vis.map", znear=znear, zfar=zfar))

    def id_of(self, kind: str, name: str) -> int:
        return self._simulation.task.constant("id_of", kind, str(name))

    def get_joint_qpos_addr(self, name: str) -> int | tuple[int, int]:
        return self._address(name, self.jnt_qposadr, 7)

    def get_joint_qvel_addr(self, name: str) -> int | tuple[int, int]:
        return self._address(name, self.jnt_dofadr, 6)

    def get_xml(self) -> str:
        own = self._simulation
        return own.task.remote.model_xml(own.snapshot.state, own.edits())

    def _names(self, kind: str) -> tuple[str | None, ...]:
        return self._simulation.task.constant("names", kind)

    def _address(self, name: str, addresses: Any, free_width: int) -> int | tuple[int, int]:
        joint = self.id_of("joint", name)
        start = int(addresses[joint])
        return (start, start + free_width) if self.jnt_type[joint] == _FREE_JOINT else start
