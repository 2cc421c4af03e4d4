"""The arm's kinematics and dynamics in closed form, in the frame of its base.

MJX-Warp cannot hand out these terms between the halves of a step, so the controller works them out
itself. It uses 4x4 matrices throughout: a link's pose T, a joint's twist W with dT/dq = W T, and a
link's pseudo-inertia, the integral of [x, 1] [x, 1]ᵀ dm. Every array has envs on its last axis.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import numpy.typing as npt

from libero_mjx._jax.batching import materialise
from libero_mjx.control import lanes
from libero_mjx.scene import panda

_LAST = np.array([[0], [0], [0], [1]], np.float32)


class Dynamics(NamedTuple):
    grip_pos: jax.Array  # (3, envs)
    grip_rot: jax.Array  # (3, 3, envs)
    jacobian: jax.Array  # (6, 7, envs): of the grip site, translation first
    mass: jax.Array  # (7, 7, envs)
    bias: jax.Array  # (7, envs): gravity, Coriolis and centrifugal torques


class Arm:
    def __init__(self, model: mujoco.MjModel) -> None:
        data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, data)  # at zero joint angles
        links = model.jnt_bodyid[panda.ARM]
        chain = [
            _pose(data.xpos[b], data.xmat[b]) for b in (model.body(panda.BASE_BODY).id, *links)
        ]
        grip = data.site(panda.GRIP_SITE)

        # The last link's frame moves to the grip site, which lies on its axis and so turns with it.
        chain[-1] = _pose(grip.xpos, grip.xmat)
        offsets = np.linalg.inv(chain[:-1]) @ chain[1:]
        spin = np.zeros((4, 4))
        spin[:2, :2] = [[0, -1], [1, 0]]
        self._offset_terms = as_lanes(
            [offsets + offsets @ spin @ spin, offsets @ spin, -offsets @ spin @ spin]
        )

        # Terms in 1, then in q and q² of each finger, since the fingers slide.
        inertia = np.zeros((5, 7, 4, 4))
        for body in np.flatnonzero(model.body_treeid == model.body_treeid[links[0]]):
            link = np.searchsorted(links, body, side="right") - 1
            into_link = np.linalg.inv(chain[link + 1])
            own = _pseudo_inertia(model, data, int(body), into_link)
            inertia[0, link] += own
            joint = model.body_jntadr[model.body_weldid[body]]
            if (finger := joint - panda.FINGERS.start) >= 0:
                slide = np.zeros((4, 4))
                slide[:3, 3] = into_link[:3, :3] @ data.xaxis[joint]
                inertia[1 + finger, link] += slide @ own + own @ slide.T
                inertia[3 + finger, link] += slide @ own @ slide.T
        self._inertia_terms = as_lanes(inertia)
        self._armature = as_lanes(np.diag(model.dof_armature[panda.ARM]))
        lift = np.zeros((4, 4))
        lift[:3, 3] = -model.opt.gravity
        self._lift = as_lanes(lift)

    def _poses(self, q: jax.Array) -> jax.Array:
        """(7, 4, 4, envs). Joint j turns about pose j's z axis; the last is the grip site's."""
        fixed, with_sin, with_cos = self._offset_terms
        sin, cos = materialise((jnp.sin(q), jnp.cos(q)))
        poses = fixed + with_sin * sin[:, None, None] + with_cos * cos[:, None, None]
        for span in (1, 2, 4):
            poses = jnp.concatenate([poses[:span], lanes.matmul(poses[:-span], poses[span:])])
        return materialise(poses)

    def dynamics(self, qpos: jax.Array, qvel: jax.Array) -> Dynamics:
        """From the robot's nine joint positions and the arm's seven velocities."""
        poses = self._poses(qpos[panda.ARM])
        axes = poses[:, :3, 2]
        twists = _twists(poses)

        fingers = qpos[panda.FINGERS]
        powers = (1, *fingers, *fingers**2)
        local = sum(term * power for term, power in zip(self._inertia_terms, powers, strict=True))
        inertias = lanes.matmul(lanes.matmul(poses, local), lanes.transpose(poses))

        momenta = lanes.matmul(twists, lanes.cumsum(inertias, reverse=True))
        upper = lanes.contract(_flat(twists)[:, None], _flat(momenta)[None], 2)
        mass = jnp.where(np.tri(7, dtype=bool)[..., None], lanes.transpose(upper), upper)

        rates = twists * qvel[:, None, None]
        accelerations = lanes.cumsum(lanes.matmul(2 * lanes.cumsum(rates) - rates, rates))
        forces = lanes.cumsum(lanes.matmul(accelerations + self._lift, inertias), reverse=True)
        bias = lanes.contract(_flat(twists), _flat(forces), 1)

        grip = poses[-1]
        columns = jnp.concatenate([lanes.matvec(twists[:, :3], grip[:, 3]), axes], axis=1)
        return Dynamics(
            grip[:3, 3], grip[:3, :3], lanes.transpose(columns), mass + self._armature, bias
        )


def _twists(poses: jax.Array) -> jax.Array:
    """T S T⁻¹ for a turn S about z. It takes the first two columns of T and rows of T⁻¹."""
    columns = lanes.transpose(poses[:, :, :2])
    rows = columns - _LAST * lanes.matvec(columns, poses[:, :, 3])[:, :, None]
    x, y = columns[:, 0, :, None], columns[:, 1, :, None]
    return materialise(y * rows[:, :1] - x * rows[:, 1:])


def _flat(matrices: jax.Array) -> jax.Array:
    return matrices.reshape(7, 16, -1)


def as_lanes(values: npt.ArrayLike) -> Any:
    # Rounded, so that the bits are the same wherever the scene puts the robot.
    return (np.asarray(values).round(9) + 0.0).astype(np.float32)[..., None]


def _pose(position: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    return np.block([[rotation.reshape(3, 3), position[:, None]], [np.zeros((1, 3)), 1]])


def _pseudo_inertia(
    model: mujoco.MjModel, data: mujoco.MjData, body: int, into_frame: np.ndarray
) -> np.ndarray:
    moments = model.body_inertia[body]
    principal = np.diag([*(moments.sum() / 2 - moments), model.body_mass[body]])
    frame = into_frame @ _pose(data.xipos[body], data.ximat[body])
    return frame @ principal @ frame.T
