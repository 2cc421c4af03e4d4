import functools
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np

import libero_mjx as lm
from libero_mjx.evaluation.run.job import Job
from libero_mjx.training.replay import load_episodes

DATA = Path(__file__).parent / "data"
BOWL_ON_PLATE = "put_the_bowl_on_the_plate"

TASK = """\
(define (problem LIBERO_Kitchen_Tabletop_Manipulation)
  (:domain robosuite)
  (:language Put the bowl on the plate)
  (:regions
    (left (:target kitchen_table) (:ranges ((-0.1 -0.2 0.0 -0.1))))
    (back (:target kitchen_table) (:ranges ((0.0 0.28 0.02 0.32))) (:yaw_rotation ((0.5 1.0))))
    (top_region (:target cabinet_1))
    (top_side (:target cabinet_1)))
  (:fixtures
    kitchen_table - kitchen_table
    cabinet_1 - wooden_cabinet)
  (:objects
    bowl_1 - akita_black_bowl
    plate_1 - plate)
  (:obj_of_interest bowl_1 plate_1)
  (:init
    (On bowl_1 kitchen_table_left)
    (On plate_1 kitchen_table_left)
    (On cabinet_1 kitchen_table_back))
  (:goal (And (On bowl_1 plate_1))))
"""


def with_goal(goal):
    return TASK.replace("(And (On bowl_1 plate_1))", goal)


@functools.cache
def shared_env(task=BOWL_ON_PLATE, engine="fused", **settings):
    """Envs hold no state, so tests can share one and its compiled programs."""
    return lm.make(task, engine=engine, **settings)


def episode_of(task_name):
    return load_episodes(DATA.glob(f"episodes/*/{task_name}"))[0]


def play(env, state, actions):
    for action in actions:
        state = env.step(state, action)
    return state


def random_actions(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (*shape, 7)).astype(np.float32)


def pick(tree, index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def assert_same_bits(a, b):
    pairs = zip(jax.tree.leaves_with_path(a), jax.tree.leaves(b), strict=True)
    for (path, first), second in pairs:
        assert np.asarray(first).tobytes() == np.asarray(second).tobytes(), path


def pretend_gpu(monkeypatch, arch=90):
    """Programs take their path for a GPU, which JAX and Warp then run on the CPU."""
    backend = SimpleNamespace(platform_version="cuda 13000")
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    monkeypatch.setattr("jax.extend.backend.get_backend", lambda: backend)
    monkeypatch.setattr("warp.get_cuda_devices", lambda: [SimpleNamespace(arch=arch)])


def share_programs(monkeypatch, cache):
    """Makes runs of the same tasks, protocol and starts compile once."""

    def on(*args, original=Job.on, **keywords):
        job = original(*args, **keywords)
        scenario = getattr(job.make_scenario, "keywords", {})
        key = job.specs, repr((job.protocol, job.starts, job.renderer, scenario))
        job.compiled = cache.setdefault(key, {})
        return job

    monkeypatch.setattr(Job, "on", on)
