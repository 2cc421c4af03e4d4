import collections
import functools
import json

import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, assert_same_bits, pick, shared_env

import libero_mjx as lm
from bench.made_up_assets import make_up_assets
from libero_mjx import catalog, training
from libero_mjx.cli import main
from libero_mjx.evaluation.results import display
from libero_mjx.evaluation.run import rounds
from libero_mjx.perturbations import plus
from libero_mjx.perturbations.plus_poses import home_pose

VIEW = f"{BOWL_ON_PLATE}_view_30_15_100_0_0_initstate_0"
ROBOT = f"{BOWL_ON_PLATE}_view_0_0_100_0_0_initstate_"
NOISE = f"{ROBOT}0_noise_"
LIGHT = "plus:libero_goal/2312"
SHORT = {"max_steps": 2, "videos": 0}


def still(observations):
    return np.zeros((len(observations["slot"]), 7))


@functools.cache
def goal_tasks():
    return catalog.resolve_tasks("plus:libero_goal")


def first_with(text):
    return next(spec for spec in goal_tasks() if text in spec.name)


@pytest.fixture
def own_copy(tmp_path, monkeypatch):
    """With a classification of our own making, and at first no assets."""
    (tmp_path / "plus/benchmark").mkdir(parents=True)
    graded = [{"name": VIEW, "difficulty_level": 4}, {"name": f"{ROBOT}1", "difficulty_level": 2}]
    (tmp_path / "plus/benchmark/task_classification.json").write_text(json.dumps({"a": graded}))
    monkeypatch.setenv("LIBERO_MJX_PLUS", str(tmp_path / "plus"))
    return tmp_path / "plus"


def test_a_suite_is_in_plus_s_order_and_says_what_it_lacks():
    specs = goal_tasks()
    assert [spec.name for spec in specs] == list(lm.get_suite_task_names("plus:libero_goal"))
    firsts = {spec.origin.category: index for index, spec in reversed(list(enumerate(specs)))}
    assert (len(specs), sorted(firsts.values())) == (2591, [0, 281, 690, 1098, 1508, 1887, 2312])
    lacking = collections.Counter(spec.origin.category for spec in specs if spec.missing)
    assert lacking == {"Background Textures": 281, "Light Conditions": 279, "Objects Layout": 240}
    assert (
        lm.get_task_spec("plus:libero_goal/455") == specs[455] == lm.get_task_spec(specs[455].name)
    )
    assert catalog.resolve_tasks("plus:libero_goal:robot") == specs[281:690]
    with pytest.raises(FileNotFoundError, match=r"assets\.zip.*LIBERO_MJX_PLUS"):
        lm.make(LIGHT)
    assert len(lm.get_task_names()) == 130 and "plus:libero_goal" not in lm.get_suite_names()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("plus:libero_goal/2591", "has tasks 0 to 2590"),
        ("plus:libero_gaol/1", "Did you mean 'plus:libero_goal'"),
        ("plus:libero_goal", "Did you mean 'plus:libero_goal/0'"),
        ("plus:libero_goal:colour/1", "Unknown category"),
        (f"{ROBOT}501", "500 robot starts"),
        (f"plus:libero_object/{VIEW}", "Unknown task of plus:libero_object"),
        (f"{BOWL_ON_PLATE}_light_999", "has no bddl_files"),
    ],
)
def test_a_wrong_name_is_explained(task, message):
    with pytest.raises(lm.LiberoError, match=message):
        lm.get_task_spec(task)


def test_prompts():
    def prompts(spec):
        kinds = (None, "file_name", "without_suffix", "bddl")
        return [catalog.with_language([spec], kind)[0].instruction for kind in kinds]

    plain = "put the bowl on the plate"
    suffixed = f"{plain} view 30 15 100 0 0 initstate 0"
    assert prompts(lm.get_task_spec(VIEW)) == [suffixed, suffixed, plain, plain]
    moved = first_with(f"{BOWL_ON_PLATE}_moved_level")
    assert prompts(moved)[0].startswith(f"{plain} moved level") and prompts(moved)[2] == plain
    (reworded,) = set(prompts(first_with(f"{BOWL_ON_PLATE}_language")))
    assert reworded != plain and "language" not in reworded and reworded.islower()


def test_files_that_are_parsed_once_are_read_as_they_would_be_alone():
    files = plus.Plus().files
    for spec in goal_tasks()[::40]:
        if file := plus.parse_name(spec.name).own_files("libero_goal").get("bddl_files"):
            alone = catalog.read_task(files.path("bddl_files", file))
            shared = plus._read(files.path("bddl_files", file))
            assert vars(shared) | {
                "name": "",
                "problem_location": "",
                "category_locations": "",
            } == (vars(alone) | {"name": "", "problem_location": "", "category_locations": ""})


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ("30_15_100_0_0", (0.3693, 0.2132, 1.7532, 0.4754, 0.1548, 0.2682, 0.8235)),
        ("0_0_150_4_352", (0.9879, 0, 2.0156, -0.5919, -0.3393, -0.3575, -0.6378)),
    ],
)
def test_camera_poses_are_those_measured_in_plus(view, expected):
    pose = lm.get_task_spec(f"{BOWL_ON_PLATE}_view_{view}_initstate_0").perturbation.camera
    np.testing.assert_allclose(pose, expected, atol=1e-4)


@pytest.mark.parametrize("engine", ["fused", pytest.param("cpu", marks=pytest.mark.slow)])
def test_a_robot_start_pulls_the_arm_as_measured_in_plus(engine):
    tasks = [f"{ROBOT}{number}" for number in (0, 1, 250, 500)]
    suite = lm.make_suite(tasks, protocol="openvla", engine=engine)
    assert len(suite.simulator.scenes.problems) == 1
    states = jax.vmap(suite.reset_to, (None, 0))(0, np.arange(4))
    expected = [
        (-0.2071, 0.0019, 1.1786),
        (-0.1987, 0.0069, 1.1886),
        (-0.1803, 0.0294, 1.2194),
        (-0.1993, 0.0395, 1.1842),
    ]
    np.testing.assert_allclose(states.obs["eef_pos"], expected, atol=2e-4)
    flat = shared_env(protocol="raw").flatten(shared_env(protocol="raw").reset_to(0))
    own = suite.settle(suite.reset_from(flat, states.fixture_poses[2], task_id=2))
    np.testing.assert_allclose(own.obs["eef_pos"], expected[2], atol=2e-4)
    drawn = suite.sample_start(jax.random.key(0), 3)
    np.testing.assert_allclose(drawn.obs["arm_joint_pos"], home_pose(500), atol=1e-6)


@pytest.mark.slow
def test_each_env_of_a_batch_has_its_own_camera_and_corruption():
    tasks = [f"{ROBOT}0", VIEW, *(f"{NOISE}{number}" for number in (5, 15, 25, 35, 45))]
    suite = lm.make_suite(tasks, cameras=True, image_size=64, protocol="raw")
    first = jax.vmap(suite.reset_to, (None, 0))(0, np.arange(7))
    agent, wrist = (
        np.array(first.obs[f"{name}_rgb"], int) for name in ("agentview", "eye_in_hand")
    )
    assert (wrist == wrist[0]).all() and (abs(agent[1:] - agent[0]).mean((1, 2, 3)) > 2).all()
    later = jax.vmap(suite.observe)(first.replace(steps=first.steps + 1)).obs["agentview_rgb"]
    is_drawn_anew = (np.array(later) != agent).any((1, 2, 3))
    assert is_drawn_anew.tolist() == [False, False, True, False, False, True, True]
    alone = lm.make(tasks[6], cameras=True, image_size=64, protocol="raw").reset_to(0)
    assert_same_bits(alone.obs["agentview_rgb"], pick(first, 6).obs["agentview_rgb"])


def test_a_suite_keeps_the_ids_of_tasks_that_it_cannot_run():
    layout = first_with("_moved_level")
    with pytest.warns(UserWarning, match="1 of 3 tasks cannot be run"):
        suite = lm.make_suite([LIGHT, VIEW, layout], protocol="raw")
    assert list(suite.missing) == [0] and list(map(len, suite.init_ids)) == [0, 50, 1]
    states = jax.vmap(suite.reset)(jax.random.split(jax.random.key(0), 16))
    assert set(states.task_id.tolist()) == {1, 2} and not states.fault.any()
    episodes = training.AutoReset(suite).reset_batch(jax.random.key(0), 16)
    assert set(episodes.state.task_id.tolist()) == {1, 2}
    assert jax.jit(suite.reset_to)(0, 0).fault_cause == lm.Fault.BAD_ID
    with pytest.raises(FileNotFoundError, match=r"assets\.zip"):
        suite.reset_to(0, 0)


@pytest.mark.slow
def test_a_run_counts_what_it_lacks_and_is_completed_once_the_assets_are_there(own_copy, tmp_path):
    tasks, options = [VIEW, LIGHT, f"{ROBOT}1"], SHORT | {"output": tmp_path / "run"}
    for shard in (0, 1):
        lm.evaluate(tasks, still, shard=(shard, 2), **options)
    results = lm.merge_results(tmp_path / "run")
    assert [record.status for record in results.records] == ["failure", "not_run", "failure"]
    counts = [(r["category"], r["scored"], r["not_run"]) for r in results.study["by_category"]]
    assert counts == [
        ("Camera Viewpoints", 1, 0),
        ("Robot Initial States", 1, 0),
        ("Light Conditions", 0, 1),
    ]
    rates = {"camera_rate": 0, "robot_rate": 0, "light_rate": None, "total_rate": None}
    assert results.study["leaderboard"][0] == {"fork": "plus", "suite": "libero_goal"} | rates
    assert [row["difficulty"] for row in results.study["by_difficulty"]] == [2, 4]
    assert results.study["not_run"][0]["case"] == lm.get_task_spec(LIGHT).name
    assert "with any suffix" in display.conditions(results)["Prompts"]
    with pytest.raises(lm.LiberoError, match='language is "file_name", not "without_suffix"'):
        lm.evaluate(tasks, still, shard=(0, 2), language="without_suffix", **options)

    make_up_assets(lm.get_task_spec(LIGHT), own_copy / "assets")
    (record,) = lm.evaluate(tasks, still, shard=(1, 2), **options).records
    assert record.status == "failure"
    assert lm.merge_results(tmp_path / "run").study["leaderboard"][0]["total_rate"] == 0


@pytest.mark.slow
def test_lights_textures_and_objects_come_from_the_assets(own_copy, opengl, monkeypatch):
    names = [first_with(f"{BOWL_ON_PLATE}_{kind}_").name for kind in ("light", "table", "add")]
    for name in names:
        make_up_assets(lm.get_task_spec(name), own_copy / "assets")
    monkeypatch.setattr(rounds, "_MOST_DRAWN", 2)
    seen, objects = {}, set()

    def policy(observations):
        for task_id, picture in zip(
            *map(observations.get, ("task_id", "agentview_rgb")), strict=True
        ):
            seen[task_id] = picture.astype(int)
        objects.add(observations["object_pos"].shape[1])
        return still(observations)

    results = lm.evaluate(
        [BOWL_ON_PLATE, *names], policy, cameras=["agentview"], episodes=1, **SHORT
    )
    assert results.total["scored"] == 4
    assert [abs(seen[i] - seen[0]).mean() > 10 for i in (1, 2)] == [True, True]
    assert objects == {len(lm.get_task_spec(names[2]).object_names)} != {4}  # in both rounds

    def lit(renderer="opengl"):
        env = lm.make(names[0], renderer=renderer, protocol="raw")
        return np.array(env.render(env.reset_to(0)), int)

    with pytest.warns(UserWarning, match="shadows, which the renderer 'raster' does not draw"):
        lit("raster")
    shadowed = lit()
    scene = own_copy / "assets" / lm.get_task_spec(names[0]).perturbation.scenery.file
    scene.write_text(scene.read_text().replace('castshadow="true"', 'castshadow="false"'))
    assert 0.02 < ((lit() - shadowed).max(axis=2) > 20).mean() < 0.5


def test_a_scene_file_is_checked_for_its_files_and_for_other_physics(own_copy):
    spec = lm.get_task_spec(LIGHT)
    make_up_assets(spec, own_copy / "assets")
    assert (
        not lm.get_task_spec(LIGHT).missing and not lm.get_task_spec(LIGHT).origin.changes_physics
    )
    scene = own_copy / "assets" / spec.perturbation.scenery.file
    scene.write_text(
        scene.read_text().replace("<worldbody>", '<worldbody><geom name="rock" size="1"/>')
    )
    assert lm.make(LIGHT).mj_model.geom("rock").size[0] == 1
    (own_copy / "assets/textures" / spec.perturbation.scenery.wall_texture).unlink()
    assert spec.perturbation.scenery.wall_texture in lm.get_task_spec(LIGHT).missing


@pytest.mark.slow
def test_training_and_its_demonstrations_keep_the_perturbation(tmp_path):
    env = lm.make(f"{ROBOT}250")
    demos = training.collect_demonstrations(env, 1)
    training.save_demonstrations(tmp_path / "a.hdf5", demos)
    assert training.load_demonstrations(tmp_path / "a.hdf5")[0].task == env.spec
    suite = lm.make_suite([VIEW, first_with("turn_on_the_stove_language"), f"{ROBOT}250"])
    states = jax.vmap(suite.reset_to, (None, 0))(0, np.arange(3))
    rewards = jax.vmap(training.reward_function(suite, "dense"))(states)
    assert rewards[2] == training.reward_function(env, "dense")(env.reset_to(0)) != rewards[1]


@pytest.mark.slow
def test_a_pool_and_a_collection_pass_over_what_cannot_be_run(tmp_path, capsys):
    with pytest.warns(UserWarning, match="1 of 2 tasks cannot be run"):
        suite = lm.make_suite([LIGHT, VIEW], protocol="raw")
    assert training.sample_pool(suite, jax.random.key(0), 2).task_id.tolist() == [1, 1]
    main(["collect", "--task", LIGHT, "--task", VIEW, "--episodes", "1", "-o", str(tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == [f"{VIEW}_demo.hdf5"]
    assert "assets.zip" in capsys.readouterr().err


@pytest.mark.slow
def test_a_survey_tells_a_robot_start_from_its_stock_task(tmp_path):
    with pytest.raises(lm.LiberoError, match="1 of 3 tasks failed"):
        lm.run_counterfactual(tmp_path, [LIGHT, VIEW, f"{ROBOT}250"], num_starts=1, horizon=2)
    view, robot = (json.loads(path.read_text()) for path in tmp_path.rglob("survey.json"))
    assert view["metrics"] != robot["metrics"]
