import jax
import numpy as np
import pytest
from own_objects import CHEST_JOINTS, chest_task, write_chest

import libero_mjx as lm
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.starts.placements import start_table

pytestmark = pytest.mark.usefixtures("own_registry")
ALL = "(Open chest_1) (Close chest_1) (TurnOn chest_1) (TurnOff chest_1)"
NUMERICS = "".join(f'<numeric name="{k}" data="{a} {b}"/>' for k, (a, b) in CHEST_JOINTS.items())


def atoms(goal, *joints):
    qpos = np.hstack([np.zeros((len(joints), 9)), joints])
    return jax.vmap(lm.compile_goal(chest_task(goal)))(qpos).atoms.astype(int).tolist()


@pytest.mark.parametrize("is_in_the_file", [False, True])
def test_each_joint_has_its_own_ranges_which_reach_past_its_limits(tmp_path, is_in_the_file):
    folder = write_chest(tmp_path, f"<custom>{NUMERICS}</custom>" * is_in_the_file)
    lm.register_objects(folder, joints=None if is_in_the_file else CHEST_JOINTS)
    assert atoms(ALL, (0.001, -0.01), (-0.121, 0.5), (-0.09, 1.51)) == [
        [0, 1, 0, 1],
        [1, 0, 0, 0],
        [0, 0, 1, 0],
    ]


def test_without_ranges_they_follow_from_the_limits(tmp_path):
    lm.register_objects(write_chest(tmp_path))
    assert atoms(ALL, (0, 0), (-0.095, 0), (-0.08, 0)) == [[0, 1, 0, 1], [1, 0, 0, 1], [0, 0, 0, 1]]


def test_a_knob_that_turns_both_ways_is_off_only_in_the_middle(tmp_path):
    file = write_chest(tmp_path) / "chest.xml"
    file.write_text(file.read_text().replace("0 1.5", "-1.5 1.5"))
    lm.register_objects(file.parent)
    goal = "(TurnOn chest_1) (TurnOff chest_1)"
    assert atoms(goal, (0, -1.5), (0, -0.05), (0, 1.51)) == [[0, 0], [0, 1], [1, 0]]


def test_a_start_draws_only_the_joints_that_its_fact_is_about(tmp_path):
    lm.register_objects(write_chest(tmp_path), joints=CHEST_JOINTS)
    spec = chest_task("(Close chest_1)", init="(Open chest_1)")
    table = start_table(spec, compile_scene(spec))
    assert (table.lowest_qpos[9:].tolist(), table.highest_qpos[9:].tolist()) == (
        [-0.12, 0],
        [-0.1, 0],
    )


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"joints": {"opened": (0, 1)}}, "Did you mean 'open'"),
        ({"joints": {"rails.open": (0, 1)}}, "Did you mean 'rail'"),
        ({"joints": {"rail.open": (0.1, 0.2)}}, "outside the joint's range, -0.12 to 0"),
        ({"joints": {"open": 0.1}}, "two different numbers"),
        ({"joints": [0, 1]}, "must be a dict"),
        ({"grasp": (0, 1)}, "three numbers for each point"),
    ],
)
def test_bad_hints_are_named(tmp_path, hints, message):
    with pytest.raises(lm.LiberoError, match=message):
        lm.register_objects(write_chest(tmp_path), **hints)


def test_a_predicate_without_a_range_says_what_is_needed(tmp_path):
    lm.register_objects(write_chest(tmp_path), joints={"rail.open": (-0.12, -0.1)})
    with pytest.raises(lm.LiberoError, match=r"TurnOn does not apply .* given to register_objects"):
        lm.compile_goal(chest_task("(TurnOn chest_1)"))
