"""`evaluate` on an env of the caller's, with a function that varies each episode."""

import pickle
import re

import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, share_programs, shared_env

import libero_mjx as lm
from libero_mjx.evaluation.results.display import conditions
from libero_mjx.evaluation.run.job import Job

pytestmark = pytest.mark.slow  # these compile many programs

_compiled = {}


@pytest.fixture
def env(opengl, monkeypatch):
    share_programs(monkeypatch, _compiled)
    settings = {"starts": "sampled", "num_starts": 3, "cameras": ("agentview",), "image_size": 16}
    return shared_env(protocol="openvla", renderer="opengl", **settings)


def first_observations(env, **options):
    seen = {}

    def policy(obs):
        for row, seed in enumerate(obs["seed"]):
            seen[seed] = {name: obs[name][row] for name in ("object_pos", "agentview_rgb")}
        return np.zeros((len(obs["seed"]), 7))

    return lm.evaluate(env, policy, max_steps=1, batch_size=2, **options), seen


def test_the_envs_protocol_starts_and_cameras_are_used(env):
    results, seen = first_observations(env, seeds=[1, 5])
    assert [record.start for record in results.records] == [1, 2]
    assert results.settings["protocol"]["name"] == "openvla"
    own = env.reset_to(2).obs
    np.testing.assert_array_equal(seen[5]["object_pos"], own["object_pos"])
    np.testing.assert_array_equal(seen[5]["agentview_rgb"], own["agentview_rgb"][:, ::-1])


def test_an_option_overrides_only_its_own_setting_of_the_env(env):
    def job(policy=np.zeros_like, **options):
        return Job(policy, options, env=env.simulator.settings)

    assert job(starts="sampled").starts.num_starts == 3
    assert job(starts="stored").kind_of_starts(env.spec) == "stored"
    assert job().cameras == ("agentview",)
    assert job(cameras=False).cameras == job("expert").cameras == ()


def test_each_episode_is_varied_by_its_own_seed_alone(env, tmp_path):
    def dimmed(most):
        return lambda state, key: env.vary(state, light=jax.random.uniform(key, maxval=most))

    randomise = dimmed(0.5)
    run, both = first_observations(
        env, seeds=[0, 3], randomise=randomise, output=tmp_path, videos=0
    )
    assert re.search("may have trained on.*varied by <lambda>", conditions(run)["Protocol"])
    _, again = first_observations(env, seeds=[3, 4], randomise=randomise, policy_seed=1)
    first, second = (both[seed]["agentview_rgb"] for seed in (0, 3))
    assert first.mean() != second.mean() < 0.7 * env.reset_to(0).obs["agentview_rgb"].mean()
    np.testing.assert_array_equal(again[3]["agentview_rgb"], second)
    with pytest.raises(lm.LiberoError, match=r"differ in randomise\.most"):
        first_observations(env, seeds=[0, 3], randomise=dimmed(0.4), output=tmp_path)


def test_an_env_travels_to_a_worker_as_its_settings():
    cloudpickle = pytest.importorskip("ray.cloudpickle")
    copy = pickle.loads(cloudpickle.dumps(shared_env()))
    assert (copy.spec.name, copy.reset_to(3).init_id) == (BOWL_ON_PLATE, 3)
