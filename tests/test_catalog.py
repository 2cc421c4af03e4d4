import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, DATA, TASK

import libero_mjx as lm
from libero_mjx import catalog
from libero_mjx.bddl.parser import parse_task
from libero_mjx.bddl.printer import format_task


def test_suites():
    sizes = {name: len(lm.get_suite_task_names(name)) for name in lm.get_suite_names()}
    assert list(sizes.items()) == [
        ("libero_spatial", 10),
        ("libero_object", 10),
        ("libero_goal", 10),
        ("libero_10", 10),
        ("libero_90", 90),
        ("libero_100", 100),
    ]
    assert len(set(lm.get_task_names())) == 130


def test_task_orders():
    orders = [lm.get_suite_task_names("libero_10", index) for index in range(21)]
    assert len(set(orders)) == 21
    assert all(sorted(order) == sorted(orders[0]) for order in orders)
    assert orders[1][:3] == (orders[0][4], orders[0][6], orders[0][8])
    assert lm.get_suite_task_names("libero_100", 3)[90:] == orders[3]


@pytest.mark.parametrize(
    ("suite", "order"), [("libero_10", 21), ("libero_10", -1), ("libero_90", 1)]
)
def test_an_order_out_of_range_is_an_index_error(suite, order):
    with pytest.raises(IndexError, match=f"order.*, not {order}"):
        lm.get_suite_task_names(suite, order)


def test_unknown_names_suggest_near_ones():
    with pytest.raises(KeyError, match="libero_spatial"):
        lm.get_suite_task_names("libero_spacial")
    with pytest.raises(KeyError, match="turn_on_the_stove"):
        lm.get_task_spec("turn_on_stove")
    with pytest.raises(KeyError, match="libero_goal/0"):
        lm.get_task_spec("libero_goal")
    with pytest.raises(IndexError, match="0 to 9"):
        lm.get_task_spec("libero_goal/10")


def test_specs_agree_with_upstream():
    specs = catalog.resolve_tasks(lm.get_task_names())
    for spec in specs:
        recorded = np.load(DATA / "tasks" / spec.suite_name / f"{spec.name}.npz")
        assert spec.language_instruction.lower() == str(recorded["bddl_language"]).lower()
        atoms = [atom.key.lower().replace(":", " ") for atom in spec.goal_state]
        assert atoms == recorded["goal_atoms"].tolist()
    differing = [s for s in specs if s.instruction.lower() != s.language_instruction.lower()]
    assert len(differing) == 29


def test_the_prompt_comes_from_the_file_name():
    spec = lm.get_task_spec("KITCHEN_SCENE10_close_the_top_drawer_of_the_cabinet")
    assert spec.instruction == "close the top drawer of the cabinet"


def test_listing_imports_neither_jax_nor_mujoco():
    code = (
        "import sys, libero_mjx as lm, libero_mjx.cli as cli;"
        "lm.get_task_spec(lm.get_task_names()[0]); cli.main(['tasks']);"
        "assert not {'jax', 'mujoco'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("(On akita_black_bowl_1 plate_1)", "(On wine_bottle_1 plate_1)", "another goal"),
        ("bowl on the plate", "dish on the plate", "another :language"),
        ("(And (On akita_black_bowl_1 plate_1))", "(on Akita_black_bowl_1 plate_1)", None),
    ],
)
def test_a_stock_name_on_another_task_is_warned_of(tmp_path, recwarn, old, new, warning):
    text = format_task(lm.get_task_spec(BOWL_ON_PLATE))
    assert old in text
    (file := tmp_path / f"{BOWL_ON_PLATE}.bddl").write_text(text.replace(old, new))
    catalog.resolve_task(file)
    assert [warning in str(each.message) for each in recwarn] == [True] * bool(warning)


def test_the_order_of_objects_tells_tasks_apart():
    bowl, plate = "bowl_1 - akita_black_bowl", "plate_1 - plate"
    swapped = TASK.replace(bowl, "").replace(plate, f"{plate} {bowl}")
    assert parse_task(TASK) == parse_task(TASK) != parse_task(swapped)


def test_a_task_can_be_pickled():
    spec = lm.get_task_spec("libero_goal/0")
    assert pickle.loads(pickle.dumps(spec)) == spec
