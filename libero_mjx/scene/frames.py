"""World poses of chosen bodies, sites and geoms, from qpos, in JAX. Quaternions are wxyz."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from libero_mjx._jax.batching import materialise
from libero_mjx._jax.tables import Array, Column
from libero_mjx.scene.rotations import Pose, dot

_IDENTITY = np.array([0, 0, 0, 1, 0, 0, 0], np.float32)


class Frame(NamedTuple):
    """A pose as a product of exponentials: root ∘ joint₁ ∘ … ∘ jointₙ ∘ rest.

    Fields may share leading axes. Padding with zeros adds joints that do nothing.
    """

    root_kind: Column  # 0 the world, 1 a free joint, 2 a fixture
    root_index: Column  # into qpos, or into the fixture poses
    joint_address: Column
    joint_is_hinge: Column
    joint_axis: Column  # these and the rest pose are in the root's frame, with all joints at zero
    joint_anchor: Column
    rest_pos: Column
    rest_quat: Column


_NO_JOINTS = np.zeros(0, int), np.zeros(0, bool), np.zeros((0, 3)), np.zeros((0, 3))
WORLD = Frame(0, 0, *_NO_JOINTS, rest_pos=_IDENTITY[:3], rest_quat=_IDENTITY[3:])


def scalar_joints(model: mujoco.MjModel, body: int, *, whole_tree: bool) -> np.ndarray:
    """The ids of the hinges and slides of a body, or of the whole tree that it is the root of."""
    bodies = model.body_rootid[model.jnt_bodyid] if whole_tree else model.jnt_bodyid
    return np.flatnonzero((bodies == body) & (model.jnt_type != mujoco.mjtJoint.mjJNT_FREE))


class Frames:
    """Makes the `Frame`s of one model."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self.data = data = mujoco.MjData(model)
        data.qpos[:] = 0
        for address in model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]:
            data.qpos[address : address + 7] = _IDENTITY
        data.mocap_pos[:], data.mocap_quat[:] = _IDENTITY[:3], _IDENTITY[3:]
        mujoco.mj_kinematics(model, data)

    def on_body(self, body: int, pos: Array = _IDENTITY[:3], quat: Array = _IDENTITY[3:]) -> Frame:
        model, data = self._model, self.data
        rest_pos, rest_quat, own = np.zeros(3), np.zeros(4), (np.float64(pos), np.float64(quat))
        mujoco.mju_mulPose(rest_pos, rest_quat, data.xpos[body], data.xquat[body], *own)
        root = model.body_rootid[body]
        kind, index = (2, model.body_mocapid[root]) if model.body_mocapid[root] >= 0 else (0, 0)
        joints: list[int] = []
        while body:
            joints[:0] = np.flatnonzero(model.jnt_bodyid == body).tolist()
            body = model.body_parentid[body]
        if joints and model.jnt_type[joints[0]] == mujoco.mjtJoint.mjJNT_FREE:
            kind, index = 1, model.jnt_qposadr[joints.pop(0)]
        return Frame(
            kind,
            index,
            model.jnt_qposadr[joints],
            model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_HINGE,
            data.xaxis[joints],
            data.xanchor[joints],
            rest_pos,
            rest_quat,
        )

    def body(self, name: str) -> Frame:
        return self.on_body(self._model.body(name).id)

    def site(self, name: str) -> Frame:
        site = self._model.site(name)
        return self.on_body(site.bodyid[0], site.pos, site.quat)


@jax.jit
def locate(frame: Frame, qpos: jax.Array, fixture_poses: jax.Array) -> Pose:
    """The frame in the world. The quaternion has the sign that MuJoCo gives it."""

    def move(pose: Pose, joint: tuple[Array, ...]) -> tuple[Pose, None]:
        address, is_hinge, axis, anchor = joint
        angle, shift = jnp.where(is_hinge, qpos[address], 0), jnp.where(is_hinge, 0, qpos[address])
        sin, cos = materialise((jnp.sin(angle / 2)[..., None], jnp.cos(angle / 2)[..., None]))
        outer = Pose(anchor + shift[..., None] * axis, jnp.concatenate([cos, sin * axis], axis=-1))
        return _compose(outer, Pose(pose.pos - anchor, pose.quat)), None

    joint_axis = jnp.ndim(frame.root_kind)
    joints = (frame.joint_address, frame.joint_is_hinge, frame.joint_axis, frame.joint_anchor)
    joints = jax.tree.map(lambda field: jnp.moveaxis(field, joint_axis, 0), joints)
    pose = Pose(jnp.asarray(frame.rest_pos), jnp.asarray(frame.rest_quat))
    if len(joints[0]):
        pose, _ = jax.lax.scan(move, pose, joints, reverse=True)

    roots = jnp.concatenate([_IDENTITY, qpos, fixture_poses.ravel()])
    start = jnp.where(frame.root_kind == 2, len(qpos) + 7 * frame.root_index, frame.root_index)
    root = roots[jnp.where(frame.root_kind == 0, 0, 7 + start)[..., None] + np.arange(7)]
    quat = root[..., 3:]
    quat = materialise(quat / jnp.sqrt(dot(quat, quat))[..., None])
    return materialise(_compose(Pose(root[..., :3], quat), pose))


@jax.jit
def _compose(outer: Pose, inner: Pose) -> Pose:
    return outer.compose(inner)
