import dataclasses
import itertools
import pickle

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import (
    BOWL_ON_PLATE,
    TASK,
    assert_same_bits,
    episode_of,
    pick,
    play,
    pretend_gpu,
    random_actions,
    shared_env,
)

import libero_mjx as lm
from libero_mjx import training
from libero_mjx.sim.sleep_stamp import sleep_stamp


def starts(env, *shape):
    reset = env.reset_to
    for _ in shape:
        reset = jax.vmap(reset)
    return reset(np.arange(np.prod(shape)).reshape(shape))


def test_what_an_env_tells_of_its_task():
    env = shared_env()
    assert env.instruction == "put the bowl on the plate"
    assert env.object_names == ("akita_black_bowl_1", "cream_cheese_1", "wine_bottle_1", "plate_1")
    assert (env.max_steps, env.init_ids) == (600, tuple(range(50)))
    assert env.mjx_model.nq == env.mj_model.nq
    assert jax.tree.map(jnp.shape, env.reset_to(0).obs) == {
        "eef_pos": (3,),
        "eef_quat": (4,),
        "arm_joint_pos": (7,),
        "arm_joint_vel": (7,),
        "gripper_joint_pos": (2,),
        "gripper_joint_vel": (2,),
        "object_pos": (4, 3),
        "object_quat": (4, 4),
    }


@pytest.mark.parametrize("engine", ["fused", "cpu", pytest.param("mjx", marks=pytest.mark.slow)])
def test_step_works_alone_in_nested_vmaps_and_in_a_scan(engine):
    env = shared_env(engine=engine)
    state, actions = starts(env, 2, 2), random_actions(2, 2, 2)
    step = jax.vmap(jax.vmap(env.step))
    batch, _ = jax.jit(lambda s: jax.lax.scan(lambda s, a: (step(s, a), None), s, actions))(state)
    alone = play(env, env.reset_to(2), actions[:, 1, 0])
    chex.assert_trees_all_equal_shapes_and_dtypes(batch, state)
    assert not batch.fault.any() and (batch.steps == 2).all()
    assert abs(batch.qpos - state.qpos).max() > 0.01
    if engine == "mjx":
        np.testing.assert_allclose(batch.qpos[1, 0], alone.qpos, atol=1e-5)
    else:
        assert_same_bits(pick(batch, (1, 0)), alone)
    on_fused = play(shared_env(), shared_env().reset_to(2), actions[:, 1, 0])
    np.testing.assert_allclose(alone.qpos, on_fused.qpos, atol=1e-4)


def test_branches_from_one_state_in_one_program_do_not_mix():
    env, actions = shared_env(), random_actions(3)
    state = env.reset_to(0)
    expected = [env.step(state, action) for action in actions]
    assert_same_bits(
        jax.jit(lambda: [env.step(state, action) for action in actions[:2]])(), expected[:2]
    )
    assert_same_bits(pick(jax.vmap(env.step, (None, 0))(state, actions), 2), expected[2])


def test_a_policy_gradient_can_be_taken_around_step():
    env = shared_env()

    def loss(weight):
        return weight * env.step(env.reset_to(0), jax.lax.stop_gradient(weight * jnp.ones(7))).time

    assert jax.grad(loss)(0.5) == pytest.approx(0.3)


@pytest.mark.slow
def test_64_bit_mode_changes_nothing():
    def everything():
        env, key = shared_env(), jax.random.key(0)
        sampled = env.settle(env.sample_start(key))
        rollout = training.rollout(env, lm.expert(env), env.reset(key), key, 3)
        return sampled, rollout, training.reward_function(env, "dense")(rollout.state)

    with jax.enable_x64():
        wide = everything()
    assert_same_bits(wide, everything())


def test_a_bowl_falls_when_its_cabinet_is_mirrored_away():
    env = lm.make("libero_spatial/9", engine="fused")
    asleep = play(env, env.reset_to(0), np.zeros((40, 7)))
    cabinet = env.fixture_names.index("wooden_cabinet_1")
    poses = asleep.fixture_poses.at[cabinet, :2].multiply(-1)
    moved = play(env, dataclasses.replace(asleep, fixture_poses=poses), np.zeros((3, 7)))
    assert (asleep.obs["object_pos"] - moved.obs["object_pos"])[0, 2] > 0.05


def test_any_edit_of_one_or_two_values_changes_the_stamp_that_sleep_rests_on():
    state = shared_env().reset_to(0)
    values = np.hstack([state.qpos, state.qvel + 1, state.fixture_poses.ravel()])
    robot = np.r_[:9, len(state.qpos) : len(state.qpos) + 9]
    places = np.setdiff1d(np.flatnonzero(values), robot)
    pairs = list(itertools.combinations_with_replacement(places, 2))
    negated, swapped = np.tile(values, (2, len(pairs), 1))
    for index, (a, b) in enumerate(pairs):
        negated[index, [a, b]], swapped[index, [a, b]] = -values[[a, b]], values[[b, a]]
    rows = np.unique(np.vstack([values, negated, swapped]), axis=0)
    qpos, qvel, poses = np.hsplit(rows, np.cumsum([len(state.qpos), len(state.qvel)]))
    stamps = sleep_stamp(dataclasses.replace(state, qpos=qpos, qvel=qvel, fixture_poses=poses))
    (original,) = np.flatnonzero((rows == values).all(1))
    assert (stamps == stamps[original]).sum() == 1 < len(rows)


def test_reset_draws_every_start_and_equals_reset_to():
    env = shared_env()
    state = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), 600))
    assert set(state.init_id.tolist()) == set(range(50))
    assert len(np.unique(state.fixture_poses[:, 0, 0])) == 50
    assert not state.steps.any()
    assert_same_bits(pick(state, 5), env.reset_to(state.init_id[5]))


def test_a_settled_start_is_the_raw_one_after_the_protocols_steps():
    raw, env = shared_env(protocol="raw"), shared_env(protocol="openpi")
    by_hand = play(raw, raw.reset_to(3), [[0, 0, 0, 0, 0, 0, -1]] * 10)
    assert_same_bits(dataclasses.replace(by_hand, steps=np.int32(0)), env.reset_to(3))
    assert (raw.max_steps, env.max_steps) == (None, 300)


def test_cached_starts_equal_fresh_ones_and_damage_is_repaired(tmp_path, monkeypatch):
    expected = shared_env().reset_to(1)
    monkeypatch.setattr("libero_mjx.sim.settling.cache_dir", lambda: tmp_path)
    assert_same_bits(lm.make(BOWL_ON_PLATE, engine="fused").reset_to(1), expected)
    (cached,) = tmp_path.rglob("*.npz")
    cached.write_bytes(cached.read_bytes()[:999])
    assert_same_bits(lm.make(BOWL_ON_PLATE, engine="fused").reset_to(1), expected)
    monkeypatch.setattr("libero_mjx.sim.settling._settle", None)
    assert_same_bits(lm.make(BOWL_ON_PLATE, engine="fused").reset_to(1), expected)


def test_an_unknown_init_id_raises_or_faults():
    env = shared_env()
    for init_id in (50, -1, 2**70):
        with pytest.raises(IndexError, match="0 to 49"):
            env.reset_to(init_id)
    with pytest.raises(TypeError, match="integer"):
        env.reset_to(1.5)
    assert jax.vmap(env.reset_to)(np.array([49, 50, -1])).fault.tolist() == [False, True, True]


def test_wrong_shapes_fail_at_trace_time():
    env = shared_env()
    for shape in ((6,), (1, 7), ()):
        with pytest.raises(ValueError, match=r"shape \(7,\)"):
            jax.eval_shape(env.step, env.reset_to(0), np.zeros(shape))
    with pytest.raises(ValueError, match="vmap"):
        env.step(starts(env, 7), np.zeros(7))
    with pytest.raises(ValueError, match=r"\(79,\)"):
        env.reset_from(np.zeros(80))
    with pytest.raises(KeyError, match="flat_stove_1"):
        env.reset_from(np.zeros(79), {"stove": (np.zeros(3), np.ones(4))})


def test_success_is_not_latched_and_does_not_stop_the_simulation():
    env, episode = shared_env(), episode_of(BOWL_ON_PLATE)
    state = env.reset_from(episode.states[-1], episode.fixture_poses)
    np.testing.assert_array_equal(env.flatten(state), np.float32(episode.states[-1]))
    assert (
        state.success and state.terminated and state.reward == 1 and state.goal.tolist() == [True]
    )
    lifted = env.step(dataclasses.replace(state, qpos=state.qpos.at[11].add(0.3)), np.zeros(7))
    assert not (lifted.success or lifted.terminated or lifted.reward)
    assert lifted.time > state.time


def test_the_step_limit_truncates():
    env = shared_env()
    state = env.step(dataclasses.replace(env.reset_to(0), steps=np.int32(598)), np.zeros(7))
    assert not state.truncated
    state = env.step(state, np.zeros(7))
    assert state.truncated and not state.terminated


def test_observations_follow_upstreams_conventions():
    env, episode = shared_env(), episode_of(BOWL_ON_PLATE)
    recorded = np.load(episode.path)
    for t in range(0, len(episode.states), 9):
        obs = env.reset_from(episode.states[t]).obs
        np.testing.assert_allclose(obs["eef_pos"], recorded["eef_pos"][t], atol=2e-3)
        np.testing.assert_allclose(obs["eef_quat"], recorded["eef_quat"][t], atol=2e-3)
        np.testing.assert_allclose(obs["gripper_joint_pos"], recorded["gripper_qpos"][t], atol=1e-3)
        np.testing.assert_allclose(
            obs["object_quat"][0], episode.states[t][[14, 15, 16, 13]], atol=1e-6
        )


def test_a_state_survives_pickling():
    env, action = shared_env(), random_actions()
    state = env.step(env.reset_to(0), action)
    assert_same_bits(env.step(pickle.loads(pickle.dumps(state)), action), env.step(state, action))


def test_a_task_file_runs_from_a_given_state(tmp_path):
    (tmp_path / "my_task.bddl").write_text(TASK)
    env = lm.make(tmp_path / "my_task.bddl", engine="fused")
    flat = np.zeros(1 + env.mj_model.nq + env.mj_model.nv)
    flat[1:10] = shared_env().reset_to(0).qpos[:9]
    flat[10:24] = 0.2, -0.2, 0.95, 1, 0, 0, 0, 0.2, -0.2, 0.91, 1, 0, 0, 0
    state = env.reset_from(flat)
    assert not state.success
    assert play(env, state, np.zeros((10, 7))).success


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engine": "gpu"}, "Unknown engine 'gpu'. Did you mean 'cpu'"),
        ({"protocol": "open_pi"}, "Unknown protocol 'open_pi'. Did you mean 'openpi'"),
        ({"max_contacts": 0}, "max_contacts must be a whole number from 1 to 100000, not 0"),
        ({"graph_mode": "x"}, "Unknown graph mode 'x'"),
        ({"sleep": "no"}, "sleep must be True or False, not 'no'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(lm.LiberoError, match=message):
        lm.make(BOWL_ON_PLATE, **settings)


def test_misplaced_arguments_are_named():
    env = shared_env()
    with pytest.raises(TypeError, match="'cameras'"):
        lm.make(BOWL_ON_PLATE, camera=True)
    with pytest.raises(TypeError, match="vmap"):
        env.reset(jax.random.split(jax.random.key(0)))
    with pytest.raises(TypeError, match="State and then an action"):
        env.step(np.zeros(7), env.reset_to(0))
    assert env.reset(jax.random.PRNGKey(0)).init_id in env.init_ids


def test_a_state_that_means_nothing_faults_at_reset():
    env = shared_env()
    flat = env.flatten(env.reset_to(0))
    assert not env.reset_from(flat).fault
    assert env.reset_from(flat.at[0].set(np.nan)).fault
    assert env.reset_from(flat.at[13:17].set(0)).fault
    assert env.reset_from(flat, {"flat_stove_1": (np.ones(3), np.zeros(4))}).fault


@pytest.mark.parametrize("engine", ["auto", "fused", "cpu", "mjx"])
@pytest.mark.slow
def test_the_program_built_for_a_gpu_gives_the_same_results(engine, monkeypatch):
    episode, actions = episode_of(BOWL_ON_PLATE), 0.1 * random_actions(3)

    def result(env):
        state = jax.vmap(env.reset_from, (0, None))(
            episode.states[[0, 50, -1]], episode.fixture_poses
        )
        return jax.vmap(env.step)(state, actions)

    expected = result(shared_env(engine=engine))
    pretend_gpu(monkeypatch)
    monkeypatch.setattr("libero_mjx.physics.mjx.model.on_cpu", lambda: True)  # no CUDA graph
    ours = result(lm.make(BOWL_ON_PLATE, engine=engine, protocol="raw"))
    assert ours.success.tolist() == expected.success.tolist() == [False, False, True]
    chex.assert_trees_all_close(ours.obs, expected.obs, atol=2e-3)


def test_without_jaxs_cpu_backend_only_cpu_is_refused(tmp_path, monkeypatch):
    expected = shared_env().reset_to(0)
    monkeypatch.setattr("libero_mjx._jax.devices.can_call_host", lambda: False)
    monkeypatch.setattr("libero_mjx.physics.settings.can_call_host", lambda: False)
    monkeypatch.setattr("libero_mjx.sim.settling.cache_dir", lambda: tmp_path)
    with pytest.raises(lm.LiberoError, match="JAX_PLATFORMS=cuda,cpu"):
        lm.make(BOWL_ON_PLATE, engine="cpu")
    assert_same_bits(lm.make(BOWL_ON_PLATE, engine="fused").reset_to(0), expected)


@pytest.mark.slow
def test_deterministic_mjx_repeats_itself():
    env, actions = shared_env(engine="mjx", deterministic=True), random_actions(2)
    first, second = (jax.vmap(env.step)(starts(env, 2), actions) for _ in range(2))
    assert_same_bits(first, second)
    np.testing.assert_allclose(
        first.qpos, jax.vmap(shared_env().step)(starts(env, 2), actions).qpos, atol=1e-4
    )
