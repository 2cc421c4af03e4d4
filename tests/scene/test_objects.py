import math
import os
import pickle

import jax
import mujoco
import numpy as np
import pytest
from helpers import TASK
from own_objects import SHAPES, task_with, write_object

import libero_mjx as lm
from libero_mjx._jax.tables import row, stack_padded
from libero_mjx.bddl.parser import parse_task
from libero_mjx.errors import BddlError, InvalidValueError, MissingFileError
from libero_mjx.goals.check import Goals
from libero_mjx.goals.table import goal_table
from libero_mjx.goals.touch import boxes_of, touching
from libero_mjx.render.stage import drawn_geoms, visual_scene
from libero_mjx.scene import objects
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.frames import Frames
from libero_mjx.scene.layout import layout_of

pytestmark = pytest.mark.usefixtures("own_registry")


def test_a_folder_adds_categories_and_replaces_no_stock_one(tmp_path):
    for name in ("Lemon", "egg", "plate"):
        write_object(tmp_path, name)
    spec = task_with("egg")
    assert objects.missing_categories(task_with("egg", "lemon")) == ("egg", "lemon")
    with pytest.raises(BddlError, match=r"13:14: Unknown object category 'egg'.*register_objects"):
        layout_of(spec)
    assert set(lm.register_objects(tmp_path)) == {"lemon", "egg"}
    assert objects.missing_categories(spec) == ()
    egg, plate = (category for _, category in layout_of(spec).objects)
    assert plate.file.startswith("libero/assets")
    stock_hope = layout_of(task_with("bbq_sauce")).objects[0][1]
    assert (egg.upright, egg.yaw) == (stock_hope.upright, stock_hope.yaw)
    with pytest.raises(InvalidValueError, match=r"only stock categories \(plate\)"):
        lm.register_objects(tmp_path / "plate")


def test_registrations_travel_as_a_pickle(tmp_path):
    lm.register_objects(write_object(tmp_path, "egg"), upright=(0, 2, 0, 0), yaw=(0, 1))
    sent = pickle.dumps(objects.registered())
    objects.restore({})
    assert objects.missing_categories(task_with("egg")) == ("egg",)
    objects.restore(pickle.loads(sent))
    egg = layout_of(task_with("egg")).objects[0][1]
    assert (egg.upright, egg.yaw) == ((0, 1, 0, 0), (0, 1))


def test_the_variable_names_folders_and_the_first_wins(tmp_path, monkeypatch):
    folders = [write_object(tmp_path / "a", "egg"), write_object(tmp_path / "b", "egg").parent]
    write_object(tmp_path / "b", "lemon")
    monkeypatch.setenv("LIBERO_MJX_OBJECTS", os.pathsep.join(map(str, folders)))
    files = [category.file for _, category in layout_of(task_with("egg", "lemon")).objects]
    assert files == [f"{tmp_path}/a/egg/egg.xml", f"{tmp_path}/b/lemon/lemon.xml"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("</mujoco>", ""), r"egg.xml is not valid XML: .* line 10"),
        (("wedge.obj", "gone.obj"), r"needs the file .*egg/meshes/gone.obj"),
        (("worldbody", "world"), "egg.xml has no <worldbody>"),
        (('"object"', '"egg"'), 'egg.xml: It needs .*name="object"'),
        (("top_site", "top"), 'egg.xml: It needs <site name="top_site"'),
        (("0 0 -0.03", "0 0 low"), "egg.xml: MuJoCo refuses it"),
        (("<geom", "<freejoint/><geom"), "can have no joint"),
        (('group="0"', 'group="1"'), "egg.xml: It has no mass"),
        (("density", "densty"), r"egg.xml: MuJoCo refuses it.*densty"),
        (("<geom", '<geom class="shell"'), "no <default class='shell'>"),
    ],
)
def test_a_wrong_file_is_named_and_nothing_is_registered(tmp_path, edit, message):
    write_object(tmp_path, "apple")
    write_object(tmp_path, "egg", "mesh", edit)
    with pytest.raises(lm.LiberoError, match=message):
        lm.register_objects(tmp_path)
    assert "apple" not in objects.registered()


def test_wrong_arguments_are_refused(tmp_path):
    for folder in (tmp_path, tmp_path / "absent"):
        with pytest.raises(MissingFileError, match=str(folder)):
            lm.register_objects(folder)
    write_object(tmp_path, "egg")
    for options in ({"upright": 1}, {"upright": (0,) * 4}, {"yaw": math.nan}, {"yaw": "left"}):
        with pytest.raises(InvalidValueError, match=f"{next(iter(options))} must be"):
            lm.register_objects(tmp_path, **options)


@pytest.mark.slow  # it downloads the arena's and the robot's meshes
def test_an_object_without_visual_geoms_shows_its_collision_geoms(tmp_path):
    lm.register_objects(write_object(tmp_path, "egg"))
    model = visual_scene(task_with("egg")).compile()
    assert model.body("bowl_1_main").id in model.geom_bodyid[drawn_geoms(model)]


@pytest.mark.slow
def test_an_object_rests_on_a_plate_and_a_changed_file_settles_anew(tmp_path):
    text = TASK.replace("akita_black_bowl", "egg").replace(
        "(On bowl_1 kitchen_table_left)", "(On bowl_1 plate_1)"
    )
    lm.register_objects(write_object(tmp_path, "egg", "cylinder"))
    thin = lm.make(parse_task(text), engine="fused", protocol="openpi", num_starts=1)
    write_object(tmp_path, "egg", "cylinder", ("0.035 0.015", "0.035 0.025"))
    thick = lm.make(parse_task(text), engine="fused", protocol="openpi", num_starts=1)
    low, high = thin.reset_to(0), thick.reset_to(0)
    assert low.success and high.success
    assert 0.008 < high.obs["object_pos"][0, 2] - low.obs["object_pos"][0, 2] < 0.012


def test_touch_of_every_pair_of_shapes_flips_where_mujocos_contacts_do(tmp_path):
    for shape in SHAPES:
        write_object(tmp_path, f"a_{shape}", shape)
        write_object(tmp_path, f"b_{shape}", shape)
    lm.register_objects(tmp_path)
    pairs = [(a, b) for a in SHAPES for b in SHAPES if a <= b] + [("sphere", "plate")]
    rng, tables, cases = np.random.default_rng(0), [], []
    for index, (a, b) in enumerate(pairs):
        model = compile_scene(task_with(f"a_{a}", f"b_{b}" if b in SHAPES else b))
        data = mujoco.MjData(model)
        bodies = [model.body(name).id for name in ("bowl_1_main", "plate_1_main")]
        tables.append([boxes_of(model, Frames(model), body) for body in bodies])

        def in_contact(offset, model=model, data=data, bodies=bodies):
            data.qpos[9:12] = data.qpos[16:19] + offset
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            return np.isin(model.geom_bodyid[data.contact.geom], bodies).all(axis=1).any()

        data.qpos[16:19] = 0.3, 0.3, 1.5
        for _ in range(12):
            data.qpos[12:16], data.qpos[19:23] = rng.normal(size=(2, 4))
            way = rng.normal(size=3)
            way /= np.linalg.norm(way)
            near, far = 0.0, 0.3
            for _ in range(20):
                middle = (near + far) / 2
                near, far = (middle, far) if in_contact(middle * way) else (near, middle)
            for distance in (near - 0.01, near, far + 1e-4, far + 0.01):
                expected = in_contact(distance * way)
                cases.append((index, data.qpos.copy(), expected))

    table = stack_padded(tables)
    index, qpos, expected = map(np.array, zip(*cases, strict=True))
    poses = np.zeros((1, 7), np.float32)
    answers = jax.jit(jax.vmap(lambda i, qpos: touching(*row(table, i), qpos, poses)))(index, qpos)
    assert [pairs[i] for i in index[answers != expected]] == []
    assert 0.4 < expected.mean() < 0.6


def test_stock_goals_leave_out_the_test_of_curved_shapes(tmp_path):
    def program(spec):
        goals = Goals([goal_table(spec, compile_scene(spec))])
        return str(jax.make_jaxpr(goals)(np.zeros(1, int), np.ones((1, 26)), np.ones((1, 1, 7))))

    lm.register_objects(write_object(tmp_path, "egg"))
    assert "argmin" in program(task_with("egg"))
    assert "argmin" not in program(task_with("akita_black_bowl"))
