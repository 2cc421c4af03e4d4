"""Task files as people write them, from their text to the tables that a start is drawn from."""

import json
import random
import re

import pytest
from helpers import TASK, assert_same_bits

from libero_mjx.bddl.parser import parse_task
from libero_mjx.catalog import resolve_task
from libero_mjx.cli import main
from libero_mjx.errors import BddlError, InvalidValueError
from libero_mjx.goals.lint import ignored_facts
from libero_mjx.goals.table import goal_table
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.starts.placements import start_table
from libero_mjx.starts.stored import task_folder

ON_TABLE = "(On bowl_1 kitchen_table_left)"
OPEN = "(Open cabinet_1_top_region)"
OPENED = TASK.replace(ON_TABLE, f"{ON_TABLE} {OPEN}")


def tables_of(text):
    spec = parse_task(text)
    model = compile_scene(spec)
    return start_table(spec, model), goal_table(spec, model)


@pytest.mark.parametrize(
    "text",
    [
        OPENED.lower(),
        OPENED.upper(),
        OPENED.replace("kitchen_table_back))", f"kitchen_table_back) {ON_TABLE} {OPEN})"),
        OPENED.replace(OPEN, f"(Close cabinet_1_top_region) {OPEN}"),
        OPENED.replace(OPEN, f"{OPEN} (On bowl_1 nowhere) (Dirty plate_1)"),
    ],
    ids=["lower", "upper", "repeated", "overruled", "unknown"],
)
def test_case_and_idle_facts_change_neither_start_nor_goal(text):
    assert_same_bits(tables_of(text), tables_of(OPENED))


@pytest.mark.parametrize("name", ["a b, c.bddl", "Ünï 碗.BDDL", "v1.2 (copy).bddl", "-x.bddl"])
def test_any_file_name_will_do(tmp_path, name):
    (tmp_path / name).write_text(TASK)
    spec = resolve_task(str(tmp_path / name))
    assert spec == parse_task(TASK, name[:-5])
    assert task_folder(spec, tmp_path) == tmp_path / "custom" / name[:-5]


@pytest.mark.parametrize("name", ["..", "../up", "/root", "."])
def test_a_name_cannot_lead_out_of_the_bundle_root(tmp_path, name):
    with pytest.raises(InvalidValueError, match="cannot name a folder"):
        task_folder(parse_task(TASK, name), tmp_path)


def test_every_missing_category_is_named():
    with pytest.raises(BddlError, match=r"13:14: .*'red_bowl'.*Also unknown: 'tray'"):
        tables_of(TASK.replace("akita_black_bowl", "red_bowl").replace("- plate", "- tray"))


def test_names_that_clash_in_the_scene_are_our_error():
    with pytest.raises(BddlError, match=r"1:18: MuJoCo refuses.*kitchen_table_1_default_site"):
        tables_of(TASK.replace("(left", "(1_default_site").replace("bowl_1", "kitchen_table_1"))


def test_check_says_when_no_start_can_be_sampled(tmp_path, capsys):
    text = TASK.replace(ON_TABLE, "(On bowl_1 plate_1)")
    (tmp_path / "a.bddl").write_text(text.replace("(On plate_1 kitchen_table_left)", ""))
    assert main(["check", "--json", str(tmp_path / "a.bddl")]) == 0
    warning = json.loads(capsys.readouterr().out)["warnings"][-1]
    assert re.search(r"a.bddl:17:16: Cannot place 'bowl_1'.*no start can be sampled", warning)


def test_files_with_swapped_words_fail_only_with_a_located_error():
    rng, words = random.Random(0), re.findall(r"[()]|[^\s()]+", OPENED)
    places = [index for index, word in enumerate(words) if word[0] not in "():"]
    choices = [words[index] for index in places] + ["", "table", "In", "a/b", "microwave", "robot"]
    refused = 0
    for _ in range(120):
        index, word = rng.choice(places), rng.choice(choices)
        swapped = {index} if rng.random() < 0.7 else {i for i in places if words[i] == words[index]}
        text = " ".join(word if i in swapped else old for i, old in enumerate(words))
        try:
            tables_of(text)
            list(ignored_facts(parse_task(text)))
        except BddlError as error:
            assert re.match(r"<text>:1:\d+: ", str(error))
            refused += 1
    assert 20 < refused < 100
