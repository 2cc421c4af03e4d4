import jax
import numpy as np
import pytest
from helpers import with_goal
from own_objects import CHEST_JOINTS, SHAPES, chest_task, task_with, write_chest, write_object

import libero_mjx as lm
from bench.expert import register_copy, tasks_with
from libero_mjx.bddl.parser import parse_task
from libero_mjx.bddl.printer import format_task
from libero_mjx.policies.expert.script import refusal_of_expert, script_for
from libero_mjx.scene.compiler import compile_scene

SHORT = {"engine": "fused", "videos": 0}
pytestmark = pytest.mark.usefixtures("own_registry")


def kitchen_task(goal, name="a", *edits):
    text = with_goal(goal).replace("(-0.1 -0.2 0.0 -0.1)", "(-0.2 -0.25 0.1 -0.05)")
    for old, new in (("(0.5 1.0)", "(0 0)"), *edits):
        text = text.replace(old, new)
    return parse_task(text, name)


def script_of(spec):
    return script_for([(spec, compile_scene(spec))])[0]


def test_an_object_under_another_name_gets_the_same_plan(tmp_path):
    copy = register_copy("akita_black_bowl", tmp_path)
    ours, stock = (
        script_of(*tasks_with(x, "akita_black_bowl")) for x in (copy, "akita_black_bowl")
    )
    assert stock.grasp_counts[1] > 50
    jax.tree.map(np.testing.assert_array_equal, ours, stock)


def test_a_hint_moves_the_grasp(tmp_path):
    folder = write_object(tmp_path, "bar", "box", edit=("0.03 0.02 0.01", "0.1 0.01 0.01"))
    for hint, x in ((None, 0), ((0.08, 0, 0), 0.08)):
        lm.register_objects(folder, grasp=hint)
        np.testing.assert_allclose(
            script_of(task_with("bar")).grasps.pos[1, 0], [x, 0, 0], atol=0.007
        )


@pytest.mark.parametrize(
    ("goal", "reason"),
    [
        ("(And (On bowl_1 plate_1))", "no part of bowl_1 fits between fingers 8 cm apart"),
        ("(And (On cabinet_1 plate_1))", "cabinet_1 is no object that can be moved"),
        ("(And (Up bowl_1) (Up plate_1))", "only one object"),
        ("(Not (True))", "nothing can be done"),
        ("(Or (On bowl_1 plate_1) (Up plate_1))", None),
    ],
)
def test_it_says_why_it_has_no_plan(tmp_path, goal, reason):
    lm.register_objects(write_object(tmp_path, "ball", edit=('size="0.03"', 'size="0.06"')))
    spec = kitchen_task(goal, "a", ("akita_black_bowl", "ball"))
    refusal = refusal_of_expert(spec, compile_scene(spec))
    assert reason in refusal if reason else refusal is None


def test_the_policy_and_check_warn_where_there_is_no_plan(tmp_path, run):
    (file := tmp_path / "a.bddl").write_text(format_task(kitchen_task("(And (False))")))
    assert "The expert has no plan for a" in run("check", file)["warnings"][0]
    with pytest.warns(UserWarning, match="no plan for a: .* It will stand still"):
        lm.expert(lm.make(file, engine="fused"))


@pytest.mark.slow
def test_it_solves_goals_and_objects_that_are_in_no_suite(tmp_path):
    lm.register_objects(write_chest(tmp_path), joints=CHEST_JOINTS)
    shapes = SHAPES.keys() - {"cylinder"}  # with its one contact, it throws itself off the table
    for shape in shapes:
        lm.register_objects(write_object(tmp_path, f"my_{shape}", shape))
    in_drawer = "(On bowl_1 kitchen_table_left)", "(In bowl_1 cabinet_1_top_region)"
    on_plate = "(On bowl_1 kitchen_table_left)", "(On bowl_1 plate_1)"
    tasks = [
        kitchen_task("(And (Open cabinet_1_top_region) (On bowl_1 plate_1))", "two_steps"),
        kitchen_task("(And (Up bowl_1))", "lift"),
        kitchen_task("(Not (On bowl_1 plate_1))", "take_off", on_plate),
        kitchen_task("(Not (Close cabinet_1_top_region))", "ajar"),
        kitchen_task("(And (On bowl_1 plate_1) (Close cabinet_1_top_region))", "out", in_drawer),
        *(
            kitchen_task("(And (Up bowl_1))", x, ("akita_black_bowl", f"my_{x}"))
            for x in sorted(shapes)
        ),
        *(
            parse_task(format_task(chest_task(f"({goal} chest_1)", f"({init} chest_1)")), goal)
            for pair in (("Open", "Close"), ("TurnOn", "TurnOff"))
            for goal, init in (pair, pair[::-1])
        ),
    ]
    results = lm.evaluate(tasks, "expert", episodes=4, max_steps=400, **SHORT)
    assert {row["task"]: row["successes"] for row in results.tasks if row["successes"] < 3} == {}


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["libero_object", "libero_spatial", "libero_goal", "libero_10"])
def test_it_solves_a_suite(suite):
    assert lm.evaluate(suite, "expert", episodes=2, **SHORT).success_rate >= 0.9
