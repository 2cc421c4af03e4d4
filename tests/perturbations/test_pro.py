import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, assert_same_bits, play, shared_env

import libero_mjx as lm
from libero_mjx import catalog
from libero_mjx.bddl.parser import parse_task
from libero_mjx.bddl.printer import format_task
from libero_mjx.evaluation.results import display
from libero_mjx.perturbations import pro
from libero_mjx.scene.categories import PRO_CATEGORIES
from libero_mjx.training.demonstrations import task_id_of
from libero_mjx.training.recorded_task import named_task

BOWL = "akita_black_bowl_1"
BOOK = """(:object_placement (:reference akita_black_bowl_1) (:targets book_1)
  (:offsets_xy ((0.08 0))) (:target_quat 1 0 0 0) (:avoid_targets plate_1)
  (:min_avoid_distance 0.08) (:pin_targets true))"""
HOLD = np.zeros(7, np.float32)


def configured(sections):
    text = format_task(lm.get_task_spec(BOWL_ON_PLATE))
    if "book_1" in sections:
        region = "(spare (:target main_table) (:ranges ((-0.34 -0.3 -0.33 -0.29))))"
        text = text.replace("(:regions", f"(:regions {region}")
        text = text.replace("(:objects", "(:objects book_1 - black_book")
        text = text.replace("(:init", "(:init (On book_1 main_table_spare)")
    return text.replace("(:domain", f"(:perturbation_config (:case a) {sections})\n  (:domain")


@pytest.fixture
def task(tmp_path, monkeypatch):
    """Puts a configured task into the user's copy of PRO, and gives its name."""
    monkeypatch.setenv("LIBERO_MJX_PRO", str(tmp_path))

    def write(sections, kind="view_occlusion"):
        folder = tmp_path / "bddl_files" / pro.FOLDERS[f"libero_goal_{kind}"]
        folder.mkdir(parents=True)
        (folder / f"{BOWL_ON_PLATE}.bddl").write_text(configured(sections))
        return f"pro:libero_goal_{kind}/8"

    return write


def position(env, state, name):
    return np.array(state.obs["object_pos"][env.object_names.index(name)])


def test_a_classic_suite_has_its_own_starts_and_prompts_and_the_stock_limit():
    names = lm.get_suite_task_names("pro:libero_goal_task")
    stock = lm.get_suite_task_names("libero_goal")
    assert names == tuple(f"pro:libero_goal_task/{name}" for name in stock)
    env = lm.make("pro:libero_goal_task/8", protocol="openvla")
    assert (env.spec, env.max_steps, len(env.init_ids)) == (lm.get_task_spec(names[8]), 300, 50)
    assert env.instruction == env.spec.language_instruction != "put the bowl on the plate"
    assert lm.make(names[8], language="file_name").instruction == "put the bowl on the plate"
    with pytest.raises(lm.LiberoError, match="Did you mean 'pro:libero_goal_swap'"):
        lm.make_suite("libero_goal_swap")


def test_a_demonstration_finds_its_own_task_among_those_of_its_name(tmp_path):
    specs = catalog.resolve_tasks(
        [BOWL_ON_PLATE, "pro:libero_goal_swap/8", "pro:libero_goal_lan/8"]
    )
    for task_id, spec in enumerate(specs):
        name = f"{spec.suite_name}/{spec.name}.bddl"
        recorded = named_task(tmp_path / "a.hdf5", name, format_task(spec))
        assert (recorded, task_id_of(specs, recorded)) == (spec, task_id)


def test_a_chain_of_a_forks_tasks_is_refused():
    with pytest.raises(lm.LiberoError, match="not pro:libero_goal_lan"):
        lm.evaluate_chains("expert", [["pro:libero_goal_lan/0", "pro:libero_goal_lan/7"]])


def test_an_empty_start_file_is_named():
    assert "holds no state" in lm.get_task_spec("pro:libero_object_temp_y0.5/1").missing


@pytest.mark.slow
def test_every_object_of_pro_rests_where_its_tasks_start_it():
    suites = [f"pro:{name}_object" for name in pro.STOCK_SUITES]
    suite = lm.make_suite(specs := catalog.resolve_any(suites), protocol="openvla")
    assert {kind for spec in specs for kind in spec.entity_categories.values()} >= {*PRO_CATEGORIES}
    states = jax.vmap(suite.reset_to, (None, 0))(0, np.arange(40))
    moved = jax.vmap(suite.step)(states, np.zeros((40, 7)))
    assert not moved.fault.any()
    assert abs(moved.obs["object_pos"] - states.obs["object_pos"]).max() < 0.01


def test_a_configuration_is_written_back_and_what_is_off_does_nothing():
    spec = parse_task(configured(BOOK + "; a comment\n(:camera (:enabled false) (:pos 0 0 0))"))
    assert spec.perturbation.occluder.is_pinned and spec.perturbation.camera is None
    assert parse_task(format_task(spec)) == spec
    assert parse_task(configured("(:lighting (:mode none))")).perturbation.lights is None


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("(:lighting (:mode glare_lighting))", "only .:mode dark_lighting. is supported"),
        ("(:robot_initial (:mode low))", "nothing is supported"),
        ("(:camera (:enabled 1))", "is true or false"),
        ("(:camera (:pos 1 2))", "needs 3 number"),
        ("(:camera (:quat 0 0 0 0))", "cannot be all zeros"),
        ("(:observation (:brigthness 0.9))", "Did you mean .:brightness"),
        ("(:camera (:enable false))", "Did you mean .:enabled"),
        ("(:observation (:sigma much))", "Expected a number"),
        ("(:initial_pose (:target bowl) (:delta_xy 0 1))", "Did you mean 'akita_black_bowl_1'"),
    ],
)
def test_what_cannot_be_applied_is_refused_with_its_place(section, message):
    with pytest.raises(lm.LiberoError, match=rf"<text>:2:\d+: .*{message}"):
        parse_task(configured(section))


@pytest.mark.parametrize(
    ("delta", "expected"),
    [
        ((0, -0.2), (0, -0.2)),
        ((-0.05, 0), (-0.18, 0)),  # at least the least length
        ((2, 0), None),  # every candidate is off the table
    ],
)
def test_an_initial_pose_is_shifted_and_turned(task, delta, expected):
    own = f"(:target cream_cheese_1) (:delta_xy {delta[0]} {delta[1]}) (:min_delta_norm 0.18)"
    env = lm.make(task(f"(:initial_pose {own} (:yaw 1))"), protocol="raw")
    state, stock = env.reset_to(3), shared_env(protocol="raw").reset_to(3)
    if expected is None:
        assert state.fault_cause == lm.Fault.NO_PLACEMENT
        return
    moved = state.obs["object_pos"] - stock.obs["object_pos"]
    np.testing.assert_allclose(moved, [(0, 0, 0), (*expected, 0), (0, 0, 0), (0, 0, 0)], atol=1e-6)
    np.testing.assert_allclose(
        state.obs["object_quat"][1], (0, 0, np.sin(0.5), np.cos(0.5)), atol=1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize("obstacle", ["plate_1", "wooden_cabinet_1"])
def test_a_shift_onto_an_object_or_into_a_fixture_is_turned_aside(task, obstacle):
    stock_env = shared_env(protocol="raw")
    stock = stock_env.reset_to(0)
    places = np.vstack([stock.obs["object_pos"], stock.fixture_poses[:, :3]])
    target = places[[*stock_env.object_names, *stock_env.fixture_names].index(obstacle)]
    x, y, _ = target - position(stock_env, stock, BOWL)
    env = lm.make(task(f"(:initial_pose (:target {BOWL}) (:delta_xy {x} {y}))"), protocol="raw")
    moved = position(env, env.reset_to(0), BOWL) - position(stock_env, stock, BOWL)
    turn = np.degrees(np.angle(complex(*moved[:2]) / complex(x, y)))
    assert round(turn) in (90, -90, 180, -180) and np.hypot(*moved[:2]) == pytest.approx(
        np.hypot(x, y), 1e-4
    )


@pytest.mark.slow
def test_the_book_stands_before_its_reference_and_stays(task):
    env = lm.make(task(BOOK), protocol="raw")
    state, stock = env.reset_to(0), shared_env(protocol="raw").reset_to(0)
    assert_same_bits(state.obs["object_pos"][1:], stock.obs["object_pos"])
    book, bowl, plate = (position(env, state, name) for name in ("book_1", BOWL, "plate_1"))
    assert book[0] > bowl[0] and np.hypot(*(book - bowl)[:2]) < 0.21
    assert np.hypot(*(book - plate)[:2]) > 0.08
    pushed = state.replace(qvel=state.qvel.at[9].set(1))
    assert_same_bits(position(env, play(env, pushed, [HOLD] * 3), "book_1"), book)
    drawn = env.sample_start(jax.random.key(0))
    assert np.hypot(*(position(env, drawn, "book_1") - position(env, drawn, BOWL))[:2]) < 0.21


@pytest.mark.slow
def test_an_object_moves_once_when_the_hand_is_near_or_the_time_is_up(task, tmp_path):
    own = f"(:object {BOWL}) (:trigger near_grasp) (:fallback_step 40) (:delta_xy -0.1 0.17)"
    suite = lm.make_suite([task(f"(:runtime_move {own})"), BOWL_ON_PLATE])
    states = jax.vmap(suite.reset_to, (None, 0))(0, np.array([0, 0, 1]))
    bowl, step, jumps = states.obs["object_pos"][0, 0], jax.jit(jax.vmap(suite.step)), [[], [], []]
    for _ in range(45):
        actions = np.zeros((3, 7), np.float32)
        actions[1:, :3] = 10 * (bowl + np.array([0, 0, 0.07]) - states.obs["eef_pos"][1:])
        before, states = states, step(states, actions)
        shifts = np.array(states.obs["object_pos"] - before.obs["object_pos"])[:, 0]
        for env in np.flatnonzero(np.linalg.norm(shifts, axis=1) > 0.1):
            distance = np.linalg.norm(states.obs["eef_pos"][env] - bowl)
            jumps[env].append((int(states.steps[env]), distance))
    [(waited, far)], [(reached, near)], never = jumps
    assert waited == 40 > reached and far > 0.09 >= near > 0.07 and not never
    lm.save_snapshot(tmp_path / "a.npz", states)
    assert_same_bits(lm.load_snapshot(tmp_path / "a.npz"), states)


@pytest.mark.slow
def test_lights_noise_paint_and_the_camera_change_only_their_own_pictures(task):
    tasks = [
        BOWL_ON_PLATE,
        task("(:lighting (:diffuse 0.16))", "object_shape"),
        task("(:observation (:brightness 0.5) (:sigma 12))", "visual_noise_glare"),
        task("(:object_appearance (:targets plate_1) (:rgba 0 0 1 1))", "object_texture"),
        task("(:camera (:pos 0.48 0.24 1.62))", "camera_view_angle"),
    ]
    suite = lm.make_suite(tasks, protocol="raw")
    states = [suite.reset_to(0, task_id) for task_id in range(5)]
    stock, dark, noisy, painted, _ = (np.array(suite.render(state), float) for state in states)
    assert dark.mean() < 0.8 * stock.mean()
    assert (noisy - stock / 2)[stock > 90].std() == pytest.approx(12, 0.05)
    labels = suite.render(states[0], output="segmentation")
    is_plate = np.array(labels) == suite.instance_names[0].index("plate_1")
    assert np.median(painted[is_plate] @ (-1, -1, 1)) > 100
    assert (painted != stock).any(axis=2)[~is_plate].mean() < 0.01
    np.testing.assert_allclose(suite.camera(states[4]).pos, (0.48, 0.24, 1.62))


@pytest.mark.slow
def test_tasks_of_one_name_share_a_run():
    prompts = {}

    def policy(observations):
        prompts.update(zip(observations["task_id"], observations["instruction"], strict=True))
        return np.zeros((len(observations["slot"]), 7))

    tasks = [BOWL_ON_PLATE, "pro:libero_goal_lan/8", "pro:libero_goal_swap/8"]
    results = lm.evaluate(tasks, policy, episodes=2, max_steps=1)
    assert [row["task"] for row in results.tasks] == [
        f"{suite}{BOWL_ON_PLATE}" for suite in ("", "pro:libero_goal_lan/", "pro:libero_goal_swap/")
    ]
    assert prompts[1] == lm.get_task_spec(tasks[1]).language_instruction != prompts[0]
    assert results.study["leaderboard"][0].keys() >= {"lan_rate", "swap_rate", "total_rate"}
    assert ":language" in display.conditions(results)["Prompts"]
