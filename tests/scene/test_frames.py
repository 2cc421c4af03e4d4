import jax
import mujoco
import numpy as np

import libero_mjx as lm
from libero_mjx._jax.tables import stack_padded
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.frames import Frames, locate


def test_poses_equal_mujocos_with_the_same_sign():
    model = compile_scene(lm.get_task_spec("libero_goal/0"))
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    data.qpos = rng.normal(size=model.nq)
    fixtures = rng.normal(size=(model.nmocap, 7))
    data.mocap_pos, data.mocap_quat = fixtures[:, :3], fixtures[:, 3:]
    mujoco.mj_kinematics(model, data)

    frames = stack_padded(list(map(Frames(model).on_body, range(model.nbody))))
    pos, quat = jax.jit(locate)(frames, data.qpos, fixtures)
    np.testing.assert_allclose(pos, data.xpos, atol=3e-6)
    np.testing.assert_allclose(quat, data.xquat, atol=3e-6)
