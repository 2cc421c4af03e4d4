"""`env.env.object_states_dict`. The tests are those of the simulator's goals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from libero.libero._errors import Partial

if TYPE_CHECKING:
    from libero.libero.envs.bddl_base_domain import BDDLBaseDomain


class BaseObjectState(Partial):
    _known_as = "object_state"

    def __init__(self, env: BDDLBaseDomain, object_name: str) -> None:
        self.env, self.object_name = env, object_name

    def check_ontop(self, other: BaseObjectState) -> bool:
        """Whether `other` is on this."""
        return self.env._eval_predicate(["on", other.object_name, self.object_name])

    def check_contain(self, other: BaseObjectState) -> bool:
        return self.env._eval_predicate(["in", other.object_name, self.object_name])

    def is_open(self) -> bool:
        return self._joints_are("open", without_any=False)

    def is_close(self) -> bool:
        return self._joints_are("close", without_any=True)

    def turn_on(self) -> bool:
        return self._joints_are("turnon", without_any=False)

    def turn_off(self) -> bool:
        return self._joints_are("turnoff", without_any=True)

    def get_joint_state(self) -> list[Any]:
        joints = self.env.get_object(self.object_name).joints
        return [self.env.sim.data.get_joint_qpos(joint) for joint in joints]

    def set_joint(self, qpos: Any = 1.5) -> None:
        for joint in self.env.get_object(self.object_name).joints:
            self.env.sim.data.set_joint_qpos(joint, qpos)

    def update_state(self) -> None:
        """Pictures follow from the state here, a stove's glow included."""

    def _joints_are(self, relation: str, without_any: bool) -> bool:
        if not self.env.get_object(self.object_name).joints:
            return without_any
        return self.env._eval_predicate([relation, self.object_name])


class ObjectState(BaseObjectState):
    object_state_type = "object"

    @property
    def is_fixture(self) -> bool:
        return self.env.is_fixture(self.object_name)

    def get_geom_state(self) -> dict[str, np.ndarray]:
        """The quaternion is wxyz."""
        data, body = self.env.sim.data, self.env.obj_body_id[self.object_name]
        return {"pos": data.body_xpos[body], "quat": data.body_xquat[body]}

    def check_contact(self, other: BaseObjectState) -> bool:
        return self.env.check_contact(
            *map(self.env.get_object, (self.object_name, other.object_name))
        )


class SiteObjectState(BaseObjectState):
    object_state_type = "site"

    @property
    def parent_name(self) -> str:
        return self.env.get_object(self.object_name).parent_name

    @property
    def is_fixture(self) -> bool:
        return self.env.is_fixture(self.parent_name)

    def get_geom_state(self) -> dict[str, np.ndarray]:
        """The quaternion is xyzw, as upstream's is for a region."""
        own = self.env._simulation
        pos, quat = own.task.remote.region_pose(own.snapshot.state, self.object_name)
        return {"pos": pos, "quat": quat}

    def check_contact(self, other: BaseObjectState) -> bool:
        """Upstream takes a region to touch everything."""
        return True
