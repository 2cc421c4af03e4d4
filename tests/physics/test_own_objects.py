"""Users' objects on `fused`, and those that it leaves to `cpu`."""

import dataclasses
import warnings

import mujoco
import numpy as np
import pytest
from helpers import TASK
from own_objects import SHAPES, task_with, write_object

import libero_mjx as lm
from bench.probe import Probe
from libero_mjx.bddl.parser import parse_task
from libero_mjx.physics.fused_limits import beyond_fused
from libero_mjx.scene import panda
from libero_mjx.scene.categories import CATEGORIES
from libero_mjx.scene.compiler import compile_scene

LINK = """<body pos="0.03 0 0.01" euler="0.3 0 0.2">
  <joint name="{0}a" type="hinge" axis="0 1 1" pos="0.01 0 0" ref="0.1" range="-0.2 0.2"
    limited="true" stiffness="0.01" springref="0.3" damping="1e-4" armature="1e-5"/>
  <joint name="{0}b" type="slide" axis="1 0 0" frictionloss="0.01" stiffness="5"/>
  <geom type="capsule" size="0.005 0.01" group="0" contype="0" conaffinity="0"/>{1}</body>"""


pytestmark = pytest.mark.usefixtures("own_registry")


def with_inside(tmp_path, text):
    folder = write_object(tmp_path, "toy", edit=('density="100"/>', f'density="100"/>{text}'))
    lm.register_objects(folder)
    return task_with("toy")


@pytest.mark.parametrize("section", [":objects", ":fixtures"])
def test_no_stock_object_is_beyond_it(section):
    declared = " ".join(f"{name}_1 - {name}" for name in CATEGORIES)
    text = f"(define (problem LIBERO_Floor_Manipulation) (:language x) ({section} {declared})"
    assert beyond_fused(compile_scene(parse_task(f"{text} (:goal (True)))"))) is None


def test_a_long_chain_of_hinges_and_slides_moves_as_on_the_c_engine(tmp_path):
    chain = ""
    for index in range(6):  # 18 dofs, which is more than is unrolled
        chain = LINK.format(f"j{index}", chain)
    model = compile_scene(with_inside(tmp_path, chain), softened=False)
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    data.qpos[panda.ARM], data.qpos[9:12] = panda.HOME, (0.3, 0, 1.6)
    data.joint("plate_1_joint0").qpos[:3] = 0.3, -0.3, 1.6
    data.qvel[9:27] = rng.normal(0, 3, 18) * np.where(model.dof_frictionloss[9:27], 0.1, 1)
    data.qpos, data.qvel = np.float32(data.qpos), np.float32(data.qvel)
    fixtures = np.hstack([data.mocap_pos, data.mocap_quat])
    ours = Probe(model, substeps=25).run(qpos=data.qpos, qvel=data.qvel, fixture_poses=fixtures)
    model.opt.tolerance, limited = 0, 0
    for _ in range(25):
        mujoco.mj_step(model, data)
        limited += data.nl
    assert limited
    np.testing.assert_allclose(ours["qpos"][9:28], data.qpos[9:28], atol=1e-5)


def test_every_shape_meets_the_table_as_it_does_upstream(tmp_path):
    for shape in SHAPES:
        write_object(tmp_path, f"a_{shape}", shape)
    lm.register_objects(tmp_path)
    declared = " ".join(f"{shape}_1 - a_{shape}" for shape in SHAPES)
    env = lm.make(parse_task(TASK.replace("(:objects", f"(:objects {declared}")), protocol="raw")
    assert env.engine == "fused"
    model = env.mj_model
    qpos = model.qpos0.copy()
    qpos[panda.ARM] = panda.HOME
    resting = {"sphere": 0.03, "capsule": 0.015, "ellipsoid": 0.01, "box": 0.01}
    lowered = {"cylinder_1": 0.015, "ellipsoid_1": 0.01, "box_1": 0.01}
    for index, name in enumerate(env.object_names):
        height = 0.901 + lowered.get(name, 0.03)
        qpos[9 + 7 * index :][:3] = 0.3 - 0.2 * (index // 4), 0.1 - 0.17 * (index % 4), height
    state, steps = env.reset_from(np.hstack([0, qpos, np.zeros(model.nv)])), []
    for _ in range(7):
        state = env.step(state, np.zeros(7))
        steps.append(np.asarray(state.obs["object_pos"][:, 2]) - 0.9)
    heights = dict(zip(SHAPES, np.transpose(steps), strict=False))
    assert not state.fault
    assert {shape: heights[shape][-1] for shape in resting} == pytest.approx(resting, abs=5e-4)
    assert heights["mesh"][-1] == pytest.approx(0, abs=0.012)
    # One contact cannot hold a flat cylinder. These are its heights on MuJoCo 2.3.7.
    sinking = [0.0104, 0.0068, 0.0054, 0.0042, 0.0032, 0.0024, 0.0015]
    assert heights["cylinder"] == pytest.approx(sinking, abs=1e-4)


@pytest.mark.parametrize(
    ("inside", "problem"),
    [
        (
            '<body name="balloon" gravcomp="1"><geom size="0.01" group="0"/></body>',
            "the body 'bowl_1_balloon' has gravity compensation",
        ),
        ('<geom size="0.01" group="0" condim="6"/>', "has rolling friction"),
    ],
)
def test_what_needs_more_is_named_and_auto_takes_cpu(tmp_path, inside, problem):
    spec = dataclasses.replace(with_inside(tmp_path, inside), name="toy_task")
    with pytest.raises(lm.LiberoError, match=f"cannot run toy_task, since .*{problem}"):
        lm.make(spec, engine="fused")
    with pytest.warns(UserWarning, match=f"{problem}.* 'cpu' takes its place"):
        env = lm.make(spec, num_starts=1)
        assert env.engine == "cpu"
        assert not env.step(env.reset_to(0), np.zeros(7)).fault
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert not lm.make(spec, num_starts=1, engine="cpu").reset_to(0).fault


def test_a_section_that_is_left_out_is_named(tmp_path):
    weld = '<equality><weld body1="object"/></equality></mujoco>'
    with pytest.warns(UserWarning, match="toy.xml: no engine reads its <equality>"):
        lm.register_objects(write_object(tmp_path, "toy", edit=("</mujoco>", weld)))
