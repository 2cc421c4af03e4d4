"""What scripts read from, and write to, `env.sim` and `env.env`."""

import xml.etree.ElementTree as ET

import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, episode_of
from own_objects import CHEST_TASK, write_chest

import libero_mjx as lm
from libero.libero import benchmark
from libero.libero.envs import OBJECTS_DICT, TASK_MAPPING, OffScreenRenderEnv
from libero.libero.envs.predicates import eval_predicate_fn
from libero.libero.utils.utils import postprocess_model_xml
from libero_mjx.scene.arenas import ARENAS

SUITE = benchmark.get_benchmark("libero_goal")()
INDEX = SUITE.get_task_names().index(BOWL_ON_PLATE)
BOWL, STOVE = "akita_black_bowl_1", "flat_stove_1_main"
HOLD = [0.0] * 7


def make_env(**keywords):
    keywords = {"use_camera_obs": False, **keywords}
    env = OffScreenRenderEnv(bddl_file_name=SUITE.get_task_bddl_file_path(INDEX), **keywords)
    env.set_init_state(SUITE.get_task_init_states(INDEX)[0])
    return env


@pytest.fixture
def env():
    return make_env()


def picture(env, camera="agentview"):
    return env.sim.render(48, 48, camera_name=camera).astype(int)


def test_a_write_to_qpos_is_simulated_and_the_array_follows_the_steps(env):
    qpos = env.sim.data.qpos
    height = env.sim.model.get_joint_qpos_addr("plate_1_joint0")[0] + 2
    qpos[height] = 1.5
    assert type(qpos) is np.ndarray
    assert env.sim.data.get_body_xpos("plate_1_main")[2] == 1.5
    obs = env.step(HOLD)[0]
    assert qpos[height] == obs["plate_1_pos"][2] == pytest.approx(1.5 - 9.81 / 800, abs=1e-3)
    env.sim.data.qvel = 0
    assert not env.sim.get_state().qvel.any()


def test_a_fixture_that_is_moved_stays_for_an_official_start_and_not_for_a_reset(env):
    body = env.sim.model.body_name2id(STOVE)
    env.sim.model.body_pos[body, :2] = 0.25
    env.set_init_state(SUITE.get_task_init_states(INDEX)[1])
    assert env.sim.data.body_xpos[body, :2].tolist() == [0.25, 0.25]
    env.reset()
    assert env.sim.model.body_pos[body, 0] < 0


def test_a_write_that_cannot_be_followed_is_refused_and_undone(env):
    model, before = env.sim.model, env.get_sim_state()
    with pytest.raises(ValueError, match="read-only"):
        model.body_mass[3] = 1
    model.body_pos[model.body_name2id("robot0_base")] += 0.1
    with pytest.raises(lm.LiberoError, match=r"Moving robot0_base.* is not covered"):
        env.step(HOLD)
    env.sim.data.qpos[0] = np.nan
    with pytest.raises(lm.LiberoError, match="NaN"):
        env.sim.forward()
    np.testing.assert_array_equal(env.get_sim_state(), before)


def test_a_models_xml_brings_back_its_fixtures_and_cameras(env):
    stove, xml = env.sim.data.get_body_xpos(STOVE), env.sim.model.get_xml()
    env.reset()
    assert abs(env.sim.data.get_body_xpos(STOVE) - stove).max() > 1e-4
    moved = {"agentview": {"pos": "1 2 3", "quat": "1 0 0 0"}}
    env.reset_from_xml_string(postprocess_model_xml(xml, moved))
    np.testing.assert_allclose(env.sim.data.get_body_xpos(STOVE), stove)
    assert env.sim.data.get_camera_xpos("agentview").tolist() == [1, 2, 3]
    assert env.env._simulation.edits().keys() == {"cam_pos", "cam_quat"}
    with pytest.raises(lm.LiberoError, match="lacks the body"):
        env.reset_from_xml_string("<mujoco/>")
    with pytest.raises(lm.LiberoError, match="not valid XML"):
        env.reset_from_xml_string(xml[:-9])


@pytest.mark.slow
def test_a_model_with_other_objects_brings_them_until_the_next_reset(env):
    root = ET.fromstring(env.sim.model.get_xml())
    world, bodies = root.find("worldbody"), list(root.iter("body"))
    world.clear()
    world.extend(x for x in bodies if x.get("name", "").endswith("_main"))
    world.remove(world.find("body[@name='cream_cheese_1_main']"))
    with pytest.warns(UserWarning, match="was recorded with"):
        env.reset_from_xml_string(ET.tostring(root))
    assert (len(env.get_sim_state()), len(env.env.objects_dict)) == (79 - 13, 3)
    assert len(env.reset()["object-state"]) == 4 * 14


@pytest.mark.slow
@pytest.mark.parametrize("camera", ["agentview", "robot0_eye_in_hand"])
def test_a_moved_camera_shows_until_a_hard_reset(camera):
    env = make_env(use_camera_obs=True, camera_heights=48, camera_widths=48)
    model, before, earlier = env.sim.model, picture(env, camera), env.env._get_observations()
    model.cam_pos[model.camera_name2id("birdview")] += 1
    assert abs(picture(env, camera) - before).mean() < 0.1
    model.cam_pos[model.camera_name2id(camera)] += [0, 0.1, 0]
    assert abs(picture(env, camera) - before).mean() > 5
    np.testing.assert_array_equal(earlier[f"{camera}_image"], before)
    env.reset()
    assert not env.env._simulation.edits()


@pytest.mark.slow
def test_colours_and_lights_can_be_written_and_segmentation_gives_the_geoms(env):
    model, before = env.sim.model, picture(env)
    kinds, geoms = np.moveaxis(
        env.sim.render(48, 48, camera_name="agentview", segmentation=True), 2, 0
    )
    plate = list(map(model.geom_name2id, env.env.objects_dict["plate_1"].visual_geoms))
    is_plate = np.isin(geoms, plate)
    assert is_plate.sum() > 10 and set(kinds[is_plate]) == {5}
    model.geom_rgba[plate] = [0, 1, 0, 1]
    green = picture(env)
    assert np.median(green[is_plate, 0]) < 30 < np.median(green[is_plate, 1])
    assert abs(green - before)[~is_plate].mean() < 1
    model.light_diffuse[:] = 0
    assert picture(env).mean() < before.mean() - 10


def test_the_problem_has_upstreams_lists(env):
    problem = env.env.parsed_problem
    assert problem["goal_state"] == [["on", BOWL, "plate_1"]]
    assert problem["objects"]["akita_black_bowl"] == [BOWL]
    assert problem["regions"]["wooden_cabinet_1_top_region"]["target"] == "wooden_cabinet_1"
    bowl, drawer = map(env.env.get_object, (BOWL, "wooden_cabinet_1_top_region"))
    assert (bowl.root_body, bowl.joints) == (f"{BOWL}_main", [f"{BOWL}_joint0"])
    assert drawer.joints == ["wooden_cabinet_1_top_level"]
    assert (bowl.bottom_offset[2], bowl.top_offset[2], bowl.horizontal_radius) == (
        -0.06,
        0.04,
        0.025,
    )
    assert env.env.get_object("main_table_plate_region").parent_name is None
    stove, rack = env.env.get_object("flat_stove_1"), env.env.object_states_dict["wine_rack_1"]
    assert stove.visual_geoms == [f"flat_stove_1_{x}" for x in ("base_vis", "burner", "g4")]
    assert not {*stove.visual_geoms} & {*stove.contact_geoms}
    assert rack.is_close() and not rack.is_open()


def test_the_robot_and_each_instance_have_upstreams_names(env):
    robot, model, instances = env.robots[0], env.sim.model, env.env.model.instances_to_ids
    assert list(instances)[::7] == [BOWL, "MountedPanda0"] == [BOWL, robot.robot_model.name]
    arm = set(map(model.geom_id2name, instances["MountedPanda0"]["geom"]))
    assert arm == {*robot.robot_model.contact_geoms, *(f"robot0_g{i}_vis" for i in range(50))}
    assert env.env.model.geom_ids_to_instances[model.geom_name2id(f"{BOWL}_g0")] == BOWL
    np.testing.assert_allclose(robot.base_pos, env.sim.data.get_body_xpos("robot0_base"))
    np.testing.assert_allclose(env.reset()["robot0_joint_pos"], robot.init_qpos, atol=1e-6)


def test_a_picture_that_is_turned_off_is_left_out():
    env = make_env(use_camera_obs=True)
    env.env._observables["agentview_image"]._enabled = False
    assert [key for key in env.step(HOLD)[0] if "image" in key] == ["robot0_eye_in_hand_image"]
    env.env.modify_observable("agentview_image", "enabled", True)
    assert "agentview_image" in env.step(HOLD)[0]


def test_predicates_and_grasps_follow_a_recorded_success(env):
    episode, inner, states = episode_of(BOWL_ON_PLATE), env.env, env.env.object_states_dict
    env.set_init_state(episode.init_state)
    grasps, done = [], False
    for action in episode.actions:
        done = env.step(action)[2]
        assert eval_predicate_fn("on", states[BOWL], states["plate_1"]) == done
        grasps.append(inner._check_grasp(env.robots[0].gripper, inner.objects_dict[BOWL]))
        if done:
            break
    assert done and not grasps[0] and sum(grasps) > 10
    assert states[BOWL].check_contact(states["plate_1"])
    assert not inner.check_contact(inner.objects_dict[BOWL], inner.objects_dict["wine_bottle_1"])
    drawer = states["wooden_cabinet_1_top_region"]
    assert not drawer.is_open()
    drawer.set_joint(-0.15)
    assert drawer.is_open() and states["wooden_cabinet_1"].is_open()


def test_the_arm_goes_to_the_controllers_goal(env):
    controller = env.robots[0].controller
    np.testing.assert_allclose(controller.goal_pos, [-0.20846, 0, 1.17328], atol=1e-5)  # home
    env.step(HOLD)
    start = controller.ee_pos
    env.step([2, 0, -0.5, 0, 0, 0.2, 1])
    np.testing.assert_allclose(controller.goal_pos - start, [0.05, 0, -0.025], atol=1e-6)
    for _ in range(20):
        env.step(HOLD)
    np.testing.assert_allclose(controller.ee_ori_mat, controller.goal_ori, atol=0.01)
    assert env.robots[0].gripper.current_action[0] < 0


def test_at_rest_the_wrist_carries_the_hand_and_the_motors_the_arm(env):
    for _ in range(10):
        env.step(HOLD)
    assert np.linalg.norm(env.robots[0].ee_force) == pytest.approx(5.1, abs=0.05)
    assert env.sim.data.sensordata[3:].tolist() == env.robots[0].ee_torque.tolist()
    assert env.robots[0].torques[1] < -10


def test_another_controller_at_another_rate():
    env = make_env(controller="JOINT_POSITION", control_freq=10)
    env.step(np.zeros(8))
    before = env.robots[0]._joint_positions
    env.step(np.eye(8)[0])
    assert env.sim.data.time == pytest.approx(0.2 + SUITE.get_task_init_states(INDEX)[0][0])
    np.testing.assert_allclose(
        env.robots[0].controller.goal_qpos - before, np.eye(7)[0] / 20, atol=1e-6
    )
    assert env.env.action_spec[0].shape == (8,)
    with pytest.raises(ValueError, match=r"shape \(8,\)"):
        env.step(HOLD)


def test_a_scripts_own_class_says_when_it_is_open(tmp_path, monkeypatch, own_registry):
    class Chest:
        def __init__(self, name):
            self.file = str(write_chest(tmp_path) / "chest.xml")
            self.rotation, self.rotation_axis = (0, 0), "z"

        def is_open(self, qpos):
            return qpos < -0.0123

    monkeypatch.setitem(OBJECTS_DICT, "chest", Chest)
    (file := tmp_path / "a.bddl").write_text(CHEST_TASK.format(init="", goal="(Open chest_1)"))
    env = OffScreenRenderEnv(bddl_file_name=file, use_camera_obs=False)
    for value, is_open in ((-0.0122, False), (-0.0124, True)):
        env.sim.data.set_joint_qpos("chest_1_rail", value)
        assert env.check_success() == is_open


def test_a_problems_class_takes_robosuites_controller_configs(env):
    def make(problem="libero_tabletop_manipulation", **config):
        config = {"type": "OSC_POSE", "kp": [150] * 6, "interpolation": None, **config}
        file = SUITE.get_task_bddl_file_path(INDEX)
        return TASK_MAPPING[problem](bddl_file_name=file, controller_configs=config)

    assert TASK_MAPPING.keys() == {name.lower() for name in ARENAS}
    bare, move = make(), [0.5, 0, 0, 0, 0, 0, 1]
    assert [key for key in bare.reset() if key.endswith("image")] == ["agentview_image"]
    bare.reset_from_xml_string(env.sim.model.get_xml())
    bare.sim.reset()
    bare.sim.set_state_from_flattened(env.get_sim_state())
    ours, wrapped = (each.step(move)[0]["robot0_eef_pos"] for each in (bare, env))
    np.testing.assert_allclose(ours, wrapped, atol=1e-6)
    (absolute := make(control_delta=False)).reset()
    assert not absolute.robots[0].controller.use_delta
    for config in ({"kp": 300}, {"interpolation": "linear"}, {"output_max": 0.05}, {"type": "IK"}):
        with pytest.raises(lm.LiberoError, match="not covered"):
            make(**config)
    with pytest.raises(lm.LiberoError, match="is for libero_tabletop_manipulation"):
        make("libero_floor_manipulation")


@pytest.mark.slow
def test_the_controller_of_positions_drops_the_turn_of_a_poses_action():
    short, long = (
        make_env(controller="OSC_POSITION").step(action)[0]["robot0_proprio-state"]
        for action in ([1, 0, -1, 1], [1, 0, -1, 0.5, 0.5, 0.5, 1])
    )
    np.testing.assert_array_equal(short, long)
