import collections
import copy
import random

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, assert_same_bits, share_programs, shared_env

import libero_mjx as lm
from bench.events import open_loop_replay
from libero_mjx._util.names import EVENTS
from libero_mjx.bddl.printer import format_task
from libero_mjx.evaluation.results import display
from libero_mjx.scene.arenas import arena_of
from libero_mjx.studies.events import manifest
from libero_mjx.studies.events.draws import scenarios
from libero_mjx.studies.events.study import _sorted_out
from libero_mjx.studies.events.substrates import Substrates
from libero_mjx.studies.events.tables import event_table

pytestmark = pytest.mark.slow  # these compile many programs

VISUAL = ("camera_shift", "sensor_noise_onset", "illumination_switch", "visual_theme_switch")
SOUP = "pick_up_the_alphabet_soup_and_place_it_in_the_basket"  # every event is possible in it
BRIEF = {"engine": "fused", "videos": 0, "max_steps": 200}
_compiled = {}


@pytest.fixture(autouse=True)
def _compile_once(monkeypatch):
    share_programs(monkeypatch, _compiled)


def case_of(kind, start=0, draw=0, **fields):
    scenario = next(scenarios(lm.get_task_spec(SOUP), kind, draw, seed=start))
    case = manifest.Case(
        f"{kind}-{start}-{draw}", "libero_object", 0, start, 195, "middle", scenario
    )
    return msgspec.json.decode(msgspec.json.encode(case)) | fields


def manifest_of(cases):
    header = {"arms": ["control", "intervention"], "query_interval": 16, "scoring_track": "a"}
    return {"benchmark_id": "a", "benchmark_version": "1", "protocol": header, "cases": cases}


def arms_of(results, arm):
    return [(r.case, r.status, r.step, r.atoms_reached) for r in results.records if r.arm == arm]


def fired(kind, task=BOWL_ON_PLATE, **settings):
    env = shared_env(task)
    event, before = lm.draw_event(env, kind, **settings).begin(env, env.reset_to(0))
    return event, before, event.apply(env, before)


@pytest.mark.parametrize(
    ("kind", "moved"),
    [("target_relocation", "akita_black_bowl_1"), ("receptacle_relocation", "plate_1")],
)
def test_a_relocation_moves_one_object_by_its_strength(kind, moved):
    is_moved = np.array(shared_env().object_names) == moved
    for draw, strength, metres in (0, 1, 0.06), (1, 1, 0.12), (1, 0.5, 0.06):
        _, before, after = fired(kind, draw=draw, strength=strength)
        shifts = np.linalg.norm(after.obs["object_pos"] - before.obs["object_pos"], axis=1)
        np.testing.assert_allclose(shifts, metres * is_moved, atol=1e-5)


@pytest.mark.parametrize("kind", ["distractor_burst", "obstacle_insertion"])
def test_hidden_objects_stay_away_until_the_event_brings_them(kind):
    env, (event, before, after) = shared_env(SOUP), fired(kind, SOUP)
    is_hidden = before.obs["object_pos"][:, 0] < -10
    held = event.hold(env, env.step(before, np.zeros(7)), False)
    assert is_hidden.any() and not held.fault
    assert_same_bits(held.obs["object_pos"][is_hidden], before.obs["object_pos"][is_hidden])
    assert abs(after.obs["object_pos"][:, :2]).max() < 0.6
    assert_same_bits(after.obs["object_pos"][:, 2], env.reset_to(0).obs["object_pos"][:, 2])


def test_one_batch_mixes_all_kinds_and_strength_0_changes_nothing():
    env = shared_env(SOUP)

    def change(event):
        event, state = event.begin(env, env.reset_to(0))
        return abs(event.apply(env, state).qpos - state.qpos).max()

    events = [lm.draw_event(env, kind, strength=amount) for amount in (1, 0) for kind in EVENTS]
    changes = jax.jit(jax.vmap(change))(jax.tree.map(lambda *x: np.stack(x), *events))
    assert (changes > 0).tolist() == [kind not in VISUAL for kind in EVENTS] + [False] * 8


@pytest.mark.parametrize("renderer", ["opengl", pytest.param("warp", marks=pytest.mark.slow)])
def test_each_visual_event_changes_the_picture_and_not_the_physics(renderer, opengl):
    env = shared_env(renderer=renderer)
    state = env.reset_to(0)
    plain = np.asarray(env.render(state, "agentview", 64), int)
    render = jax.jit(lambda event, has_fired: event.render(env, state, has_fired, size=64))
    for kind in VISUAL:
        for draw in (0, 1):
            event, _, after = fired(kind, draw=draw)
            assert_same_bits(after.replace(variation=state.variation), state)
            assert abs(env.render(after, size=64) - np.asarray(render(event, True), int)).max() <= 1
            assert abs(render(event, True) - plain).mean() > 1, (kind, draw)
            assert abs(render(event, False) - plain).mean() < 0.01, (kind, draw)


def test_restoration_mends_a_noisy_picture_and_leaves_a_clean_one(opengl):
    env = shared_env(renderer="opengl")
    state, event = env.reset_to(0), lm.draw_event(env, "sensor_noise_onset", draw=1)
    clean, noisy = env.render(state, "agentview", 64), event.render(env, state, True, size=64)
    errors = [
        abs(x - np.asarray(clean, int)).mean() for x in (noisy, lm.denoise_and_inpaint(noisy))
    ]
    assert errors[1] < 0.5 * errors[0]
    assert_same_bits(lm.denoise_and_inpaint(clean), clean)


def test_with_a_null_event_the_arms_are_identical():
    cases = manifest_of([case_of(kind, start) for start, kind in enumerate(EVENTS)])
    results = lm.evaluate_events(cases, "expert", strength=0, from_start=True, **BRIEF)
    assert arms_of(results, "base") == arms_of(results, "dynamic") == arms_of(results, "from_start")
    assert len({step for _, _, step, _ in arms_of(results, "base")}) > 1
    assert [row["trigger_coverage"] for row in results.study["all_events"]] == [1, 1]


def test_an_episode_is_kept_in_two_parts_which_replay_to_the_same_end(tmp_path, run):
    cases = [case_of(kind) for kind in ("target_relocation", "distractor_burst")]
    results = lm.evaluate_events(manifest_of(cases), "expert", **BRIEF, output=tmp_path)
    replayed = run("replay", tmp_path)["episodes"]
    assert [x["object_drift"] for x in replayed] == [0] * 6
    assert sum(x["steps"] for x in replayed) == sum(record.step for record in results.records)
    assert sum(x["success"] for x in replayed) == sum(r.success for r in results.records) > 0


def test_the_expert_recovers_from_relocations_and_a_replay_does_not():
    cases = lm.generate_event_manifest(BOWL_ON_PLATE, events=["target_relocation"], episodes=3)
    policies = "expert", open_loop_replay([BOWL_ON_PLATE], 3, 200)
    closed, opened = (
        lm.evaluate_events(cases, p, **BRIEF).study["all_events"][0] for p in policies
    )
    assert closed["base_rate"] == opened["base_rate"] == 1
    assert closed["changed_rate"] > 0.5 > opened["changed_rate"]


def test_a_chunk_runs_on_after_the_event_until_the_next_query():
    def down(params, memory, state, key):
        toward = state.obs["object_pos"][0] - state.obs["eef_pos"]
        return None, jnp.tile(jnp.r_[5 * toward, 0, 0, 0, 0], (16, 1))

    cases = manifest_of([case_of("target_relocation")])
    base, dynamic = lm.evaluate_events(cases, lm.Policy(down), **BRIEF | {"max_steps": 48}).records
    assert base.details["event_step"] is None and dynamic.details["event_step"] > 0
    assert dynamic.details["open_loop_exposure_steps"] == -dynamic.details["event_step"] % 16


def test_lite_is_a_fixed_tenth_of_each_event():
    cases = [case_of(kind, start, d) for kind in VISUAL for start in range(20) for d in (0, 1)]
    chosen = manifest.lite_cases(manifest.load_manifest(manifest_of(cases)).cases)
    again = manifest.lite_cases(manifest.load_manifest(manifest_of(cases[::-1])).cases)
    assert chosen == again[::-1]
    assert list(collections.Counter((case.event, case.draw) for case in chosen).values()) == [2] * 8


def test_cases_of_plus_and_pro_run_or_are_named(tmp_path):
    (folder := tmp_path / "bddl_files").mkdir()
    text = format_task(lm.get_task_spec(BOWL_ON_PLATE))
    (folder / "potato.bddl").write_text(text.replace("- cream_cheese", "- potato"))

    def plus(name, ending):
        fields = {"task_name": SOUP + ending, "substrate_category": "Camera"}
        return case_of("camera_shift", case_id=name, **fields)

    def pro(name, file):
        variant = {"benchmark": "LIBERO-PRO", "category": "a", "language": "b", "bddl_file": file}
        variant["init_states_file"] = f"libero_goal_lan/{BOWL_ON_PLATE}.pruned_init"
        return case_of("camera_shift", case_id=name, substrate_variant=variant)

    moved = next(x for x in lm.get_suite_task_names("plus:libero_goal") if "_moved_level" in x)
    cases = [
        *(plus("view", "_view_0_0_150_0_0_initstate_0"), plus("light", "_light_3")),
        *(plus("robot", "_view_0_0_100_0_0_initstate_5_noise_3"), pro("asset", "potato.bddl")),
        *(pro("outside", "../a.bddl"), case_of("camera_shift", 50, case_id="start")),
        pro("absent", "absent.bddl"),
        plus("moved", "") | {"task_name": moved, "task_suite_name": "libero_goal"},
    ]
    loaded = manifest.load_manifest(manifest_of(cases)).cases
    ready, reasons = _sorted_out(loaded, Substrates(loaded, None, tmp_path))
    specs = {case.case_id: spec for case, spec in ready}
    assert list(specs) == ["view", "robot", "moved"]
    pivot, home = np.array([0, 0, 0.8]), arena_of(specs["view"]).cameras["agentview"][0]
    view = specs["view"].perturbation.camera[:3] - pivot
    np.testing.assert_allclose(view, 1.5 * (home - pivot), atol=2e-4)
    assert specs["moved"].instruction == moved.replace("_", " ")
    causes = {"light": "assets.zip", "asset": "potato", "outside": "inside", "absent": "has no"}
    assert reasons["start"] == "Its task has no start 50."
    assert all(cause in reasons[name] for name, cause in causes.items()), reasons


def test_cases_of_pro_get_the_manifests_prompt():
    variant = {"benchmark": "LIBERO-PRO", "category": "a", "language": "do as I say"}
    variant["bddl_file"] = f"libero_object_lan/{SOUP}.bddl"
    variant["init_states_file"] = f"libero_object_lan/{SOUP}.pruned_init"
    cases = [case_of("camera_shift", case_id=name) for name in ("stock", "pro")]
    cases[1]["substrate_variant"], prompts = variant, set()

    def policy(observations):
        prompts.update(observations["instruction"])
        return np.zeros((len(observations["slot"]), 7))

    results = lm.evaluate_events(manifest_of(cases), policy, max_steps=1, videos=0)
    assert [record.status for record in results.records] == ["failure"] * 4
    assert prompts == {SOUP.replace("_", " "), "do as I say"}
    assert "manifest" in display.conditions(results)["Prompts"]


def test_a_case_that_cannot_be_run_is_counted():
    case = case_of("camera_shift", task_name="a_light_3", substrate_category="Light")
    results = lm.evaluate_events(manifest_of([case]), "expert", **BRIEF)
    assert [record.status for record in results.records] == ["not_run"] * 2
    assert results.study["all_events"][0]["not_run"] == 1


def test_mutated_manifests_fail_only_with_our_error():
    rng, refused, env = random.Random(0), 0, shared_env(SOUP)
    originals = [manifest_of([case_of(kind)]) for kind in EVENTS]
    for original in originals * 40:
        content = copy.deepcopy(original)
        node = rng.choice([content["cases"][0], *[content["cases"][0]["scenario"]] * 4])
        while isinstance(node[key := rng.choice(list(node))], dict) and rng.random() < 0.9:
            node = node[key]
        node[key] = rng.choice([None, -1, 1.5, 1e99, "", "a", [], [1, 2], [{}], {}, True])
        try:
            (case,) = manifest.load_manifest(content).cases
            event_table(case.scenario, env.spec, env.mj_model, len(env.object_names), 1)
        except lm.LiberoError:
            refused += 1
    assert 160 < refused < 320
