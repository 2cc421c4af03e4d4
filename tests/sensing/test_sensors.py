import gc
import weakref

import jax
import mujoco
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, TASK, episode_of, pick, play, shared_env
from scipy.spatial.transform import Rotation

import libero_mjx as lm
from bench import sensing
from libero_mjx._jax.tables import stack
from libero_mjx.bddl.parser import parse_task
from libero_mjx.training import AutoReset

BOWL, GRAVITY = "akita_black_bowl_1", 9.81


@pytest.fixture(scope="module")
def states():
    """Of an episode in which the bowl is carried to the plate."""
    env, episode = shared_env(), episode_of(BOWL_ON_PLATE)
    state, rows = env.reset_from(episode.init_state, episode.fixture_poses), []
    for action in episode.actions:
        rows.append(state := env.step(state, action))
    return stack(rows)


def posed(model, state):
    data = mujoco.MjData(model)
    data.qpos, (data.mocap_pos, data.mocap_quat) = state.qpos, np.hsplit(state.fixture_poses, [3])
    mujoco.mj_kinematics(model, data)
    return data


@pytest.mark.parametrize(
    ("name", "kind", "element"),
    [
        (BOWL, "body", f"{BOWL}_main"),
        ("wooden_cabinet_1", "body", "wooden_cabinet_1_main"),
        ("gripper0_leftfinger", "body", "gripper0_leftfinger"),
        ("wooden_cabinet_1_top_region", "site", "wooden_cabinet_1_top_region"),
        ("main_table_plate_region", "site", "main_table_plate_region"),
    ],
)
def test_poses_are_mujocos(states, name, kind, element):
    state = pick(states, 60)
    theirs = getattr(posed(shared_env().mj_model, state), kind)(element)
    pos, quat = shared_env().pose(state, name)
    turn = Rotation.from_quat(quat).as_matrix()
    np.testing.assert_allclose(pos, theirs.xpos, atol=1e-6)
    np.testing.assert_allclose(turn.ravel(), theirs.xmat, atol=1e-5)


@pytest.mark.slow
def test_grasps_and_the_wrists_force_are_upstreams():
    for check in sensing.compared([episode_of(BOWL_ON_PLATE)], upstream=None):
        assert check.met, check


def test_the_bowl_goes_from_the_table_through_the_hand_to_the_plate(states):
    env = shared_env()
    flags = np.array([env.touching(states, BOWL, x) for x in ("main_table", "gripper", "plate_1")])
    is_carried = np.asarray(env.is_grasped(states, BOWL)) & ~flags[0] & ~flags[2]
    assert flags[:, 9].tolist() == [True, False, False]
    assert is_carried.sum() > 10 and flags[1, is_carried].all()
    assert flags[:, -1].tolist()[::2] == [False, True]
    assert not env.touching(states, "robot", "main_table").any()  # its pedestal does not count


def test_contacts_carry_the_weight_and_are_equal_and_opposite(states):
    env = shared_env()
    weight = env.mj_model.body(f"{BOWL}_main").subtreemass[0] * GRAVITY
    at_rest = env.contact_force(states, BOWL)[10]
    np.testing.assert_allclose(at_rest, [0, 0, weight], atol=0.02 * weight)
    on_bowl, on_hand = (
        env.contact_force(states, *x) for x in ((BOWL, "gripper"), ("gripper", BOWL))
    )
    assert not on_bowl[10].any() and abs(on_bowl).max() > weight
    np.testing.assert_allclose(on_bowl, -on_hand, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["cpu", "mjx"])
def test_other_engines_find_the_same_forces_with_varied_physics(states, engine):
    some = jax.vmap(lambda x: shared_env().vary(x, mass=3.0))(pick(states, slice(10, None, 8)))
    ours, theirs = (
        np.hstack([*env.wrist_wrench(some), env.contact_force(some, BOWL)])
        for env in (shared_env(), shared_env(engine=engine))
    )
    assert np.median(abs(ours - theirs).max(axis=1)) < 0.02


def test_a_reading_is_the_same_alone_and_in_any_batch(states):
    env, some = shared_env(), pick(states, np.array([[10, 60], [70, 80]]))
    in_batch = jax.jit(jax.vmap(env.wrist_wrench))(some)
    np.testing.assert_allclose(
        pick(in_batch, (1, 0)), env.wrist_wrench(pick(states, 70)), atol=1e-5
    )


def test_in_a_suite_a_task_that_lacks_the_name_reads_zero():
    suite = lm.make_suite([BOWL_ON_PLATE, "libero_object/0"], engine="fused")
    states = jax.vmap(suite.reset_to)(np.zeros(2, int), np.arange(2))
    assert suite.touching(states, "milk_1", "floor").tolist() == [False, True]
    assert suite.pose(states, BOWL).pos.any(axis=1).tolist() == [True, False]
    assert (suite.contact_force(states, "milk_1")[:, 2] > 0).tolist() == [False, True]
    assert suite.mj_models[1].body("milk_1_main")
    with pytest.raises(lm.LiberoError, match="Did you mean 'milk_1'"):
        suite.is_grasped(states, "milk")


def test_tasks_that_share_a_scene_have_their_own_regions():
    specs = [parse_task(TASK.replace("-0.2 0.0", x), x) for x in ("-0.2 0.0", "-0.2 0.2")]
    suite, name = lm.make_suite(specs, engine="fused", protocol="raw"), "kitchen_table_left"
    state = jax.vmap(suite.reset_to)(np.zeros(2, int), np.arange(2))
    np.testing.assert_allclose(suite.pose(state, name).pos[:, 0], [-0.05, 0.05], atol=1e-6)
    np.testing.assert_allclose([x.site(name).pos[0] for x in suite.mj_models], [-0.05, 0.05])


def test_an_env_whose_sensors_were_read_is_freed(states):
    env = lm.make(BOWL_ON_PLATE, engine="fused")
    jax.eval_shape(
        lambda x, env=env: (env.pose(x, BOWL), env.is_grasped(x, BOWL), env.wrist_wrench(x)), states
    )
    scenes = weakref.ref(env.simulator.scenes)
    del env
    gc.collect()
    assert scenes() is None


def test_extra_entries_of_obs_are_in_every_state():
    def heights(env, state):
        return {"height": env.pose(state, BOWL).pos[2]}

    env = lm.make(BOWL_ON_PLATE, engine="fused", extra_obs=heights)
    state = play(env, env.reset_to(0), np.zeros((1, 7)))
    assert state.obs["height"] == state.obs["object_pos"][0, 2]
    lifted = env.observe(state.replace(qpos=state.qpos.at[11].set(1.5)))
    assert lifted.obs["height"] == 1.5
    assert "height" in jax.eval_shape(AutoReset(env).reset, jax.random.key(0)).state.obs
    with pytest.raises(lm.LiberoError, match="'steps', a name that is already in use"):
        lm.make(BOWL_ON_PLATE, engine="fused", extra_obs=lambda *_: {"steps": 0}).reset_to(0)
