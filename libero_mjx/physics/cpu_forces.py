"""Contact forces from MuJoCo's C engine, for the engine `cpu` and scenes that `fused` refuses."""

import copy
import functools
from collections.abc import Sequence

import jax
import mujoco
import numpy as np

from libero_mjx._jax.tables import take
from libero_mjx.physics.engine import ACTING, FEELING, SKIPPED, Forces, Physics
from libero_mjx.physics.scaled_model import ScaledModel
from libero_mjx.scene import panda


class CpuForces:
    def __init__(self, models: Sequence[mujoco.MjModel]) -> None:
        self._models = models

    def __call__(
        self,
        scene: jax.Array,
        physics: Physics,
        torques: jax.Array,
        gripper: jax.Array,
        roles: np.ndarray,
    ) -> Forces:
        like = Forces(jax.ShapeDtypeStruct((len(scene), 6), np.float32), physics.qvel)  # type: ignore[arg-type]
        find = functools.partial(self._on_host, roles)
        return jax.pure_callback(find, like, scene, physics, torques, gripper)

    def _on_host(self, roles: np.ndarray, *batch: jax.Array | Physics) -> Forces:
        scenes, physics, torques, grippers = jax.tree.map(np.asarray, batch)
        wrenches, accelerations = np.zeros((len(scenes), 6), "f4"), np.zeros_like(physics.qvel)
        for env in np.flatnonzero(scenes != SKIPPED):
            model = copy.copy(self._models[scenes[env]])
            data = _solved(model, take(physics, env), torques[env], grippers[env])
            wrenches[env] = _wrench(model, data, roles[scenes[env]])
            accelerations[env, : model.nv] = data.qacc
        return Forces(wrenches, accelerations)  # type: ignore[arg-type]


def _solved(
    model: mujoco.MjModel, env: Physics, torques: np.ndarray, gripper: float
) -> mujoco.MjData:
    for name, values in ScaledModel(model).fields(env.scales[None]).items():
        getattr(model, name)[...] = values[0]
    data = mujoco.MjData(model)
    data.qpos, data.qvel = env.qpos[: model.nq], env.qvel[: model.nv]
    data.qacc_warmstart = env.warm_start[: model.nv]
    data.mocap_pos, data.mocap_quat = np.hsplit(np.asarray(env.fixture_poses[: model.nmocap]), [3])
    half_opening = (1 - gripper) / 2 * model.actuator_ctrlrange[panda.FINGERS.start, 1]
    data.ctrl[panda.ROBOT] = *torques, half_opening, -half_opening
    mujoco.mj_forward(model, data)
    return data


def _wrench(model: mujoco.MjModel, data: mujoco.MjData, roles: np.ndarray) -> np.ndarray:
    total, on_second = np.zeros(6), np.zeros(6)
    for index, contact in enumerate(data.contact):
        first, second = roles[contact.geom]
        sign = bool(second & FEELING and first & ACTING) - bool(first & FEELING and second & ACTING)
        mujoco.mj_contactForce(model, data, index, on_second)
        force, torque = on_second.reshape(2, 3) @ contact.frame.reshape(3, 3)
        total += sign * np.hstack([torque + np.cross(contact.pos, force), force])
    return total
