"""A quick part of the parity table. `python -m bench.parity` runs all of it."""

import dataclasses

import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, DATA, episode_of

import libero_mjx as lm
from bench import checks
from libero_mjx.replay import replay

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
    assert_met(checks.free_motion(TASK_FILES, "cpu"))


def test_settled_starts():
    others = ["libero_spatial/0", "libero_object/0", "libero_goal/0", "libero_10/0", "libero_10/1"]
    assert_met(*checks.starts(["libero_spatial/5", *others])[:2])


def test_episodes():
    assert_met(checks.episodes("Scripted", DATA / "episodes", "cpu"))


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
