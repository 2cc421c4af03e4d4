"""The kernel's tables of what moves: links, dofs and actuators."""

import mujoco
import numpy as np

from libero_mjx._warp.packing import records
from libero_mjx.physics.fused.model import FREE, NOTHING, Actuator, Dof, DragBox, Link
from libero_mjx.physics.fused.records import Poses, Spans, softness

_UNLIMITED = (-np.inf, np.inf)


class Links:
    """Which link each body is part of, and where all of them are with the joints at `qpos0`."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.data = data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)
        self.world = model.njnt
        self.of_body = np.full(model.nbody, self.world)
        for body in range(1, model.nbody):
            if joints := model.body_jntnum[body]:
                self.of_body[body] = model.body_jntadr[body] + joints - 1
            elif model.body_mocapid[body] >= 0:
                self.of_body[body] = self.world + 1 + model.body_mocapid[body]
            else:
                self.of_body[body] = self.of_body[model.body_parentid[body]]

        # A body with several joints is a chain of links, of which only the last has mass.
        joints, bodies = np.arange(model.njnt), model.jnt_bodyid
        is_first = joints == model.body_jntadr[bodies]
        self.parents = np.where(is_first, self.of_body[model.body_parentid[bodies]], joints - 1)
        self.trees = np.append(model.body_treeid[bodies], np.full(1 + model.nmocap, NOTHING))

        fixtures = np.flatnonzero(model.body_mocapid >= 0)
        rot = data.xmat[[*bodies, 0, *fixtures]].reshape(-1, 3, 3)
        for joint in joints[model.jnt_type != FREE]:
            rot[joint] = rot[joint] @ _turn_z_to(model.jnt_axis[joint])
        self.frames = Poses(np.vstack([data.xanchor, data.xpos[[0, *fixtures]]]), rot)

    def in_link(self, bodies: np.ndarray, pos: np.ndarray, mat: np.ndarray) -> Poses:
        """World poses of things on these bodies, as their links see them."""
        world = Poses(pos, mat.reshape(*pos.shape, 3))
        return world.seen_from(self.frames.at(self.of_body[bodies]))


def _turn_z_to(axis: np.ndarray) -> np.ndarray:
    quat, matrix = np.zeros(4), np.zeros(9)
    mujoco.mju_quatZ2Vec(quat, axis)
    mujoco.mju_quat2Mat(matrix, quat)
    return matrix.reshape(3, 3)


def link_tables(model: mujoco.MjModel, links: Links) -> dict[str, np.ndarray]:
    bodies = np.flatnonzero((links.of_body < links.world) & (model.body_mass >= mujoco.mjMINVAL))
    bodies = bodies[np.argsort(links.of_body[bodies], kind="stable")]
    owners = links.of_body[bodies]
    centres = links.in_link(bodies, links.data.xipos[bodies], links.data.ximat[bodies])
    masses, moments = model.body_mass[bodies], model.body_inertia[bodies]

    is_part = (np.arange(model.njnt)[:, None] == owners).astype(float)
    mass = is_part @ masses
    centre = (is_part * masses) @ centres.pos / np.maximum(mass, mujoco.mjMINVAL)[:, None]
    arms = centres.pos - centre[owners]
    spread = masses[:, None, None] * arms[:, :, None] * arms[:, None]
    inertias = (centres.rot * moments[:, None]) @ centres.rot.mT
    inertias += np.eye(3) * np.trace(spread, axis1=1, axis2=2)[:, None, None] - spread

    table = records(
        Link,
        model.njnt,
        offset=links.frames.at(slice(model.njnt)).seen_from(links.frames.at(links.parents)),
        centre_of_mass=centre,
        inertia=np.tensordot(is_part, inertias, 1),
        mass=mass,
        reference=model.qpos0[model.jnt_qposadr],
        stiffness=model.jnt_stiffness,
        spring_rest=model.qpos_spring[model.jnt_qposadr],
        kind=model.jnt_type,
        parent=links.parents,
        qpos=model.jnt_qposadr,
        dofs=Spans.of(model.dof_jntid, model.njnt),
        drag_boxes=Spans.of(owners, model.njnt),
    )
    return {
        "links": table,
        "drag_boxes": _drag_boxes(model.opt, centres, masses, moments),
        "dofs": _dofs(model),
        "actuators": _actuators(model),
    }


def _drag_boxes(
    option: mujoco.MjOption, poses: Poses, masses: np.ndarray, moments: np.ndarray
) -> np.ndarray:
    """The inertia model of MuJoCo's chapter on fluid forces."""
    spread = np.maximum(moments.sum(axis=1, keepdims=True) - 2 * moments, mujoco.mjMINVAL)
    half = np.sqrt(1.5 * spread / masses[:, None])
    second, third, radius = np.roll(half, 1, axis=1), np.roll(half, 2, axis=1), half.mean(axis=1)
    return records(
        DragBox,
        len(masses),
        pose=poses,
        quadratic_force=2 * option.density * second * third,
        quadratic_torque=option.density / 2 * half * (second**4 + third**4),
        viscous_force=6 * np.pi * option.viscosity * radius,
        viscous_torque=8 * np.pi * option.viscosity * radius**3,
    )


def _dofs(model: mujoco.MjModel) -> np.ndarray:
    joints, timestep = model.dof_jntid, model.opt.timestep
    friction = softness(model.dof_solref, model.dof_solimp, timestep)
    share = friction["least_impedance"]
    inside = model.jnt_range + model.jnt_margin[:, None] * (1, -1)
    lower, upper = np.where(model.jnt_limited[:, None], inside, _UNLIMITED)[joints].T
    return records(
        Dof,
        model.nv,
        armature=model.dof_armature,
        damping=model.dof_damping,
        length=model.dof_length,
        friction_loss=model.dof_frictionloss,
        friction_weight=share / ((1 - share) * model.dof_invweight0),
        friction_damping=friction["damping"],
        inverse_weight=model.dof_invweight0,
        lower=lower,
        upper=upper,
        limit=softness(model.jnt_solref[joints], model.jnt_solimp[joints], timestep),
        parent=model.dof_parentid,
        qpos=model.jnt_qposadr[joints],
    )


def _actuators(model: mujoco.MjModel) -> np.ndarray:
    controls = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, _UNLIMITED)
    forces = np.where(model.actuator_forcelimited[:, None], model.actuator_forcerange, _UNLIMITED)
    return records(
        Actuator,
        model.nu,
        gain=model.actuator_gainprm[:, 0],
        position_gain=model.actuator_biasprm[:, 1],
        least_control=controls[:, 0],
        most_control=controls[:, 1],
        least_force=forces[:, 0],
        most_force=forces[:, 1],
    )
