import mujoco
import numpy as np
import pytest
from helpers import TASK

from libero_mjx.bddl.parser import parse_task
from libero_mjx.errors import BddlError
from libero_mjx.scene import panda
from libero_mjx.scene.arenas import ARENAS
from libero_mjx.scene.categories import CATEGORIES
from libero_mjx.scene.compiler import build_scene, compile_scene
from libero_mjx.scene.contacts import NEVER_TOUCH
from libero_mjx.scene.layout import fixture_pose


def scene_of(problem, section, categories):
    declared = " ".join(f"{name}_1 - {name}" for name in categories)
    return compile_scene(
        parse_task(
            f"(define (problem {problem}) (:language x) ({section} {declared}) (:goal (True)))"
        )
    )


@pytest.mark.parametrize("problem", ARENAS)
def test_every_arena_has_a_surface_in_front_of_the_robot(problem):
    model = scene_of(problem, ":objects", ["butter"])
    data = mujoco.MjData(model)
    height = ARENAS[problem].workspace_origin[2]
    data.qpos[panda.ARM], data.qpos[9:12] = panda.HOME, (0.1, 0.2, height + 0.1)
    mujoco.mj_step(model, data, 200)
    assert height < data.qpos[11] < height + 0.06


@pytest.mark.parametrize("section", [":objects", ":fixtures"])
def test_every_stock_object_compiles_with_no_visual_file(section):
    model = scene_of("LIBERO_Floor_Manipulation", section, CATEGORIES)
    assert (model.ntex, model.nmesh) == (0, 9)
    assert model.nmocap == (len(CATEGORIES) if section == ":fixtures" else 0)
    assert all(model.body(f"{name}_1_main").subtreemass > 0 for name in CATEGORIES)


def touching_pairs(model, qpos):
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    return {frozenset(pair) for pair in data.contact.geom.tolist()}


def test_bodies_collide_as_with_upstreams_fixed_fixtures():
    spec = parse_task(TASK)
    plain = build_scene(spec, visuals=False)
    plain.body("cabinet_1_main").mocap = False
    plain.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
    for exclude in list(plain.excludes):
        plain.delete(exclude)
    reference, ours = plain.compile(), compile_scene(spec)

    rng, drawer_stops = np.random.default_rng(0), 0
    scalar = np.flatnonzero(ours.jnt_type != mujoco.mjtJoint.mjJNT_FREE)
    for _ in range(300):
        qpos = ours.qpos0.copy()
        qpos[ours.jnt_qposadr[scalar]] = rng.uniform(*ours.jnt_range[scalar].T)
        expected = touching_pairs(reference, qpos)
        assert touching_pairs(ours, qpos) == expected
        cabinet = ours.body_rootid[ours.geom_bodyid] == ours.body("cabinet_1_main").id
        drawer_stops += any(cabinet[list(pair)].all() for pair in expected)
    assert drawer_stops > 10


def test_excluded_links_never_touch():
    model = compile_scene(parse_task(TASK))
    model.opt.disableflags = 0  # distances need the native collider
    data = mujoco.MjData(model)
    rng = np.random.default_rng(0)
    for _ in range(1000):
        data.qpos[panda.ROBOT] = rng.uniform(*model.jnt_range[panda.ROBOT].T)
        mujoco.mj_kinematics(model, data)
        for pair in NEVER_TOUCH:
            first, second = (model.body(name).geomadr[0] for name in pair)
            assert mujoco.mj_geomDistance(model, data, first, second, 0.1, None) > 5e-4


def test_fixtures_are_drawn_from_their_region():
    spec, rng = parse_task(TASK), np.random.default_rng(0)
    poses = np.array([fixture_pose(spec, "cabinet_1", rng) for _ in range(300)])
    drawn = np.column_stack([poses[:, :3], 2 * np.arctan2(poses[:, 6], poses[:, 3])])
    np.testing.assert_allclose(drawn.min(0), [0.0, 0.28, 0.905, 0.5], atol=0.005)
    np.testing.assert_allclose(drawn.max(0), [0.02, 0.32, 0.905, 1.0], atol=0.005)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("- akita_black_bowl", "- akita_bowl", r"13:14: .*'akita_black_bowl'"),
        ("Kitchen_Tabletop", "Kichen_Tabletop", r"1:18: .*'LIBERO_Kitchen_Tabletop_Manipulation'"),
        ("(:ranges ((-0.1 -0.2 0.0 -0.1)))", "", r"5:6: .*needs \(:ranges"),
        ("plate_1 - plate", "robot - plate", "'robot' is reserved"),
    ],
)
def test_errors_are_located(old, new, message):
    with pytest.raises(BddlError, match=message):
        compile_scene(parse_task(TASK.replace(old, new)))
