import math
import random
import re

import pytest
from helpers import TASK, with_goal

from libero_mjx.bddl.parser import parse_task, read_task
from libero_mjx.errors import BddlError


def test_reads_every_section():
    spec = parse_task(TASK)
    assert spec.problem_name == "LIBERO_Kitchen_Tabletop_Manipulation"
    assert spec.language_instruction == "Put the bowl on the plate"
    assert list(spec.entity_categories) == ["kitchen_table", "cabinet_1", "bowl_1", "plate_1"]
    assert spec.fixture_names == {"kitchen_table", "cabinet_1"}
    assert spec.regions["kitchen_table_back"].ranges == ((0.0, 0.28, 0.02, 0.32),)
    assert spec.regions["kitchen_table_back"].yaw_range == (0.5, 1.0)
    assert spec.initial_state[0].key == "On:bowl_1:kitchen_table_left"
    assert [atom.target_name for atom in spec.goal_state] == ["plate_1"]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " ; a (stray note\n"),
        lambda text: text.replace("  ", "\t").replace(" - ", "\u00a0- "),
        lambda text: text.replace("-0.1", "-1E-1").replace("0.5 1.0", "+.5 1."),
        lambda text: text.replace("bowl_1", "Bowl_1").replace(":init", ":INIT"),
        lambda text: text.replace("(:init", "(:cost (a (:b 1)) ()) (:init"),
        lambda text: text.replace("plate_1 - plate", "plate_1 - plate plate_1 - plate"),
    ],
)
def test_how_a_file_is_saved_changes_nothing(tmp_path, change):
    (tmp_path / "task.bddl").write_bytes(change(TASK).encode())
    assert read_task(tmp_path / "task.bddl") == parse_task(TASK)


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "task.bddl").write_text(TASK, encoding="utf-16")
    with pytest.raises(BddlError, match="not UTF-8"):
        read_task(tmp_path / "task.bddl")


def test_language_keeps_punctuation_and_brackets():
    text = 'Note: take "it" (the café bowl) - now, 2 times :-D'
    assert parse_task(TASK.replace("Put the bowl on the plate", text)).language_instruction == text


def test_objects_are_grouped_by_category_as_upstream_orders_joints():
    text = TASK.replace("plate_1 - plate", "plate_1 - plate bowl_2 - akita_black_bowl")
    assert parse_task(text).object_names == ("bowl_1", "bowl_2", "plate_1")


def test_yaw_takes_products_of_pi_but_runs_no_code():
    spec = parse_task(TASK.replace("0.5 1.0", "-np.pi/2 3*pi/4"))
    assert spec.regions["kitchen_table_back"].yaw_range == (-math.pi / 2, 3 * math.pi / 4)
    for word in ("__import__", "1/0", "nan", "1e999", "0,5"):
        with pytest.raises(BddlError, match="Expected a number"):
            parse_task(TASK.replace("0.5 1.0", f"{word} 1"))


def test_only_the_first_goal_counts_and_the_author_is_told():
    with pytest.warns(UserWarning, match="first goal"):
        spec = parse_task(with_goal("(Up bowl_1) (Up plate_1)"))
    assert str(spec.goal) == "(Up bowl_1)"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("plate_1 - plate)", "plate_1 - plate", "12:3: This '(' needs a ')' before '(:obj_of"),
        ("plate_1 - plate)", "plate_1 - plate))", "14:21: This ')' closes the definition early"),
        ("plate_1))))", "plate_1)))", "1:1: This '(' is never closed"),
        ("plate_1 - plate", "plate_1", "14:12: Expected a name or '- category', found ')'"),
        ("0.0 -0.1", "0.0", "5:45: Expected 4 numbers"),
        ("(:target cabinet_1))\n", ")\n", "7:6: The region 'top_region' has no (:target"),
        (":ranges ((-0.1", ":range ((-0.1", "5:36: Expected ':target' or ':ranges'"),
        ("plate_1 - plate", "bowl_1 - plate", "14:5: 'bowl_1' is already declared on line 13"),
        ("(And (On bowl_1 plate_1))", "(And)", "20:11: And needs at least one"),
        ("(And (On", "(Sequence (On", "20:11: Unknown connective 'Sequence'"),
        ("(:language Put the bowl on the plate)", "", "1:1: The task has no (:language"),
        ("(And (On bowl_1 plate_1))", "(Not " * 40 + ")" * 40, "Brackets nest deeper"),
        (TASK, "", "1:1: Expected '(', found the end of the file"),
    ],
)
def test_errors_are_located(old, new, message):
    with pytest.raises(BddlError, match=f"^my.bddl:.*{re.escape(message)}"):
        parse_task(TASK.replace(old, new), source="my.bddl")


@pytest.mark.filterwarnings("ignore:.*first goal")
def test_mutated_files_fail_only_with_a_located_error():
    rng, words = random.Random(0), re.findall(r"[()]|[^\s()]+", TASK)
    refused = 0
    for _ in range(400):
        mutated = list(words)
        for _ in range(rng.randint(1, 3)):
            mutated[rng.randrange(len(words))] = rng.choice([*words, "", "()", ":", "\0"])
        try:
            parse_task(" ".join(mutated))
        except BddlError as error:
            assert re.match(r"<text>:1:\d+: ", str(error))
            refused += 1
    assert 0 < refused < 400


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(:init", ";" * (1 << 20) + "\n(:init", "1:1: The file is larger than the limit of 1 MB"),
        ("plate_1 -", " ".join(f"p{n}" for n in range(98)) + " -", "14:.*at most 100 objects"),
        ("(:init", "(:init " + "(Up a)" * 10_000, "17:5: There can be at most 10000 facts"),
        ("(:regions", "(:regions " + "(a (:target b))" * 10_000, "5:5: .*at most 10000 regions"),
        ("((-0.1", "(" + "()" * 10_000 + "(-0.1", "5:.*at most 10000 rectangles"),
        ("bowl_1 - ", "b" * 1001 + " - ", "13:5: A word can have at most 1000"),
        ("0.28", "1e39", "6:50: A number can be at most 1000"),
        ("bowl_1 - ", "bowl\0 - ", "13:5: Found a NUL"),
    ],
    ids=lambda value: value[-20:].replace("\0", ""),
)
def test_what_is_past_a_limit_is_refused(tmp_path, old, new, message):
    (tmp_path / "a.bddl").write_text(TASK.replace(old, new))
    with pytest.raises(BddlError, match=f"a.bddl:{message}"):
        read_task(tmp_path / "a.bddl")
