import dataclasses
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from helpers import (
    BOWL_ON_PLATE,
    assert_same_bits,
    episode_of,
    pick,
    play,
    random_actions,
    shared_env,
)

import libero_mjx as lm
from bench import repeatability

IDLE = np.zeros(7, np.float32)


@pytest.mark.slow
def test_same_bits_alone_in_a_batch_and_in_another_process():
    check = repeatability.check()
    assert check.met, check.measured


@pytest.mark.parametrize("engine", ["fused", "cpu"])
def test_batches_and_threads_change_no_bit(engine):
    env, actions = shared_env(engine=engine, num_threads=1), random_actions(150)
    state = jax.vmap(env.reset_to)(np.arange(150) % 50)
    on_threads = jax.vmap(shared_env(engine=engine, num_threads=5).step)(state, actions)
    assert_same_bits(on_threads, jax.vmap(env.step)(state, actions))
    assert_same_bits(pick(on_threads, 149), env.step(pick(state, 149), actions[149]))


@pytest.mark.parametrize("absolute", [False, True])
def test_whole_steps_in_free_space_follow_the_c_engine(absolute):
    # Some actions do not turn or grip, which keeps the last targets.
    actions = 0.5 * random_actions(12) * (np.arange(12)[:, None] % 3 >= np.arange(7) // 3)
    if absolute:
        actions = actions * [0.1, 0.1, 0.1, 0.4, 0.4, 0.4, 1] + [-0.2, 0, 1.2, 2.2, 2.2, 0, 0]
    ends = []
    for env in (shared_env(engine=engine) for engine in ("fused", "cpu")):
        start = state = env.reset_from(episode_of(BOWL_ON_PLATE).init_state)
        for action in actions:
            state = env.step(state, action, absolute=absolute)
        ends.append(np.hstack([state.qpos[:9], state.target_rot.ravel(), state.gripper_command]))
    assert abs(state.qpos - start.qpos)[:7].max() > 0.05
    np.testing.assert_allclose(*ends, atol=1e-4)


def test_an_empty_batch_steps():
    env = shared_env()
    none = jax.tree.map(lambda x: x[None][:0], env.reset_to(0))
    assert jax.vmap(env.step)(none, np.zeros((0, 7))).qpos.shape == none.qpos.shape


def test_a_quaternion_of_zeros_in_an_edited_state_faults():
    env = shared_env()
    state = env.reset_to(0)
    for change in (
        {"qpos": state.qpos.at[12:16].set(0)},
        {"fixture_poses": state.fixture_poses.at[0, 3:].set(0)},
    ):
        assert env.step(state.replace(**change), IDLE).fault_cause == lm.Fault.NOT_FINITE


def test_auto_has_room_for_a_bowl_in_a_bowl_whatever_was_meant_for_mjx():
    env = lm.make("libero_spatial/0", max_contacts=64.0, num_threads=2.0)
    state = jax.vmap(env.reset_to)(np.arange(2))
    state = state.replace(qpos=state.qpos.at[:, 16:23].set(state.qpos[:, 9:16]))
    assert not jax.vmap(env.step)(state, np.zeros((2, 7))).fault.any()


LATE = """
import threading, jax, numpy as np, libero_mjx as lm

env = lm.make("libero_goal/8", num_threads=2)
state, step = jax.vmap(env.reset_to)(np.arange(2)), jax.jit(jax.vmap(env.step))
step(state, np.zeros((2, 7))).steps.block_until_ready()

def actor():
    threading.main_thread().join()
    print(step(state, np.zeros((2, 7))).steps)

threading.Thread(target=actor).start()
"""


INTERRUPTED = """
import os, signal, threading, jax, numpy as np, libero_mjx as lm

signal.signal(signal.SIGINT, signal.default_int_handler)  # a run in the background ignores it
env = lm.make("libero_goal/8", num_threads=2)
state = jax.vmap(env.reset_to)(np.arange(32))

@jax.jit  # with a callback, JAX runs it on the main thread
def step(state):
    return jax.pure_callback(np.copy, state.qpos, jax.vmap(env.step)(state, np.ones((32, 7))).qpos)

expected = np.asarray(step(state))
for _ in range(5):
    try:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        while (np.asarray(step(state)) == expected).all():
            pass
    except BaseException:
        print("caught")
"""


@pytest.mark.slow
def test_ctrl_c_can_be_caught_around_a_program_that_calls_the_host():
    printed = subprocess.check_output([sys.executable, "-c", INTERRUPTED], text=True, timeout=300)
    assert printed.count("caught") == 5


@pytest.mark.slow
def test_a_thread_can_step_after_the_main_one_has_returned():
    assert "[1 1]" in subprocess.check_output([sys.executable, "-c", LATE], text=True)


@pytest.mark.slow
def test_a_program_on_a_gpu_gets_the_same_bits_from_the_host(monkeypatch):
    state, actions = jax.vmap(shared_env().reset_to)(np.arange(5)), random_actions(5)
    expected = jax.vmap(shared_env().step)(state, actions)
    monkeypatch.setattr("libero_mjx.physics.fused.launch.on_cpu", lambda: False)
    monkeypatch.setattr("libero_mjx.physics.settings.warp_has_gpu", lambda: True)
    # Room for about two threads, so that each takes several envs.
    monkeypatch.setattr("libero_mjx.physics.fused.launch.MOST_SCRATCH_BYTES", 2**20)
    for on_host in (True, False):  # the second is the GPU's call, which Warp runs here too
        env = lm.make(shared_env().spec, engine="fused", on_host=on_host, num_threads=2)
        assert_same_bits(jax.vmap(env.step)(state, actions), expected)


def test_python_threads_can_share_an_env():
    env = shared_env()

    def run(seed):
        return jax.device_get(play(env, env.reset_to(seed), random_actions(10, seed=seed)))

    with ThreadPoolExecutor(4) as pool:
        assert_same_bits(list(pool.map(run, range(4))), list(map(run, range(4))))


@pytest.mark.parametrize("task", [BOWL_ON_PLATE, "put_the_wine_bottle_on_top_of_the_cabinet"])
def test_a_met_goal_stays_met_while_the_objects_sleep(task):
    env, episode = shared_env(task), episode_of(task)
    state = play(env, env.reset_from(episode.init_state, episode.fixture_poses), episode.actions)
    state = play(env, state, [[0, 0, 0.5, 0, 0, 0, -1]] * 10)
    for _ in range(100):
        state = env.step(state, IDLE)
        assert state.success
    assert state.sleep[1:].all()


def test_sleep_moves_no_object_by_more_than_ten_microns():
    episode = episode_of(BOWL_ON_PLATE)
    asleep, awake = (
        play(env, env.reset_from(episode.init_state, episode.fixture_poses), episode.actions)
        for env in (shared_env(), shared_env(sleep=False))
    )
    assert asleep.sleep.any() and not awake.sleep.any()
    np.testing.assert_allclose(asleep.obs["object_pos"], awake.obs["object_pos"], atol=1e-5)


def test_a_sleeping_object_that_the_caller_lifts_falls():
    env = shared_env()
    state = play(env, env.reset_to(0), [IDLE] * 30)
    assert state.sleep[1]
    lifted = dataclasses.replace(state, qpos=state.qpos.at[11].add(0.1))
    assert env.step(lifted, IDLE).qpos[11] < lifted.qpos[11] - 0.01


SHARDED = """
import sys, jax, numpy as np, libero_mjx as lm
from jax.sharding import PartitionSpec as P

env = lm.make("libero_goal/8", engine=sys.argv[1])
state = jax.device_get(jax.vmap(env.reset_to)(np.arange(4)))
actions = np.random.default_rng(0).uniform(-1, 1, (2, 4, 7)).astype(np.float32)

def rollout(state, actions):
    return jax.lax.scan(lambda s, a: (jax.vmap(env.step)(s, a), None), state, actions)[0]

mesh = jax.sharding.Mesh(jax.devices(), "envs")
specs = dict(in_specs=(P("envs"), P(None, "envs")), out_specs=P("envs"), check_vma=False)
sharded = jax.jit(jax.shard_map(rollout, mesh=mesh, **specs))(state, actions)
assert len(sharded.qpos.devices()) == 2 and not sharded.fault.any()
assert abs(sharded.qpos - jax.jit(rollout)(state, actions).qpos).max() <= float(sys.argv[2])
"""


@pytest.mark.parametrize(("engine", "tolerance"), [("fused", "0"), ("cpu", "0"), ("mjx", "1e-5")])
@pytest.mark.slow
def test_step_runs_under_shard_map(engine, tolerance):
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run(
        [sys.executable, "-c", SHARDED, engine, tolerance], env=os.environ | devices, check=True
    )
