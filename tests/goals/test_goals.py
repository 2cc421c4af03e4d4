import itertools

import jax
import mujoco
import numpy as np
import pytest
from helpers import TASK, with_goal

import libero_mjx as lm
from libero_mjx.bddl.parser import parse_task
from libero_mjx.errors import BddlError
from libero_mjx.goals.touch import boxes_of, touching
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.frames import Frames

BOWL, PLATE, TOP_DRAWER = slice(9, 16), slice(16, 23), 23


def qpos_with(bowl=(0, 0, 0), plate=(1, 1, 0), drawer=0.0):
    qpos = np.zeros(26)
    qpos[BOWL], qpos[PLATE], qpos[TOP_DRAWER] = (*bowl, 1, 0, 0, 0), (*plate, 1, 0, 0, 0), drawer
    return qpos


def goal_of(text):
    return lm.compile_goal(parse_task(with_goal(text)))


def test_connectives_follow_their_truth_table():
    goal = goal_of(
        "(Or (And (Up bowl_1) (Not (Up plate_1)) (True)) (False) (Not (Not (Open cabinet_1))))"
    )
    cases = list(itertools.product([False, True], repeat=3))
    result = jax.vmap(goal)(
        np.array([qpos_with((0, 0, a), (1, 1, b), -0.15 * c) for a, b, c in cases])
    )
    assert result.atoms.tolist() == [[a, b, True, False, c] for a, b, c in cases]
    assert result.success.tolist() == [(a and not b) or c for a, b, c in cases]


def test_a_drawer_is_open_past_14_cm_and_closed_only_past_zero():
    goal = goal_of(
        "(And (Open cabinet_1_top_region) (Close cabinet_1_top_region) (Close cabinet_1))"
    )
    atoms = [goal(qpos_with(drawer=value)).atoms.tolist() for value in (-0.141, -0.139, 0, 0.001)]
    assert atoms == [[True, False, False], [False] * 3, [False] * 3, [False, True, False]]


def test_regions_move_with_their_fixture_and_drawer():
    goal = goal_of("(In bowl_1 cabinet_1_top_region)")
    here = {"cabinet_1": ((2, 0, 0), (1, 0, 0, 0))}
    assert goal(qpos_with((2, 0, 0.18)), here).success
    assert not goal(qpos_with((2, 0, 0.18))).success
    assert not goal(qpos_with((2, 0, 0.18), drawer=-0.15), here).success


def test_on_an_object_needs_touch_and_close_centres():
    goal = goal_of("(On bowl_1 plate_1)")
    places = [(1, 1, 0.001), (1.029, 1, 0.001), (1.031, 1, 0.001), (1, 1, 0.05), (1, 1, -0.001)]
    assert [bool(goal(qpos_with(place)).success) for place in places] == [
        True,
        True,
        False,
        False,
        False,
    ]


def test_nan_is_never_a_success():
    assert not goal_of("(Not (Up bowl_1))")(qpos_with((0, 0, np.nan))).success


def test_touch_agrees_with_mujocos_contacts():
    model = compile_scene(parse_task(TASK))
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    bodies = [model.body(name).id for name in ("bowl_1_main", "plate_1_main")]
    boxes = [boxes_of(model, Frames(model), body) for body in bodies]
    check = jax.jit(lambda qpos: touching(*boxes, qpos, np.zeros((1, 7), np.float32)))
    answers = []
    for _ in range(400):
        data.qpos = qpos_with(rng.normal((1, 1, 2), 0.04), (1, 1, 2))
        data.qpos[12:16], data.qpos[19:23] = rng.normal(size=(2, 4))
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        in_contact = np.isin(model.geom_bodyid[data.contact.geom], bodies).all(axis=1).any()
        assert check(data.qpos) == in_contact
        answers.append(in_contact)
    assert 0.2 < np.mean(answers) < 0.8


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("(Onn bowl_1 plate_1)", "20:11: Unknown predicate 'Onn'. Did you mean 'On'"),
        ("(On bowl_2 plate_1)", "20:14: Unknown object or region 'bowl_2'. Did you mean 'bowl_1'"),
        ("(In bowl_1 cabinet_1_top_regoin)", "20:21: .* Did you mean 'cabinet_1_top_region'"),
        ("(On bowl_1 kitchen_table)", "20:21: 'kitchen_table' is the workspace"),
        ("(On bowl_1)", "20:11: On takes 2"),
        ("(In bowl_1 plate_1)", "20:21: In takes a region"),
        ("(On cabinet_1_top_side bowl_1)", "20:14: On takes an object first"),
        ("(TurnOn cabinet_1)", "20:18: TurnOn does not apply to 'cabinet_1'"),
    ],
)
def test_errors_are_located(goal, message):
    with pytest.raises(BddlError, match=message):
        goal_of(goal)
