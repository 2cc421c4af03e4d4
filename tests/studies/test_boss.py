import dataclasses
import itertools
import os
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_bits, shared_env

import libero_mjx as lm
from libero_mjx import training
from libero_mjx.bddl.parser import parse_task
from libero_mjx.bddl.printer import format_task
from libero_mjx.cli import augment, main
from libero_mjx.evaluation.results.records import Record
from libero_mjx.evaluation.run.slots import Slot
from libero_mjx.render import gl_context
from libero_mjx.studies.boss import chains, variants
from libero_mjx.studies.boss.result_tables import chain_tables, shift_tables
from libero_mjx.studies.boss.rules import POOLS
from libero_mjx.studies.boss.suites import CHAINS, SKILLS, BossFolder, write_suite

pytestmark = pytest.mark.slow  # these compile many programs

OPEN_TOP = "KITCHEN_SCENE1_open_the_top_drawer_of_the_cabinet"
BOWL_ON_TOP = "KITCHEN_SCENE1_put_the_black_bowl_on_top_of_the_cabinet"
BRIEF = {"engine": "fused", "videos": 0, "episodes": 2}


def drawn(task, count, changes=1, seed=0):
    source = variants._drawn(lm.get_task_spec(task), changes, POOLS["stock"], seed)
    return list(itertools.islice(source, count))


def facts(spec):
    return frozenset(fact.key.lower() for fact in spec.initial_state)


def edited(task, name, *replacements):
    text = format_task(lm.get_task_spec(task))
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new, 1)
    return parse_task(text, name)


def with_object(task, name, category, place):
    declared = "(:objects", f"(:objects {category}_1 - {category} "
    return edited(task, name, declared, ("(:init", f"(:init (On {category}_1 {place}) "))


def records(task, arm, outcomes, case="", **details):
    common = {"task": task, "suite": "boss", "arm": arm, "case": case, "details": details}
    common |= {"step": 1, "atoms": (), "atoms_reached": (), "fault": False}
    return [
        Record(
            start=seed, seed=seed, status=("failure", "success")[won], success=bool(won), **common
        )
        for seed, won in enumerate(outcomes)
    ]


def test_there_are_44_skills_and_each_chain_stays_in_one_scene():
    assert len(set(SKILLS)) == 44 and len(CHAINS) == 10
    assert all(len({SKILLS[i].split("_")[1] for i in chain}) == 1 for chain in CHAINS)


@pytest.mark.parametrize("changes", [1, 2, 3])
def test_variants_are_distinct_and_keep_the_goal(changes):
    for task in (*SKILLS[::11], "libero_object/0", "libero_10/5"):
        original, made = lm.get_task_spec(task), drawn(task, 5, changes)
        assert len(set(map(facts, made))) == 5
        assert {len(facts(spec) - facts(original)) for spec in made} == {changes}
        assert {str(spec.goal) for spec in made} == {str(original.goal)}


def test_the_seed_decides_the_variants():
    first, again, other = (list(map(facts, drawn(OPEN_TOP, 6, seed=seed))) for seed in (1, 1, 2))
    assert first == again != other


def test_a_variant_that_falls_or_meets_its_goal_is_not_kept():
    specs = [
        with_object(OPEN_TOP, "sound", "butter", "plate_1"),
        edited(OPEN_TOP, "solved", ("(:init", "(:init (Open wooden_cabinet_1_top_region) ")),
        edited(
            OPEN_TOP,
            "off_the_table",
            ("(:regions", "(:regions (far (:target kitchen_table) (:ranges ((1 1 1.1 1.1)))) "),
            ("(:objects", "(:objects butter_1 - butter "),
            ("(:init", "(:init (On butter_1 kitchen_table_far) "),
        ),
    ]
    assert variants.settles(specs).tolist() == [True, False, False]


def test_rpd_and_dubr_of_a_worked_example():
    skills = records("a", "original", [1, 1, 1, 1]) + records("b", "original", [0, 0])
    for task, case, outcomes in ("a", "x", [1, 0, 0, 0]), ("a", "y", [1, 1]), ("b", "z", [1, 0]):
        skills += records(task, "ch1", outcomes, case, starts="stored")
    tables = shift_tables(skills)
    assert [row["rpd"] for row in tables["variants"]] == [0.75, 0, None]
    assert (tables["shift"][0]["affected_share"], tables["shift"][0]["mean_positive_rpd"]) == (
        0.5,
        0.75,
    )
    chain = records("a", "alone", [1, 1, 1, 0]) + records("b", "alone", [1, 0])
    for completed in (0, 1, 1, 2):
        chain += records("a", "chained", [completed == 2], "c", skills="ab", completed=completed)
    (row,) = chain_tables(chain)["chains"]
    assert (row["upper_bound"], row["completed_share"]) == (0.375, [0.75, 0.25])
    assert row["dubr"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("quirks", [False, True])
def test_a_hand_over_sends_the_arm_home_and_leaves_the_objects(quirks):
    suite = lm.make_suite([OPEN_TOP, BOWL_ON_TOP], engine="fused", protocol="boss")
    raw, before = lm.make_suite(suite.specs, engine="fused", protocol="raw"), suite.reset_to(3, 0)
    before = dataclasses.replace(
        before, qpos=before.qpos + 0.01, qvel=before.qvel + 0.1, steps=np.int32(70)
    )
    course = chains._Course(*map(np.int32, ([0, 1], 2, 800, 3, 0)))
    blank = dict.fromkeys(Slot.__annotations__, np.int32(0))
    slot = Slot(**blank).replace(state=before, extra=course, log=None)
    after, home = chains._Chained(suite, quirks, 2)._handed_over(slot).state, raw.reset_to(3, 1)
    assert (after.task_id, after.steps) == (1, 70)
    assert_same_bits([after.qpos[:9], after.qpos[9:]], [home.qpos[:9], before.qpos[9:]])
    assert_same_bits(after.fixture_poses, (home if quirks else before).fixture_poses)
    assert after.qvel[:9].all() == quirks != after.qvel[-1].all()


def test_a_users_chain_shares_its_budget_and_each_skill_replays(run, tmp_path):
    words = "chains", "--policy", "expert", "--chain", BOWL_ON_TOP, OPEN_TOP, "--episodes", 2
    results = run(*words, "--max-steps", 150, "--videos", 0, "-o", tmp_path)
    (row,) = results["study"]["chains"]
    assert (row["chain"], row["rate"], row["upper_bound"], row["dubr"]) == ("own_1", 1, 1, 0)
    steps = [one["step"] for one in results["episodes"] if one["arm"] == "chained"]
    assert min(steps) > 150
    replayed = run("replay", tmp_path)["episodes"]
    assert [(x["success"], x["object_drift"]) for x in replayed] == [(True, 0)] * 8


def test_a_chain_over_two_scenes_is_refused():
    with pytest.raises(lm.LiberoError, match="cannot be carried over"):
        lm.evaluate_chains("expert", [[OPEN_TOP, "libero_goal/0"]])


def test_a_variant_without_its_object_is_named_and_not_run(tmp_path):
    made = [with_object(OPEN_TOP, name, name, "plate_1") for name in ("butter", "potato")]
    write_suite(tmp_path, "mine", {OPEN_TOP: made})
    results = lm.evaluate_boss("expert", OPEN_TOP, boss_root=tmp_path, protocol="openvla", **BRIEF)
    assert results.settings["protocol"]["step_limit"] == 400  # the original's, and not 600
    assert [(row["variant"], row["rpd"]) for row in results.study["variants"]] == [
        ("mine/butter", 0)
    ]
    (left_out,) = results.study["not_run"]
    assert left_out["case"] == "mine/potato" and "object potato" in left_out["not_run_because"]
    assert (len(results.records), results.success_rate) == (6, 1)


def test_a_mapping_cannot_lead_out_of_its_folder(tmp_path):
    write_suite(tmp_path, "mine", {OPEN_TOP: drawn(OPEN_TOP, 1)})
    with pytest.raises(lm.LiberoError, match="inside bddl_files"):
        BossFolder(tmp_path).load("mine", "../../a.bddl")


def test_bosss_own_files_and_starts_load():
    if not (outside := os.environ.get("LIBERO_OUTSIDE_TASKS")):
        pytest.skip("LIBERO_OUTSIDE_TASKS names no folder with a copy of BOSS")
    root = Path(outside) / "boss"
    results = lm.evaluate_boss("expert", OPEN_TOP, boss_root=root, variants="ch1", **BRIEF)
    (row,) = results.study["variants"]
    assert (row["starts"], row["original_rate"]) == ("stored", 1)


def test_augmentation_begins_at_the_demonstrations_start_and_keeps_successes():
    env = shared_env(BOWL_ON_TOP)
    demos = training.collect_demonstrations(env, 2)
    demos.append(dataclasses.replace(demos[0], actions=0 * demos[0].actions))
    variant = with_object(BOWL_ON_TOP, "variant", "butter", "plate_1")
    (made,) = lm.augment_demonstrations(demos, [variant], engine="fused")
    assert (made.success_idx, made.failure_idx) == ([0, 1], [2])
    assert made.demonstrations[0].instruction == env.instruction
    changed = lm.make(variant, engine="fused", num_starts=1)
    for old, new in zip(demos, made.demonstrations, strict=False):
        was = env.reset_from(old.states[0], old.fixture_poses)
        now = changed.reset_from(new.states[0], new.fixture_poses)
        butter, *others = now.obs["object_pos"]
        np.testing.assert_allclose(others, was.obs["object_pos"], atol=1e-6)
        assert_same_bits([now.qpos[:9], now.fixture_poses], [was.qpos[:9], was.fixture_poses])
        assert np.linalg.norm(butter - others[env.object_names.index("plate_1")]) < 0.04


@pytest.mark.parametrize(
    ("note", "renderer"), [(None, None), ("{}", "opengl"), ('{"renderer": "warp"}', "warp")]
)
def test_augment_keeps_the_renderer_that_it_began_with(tmp_path, monkeypatch, note, renderer):
    monkeypatch.setattr(gl_context, "backend", lambda: "osmesa")
    if note:
        (tmp_path / "done.json").write_text(note)
    assert (
        augment._renderer_begun_with([tmp_path / "left.json", tmp_path / "done.json"]) == renderer
    )


def test_the_commands_write_variants_and_augment_in_them(run, tmp_path):
    written = run("variants", "--task", OPEN_TOP, "--count", 2, "-o", tmp_path)
    files = sorted(Path(written["folder"]).iterdir())
    (demos,) = run("collect", "--task", OPEN_TOP, "--episodes", 2, "-o", tmp_path)["files"]
    words = "augment", demos["file"], "--variants", *files, "-o", tmp_path / "more"
    first = run(*words)
    assert run(*words) == first and len(files) == 2
    kept = [training.load_demonstrations(path) for path in (tmp_path / "more").glob("*.hdf5")]
    assert sum(map(len, kept)) == sum(first["kept"].values()) > 0
    assert {demos[0].instruction for demos in kept} == {lm.get_task_spec(OPEN_TOP).instruction}
    files[0].write_bytes(files[1].read_bytes())
    assert main(list(map(str, words))) == 2
