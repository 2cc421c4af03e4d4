"""The fields of a model that follow from factors on friction and on the objects' masses."""

from typing import Any

import mujoco
import numpy as np


class ScaledModel:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        free_bodies = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        self._body_columns = np.zeros(model.nbody, int)
        for column, root in enumerate(free_bodies, start=1):
            self._body_columns[model.body_rootid == root] = column

    def fields(self, scales: Any) -> dict[str, Any]:
        """Each field with a leading env axis, from NumPy or JAX rows of `Physics.scales`."""
        model, friction = self._model, scales[:, :1, None]
        is_object = self._body_columns > 0
        body = scales[:, self._body_columns] * is_object + ~is_object
        dof = body[:, model.dof_bodyid]
        # What `mj_setConst` would derive: the constraints' softness goes with 1 / mass.
        return {
            "geom_friction": friction * model.geom_friction,
            "pair_friction": friction * model.pair_friction,
            "body_mass": body * model.body_mass,
            "body_subtreemass": body * model.body_subtreemass,
            "body_inertia": body[..., None] * model.body_inertia,
            "body_invweight0": 1 / body[..., None] * model.body_invweight0,
            "dof_invweight0": 1 / dof * model.dof_invweight0,
            "dof_M0": dof * model.dof_M0,
        }
