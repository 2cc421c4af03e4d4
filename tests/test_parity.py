"""A quick part of the parity table. `python -m bench.parity` runs all of it."""

import dataclasses

import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, DATA, episode_of

import libero_mjx as lm
from bench import checks
from libero_mjx.training.replay import load_episodes, replay, specs_of

TASK_FILES = sorted((DATA / "tasks").rglob("*.npz"))


def assert_met(*rows):
    for row in rows:
        assert row.met, row


def test_scenes():
    assert len(TASK_FILES) == 130
    assert_met(checks.scenes(TASK_FILES))


def test_goal_probes():
    assert_met(checks.goal_probes(TASK_FILES))


def test_free_motion():
    assert_met(checks.free_motion(TASK_FILES, "fused"))


def test_the_bowl_on_the_ramekin_settles_as_upstreams():
    assert_met(checks.starts(["libero_spatial/5"])[1])


@pytest.mark.slow
def test_settled_starts():
    assert_met(*checks.starts(lm.get_task_names()))


def test_episodes():
    episodes = load_episodes([DATA / "episodes"])
    results = replay(lm.make_suite(specs_of(episodes), engine="fused", protocol="raw"), episodes)
    assert [result.success for result in results] == [True] * 16
    assert np.median([result.object_drift for result in results]) < 1e-4


@pytest.mark.slow
def test_episodes_on_cpu():
    assert_met(checks.episode_sample(DATA / "episodes", "cpu"))


@pytest.mark.parametrize(
    "task", [BOWL_ON_PLATE, "KITCHEN_SCENE10_close_the_top_drawer_of_the_cabinet"]
)
@pytest.mark.slow
def test_an_episode_on_mjx(task):
    episode = episode_of(task)
    (result,) = replay(lm.make_suite([task], engine="mjx", protocol="raw"), [episode])
    assert result.success and not result.fault
    assert result.object_drift < 0.005 and result.arm_drift < 0.01


def test_an_episode_that_never_grasps_fails_and_drifts():
    episode = episode_of(BOWL_ON_PLATE)
    open_handed = dataclasses.replace(episode, actions=np.minimum(episode.actions, [1] * 6 + [-1]))
    (result,) = replay(
        lm.make_suite([BOWL_ON_PLATE], engine="fused", protocol="raw"), [open_handed]
    )
    assert not result.success and result.object_drift > 0.05
