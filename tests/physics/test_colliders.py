"""The colliders of `fused`, against recordings of MuJoCo 2.3.7."""

import dataclasses

import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, DATA, episode_of, random_actions
from scipy.spatial.transform import Rotation

import libero_mjx as lm
from bench import checks, shapes
from bench.colliders import RECORDED, agreement, poses_of
from bench.probe import Probe
from libero_mjx.scene.compiler import compile_scene

# On a cylinder's straight side, rounding picks the corners of the portal, upstream too. A capsule
# that lies along a box now and then gets a second contact that upstream leaves out.
LEAST_AGREEMENT = {("cylinder", "box"): 0.85, ("cylinder", "mesh"): 0.85, ("capsule", "box"): 0.95}


@pytest.mark.parametrize(("first", "second"), shapes.PAIRS)
def test_two_shapes_have_upstreams_contacts(first, second):
    with np.load(RECORDED) as recorded:
        poses, theirs = (recorded[f"{part}/{first}/{second}"] for part in ("poses", "shapes"))
    agrees = agreement(shapes.our_contacts(shapes.scene_of(first, second), poses), theirs)
    assert len(agrees) > 0.8 * len(poses)
    assert np.mean(list(agrees.values())) >= LEAST_AGREEMENT.get((first, second), 0.98)


def test_the_pairs_met_in_episodes_have_upstreams_contacts():
    check = checks.box_pairs(DATA / "episodes", upstream=None)
    assert check.met, check.measured


def test_a_resting_book_is_not_paired_with_a_far_corner_of_its_desk():
    env = lm.make("libero_90/73", protocol="raw")
    probe, start = Probe(compile_scene(env.spec, softened=False)), env.reset_to(0)
    qpos = np.array(lm.make(env.spec).reset_to(0).qpos)
    book, rng = 9 + 7 * env.object_names.index("black_book_1"), np.random.default_rng(0)
    upright, depths = Rotation.from_quat(qpos[book + 3 : book + 7], scalar_first=True), []
    for turn, tilt in zip(rng.uniform(0, 7, 2000), rng.normal(0, 1e-6, (2000, 3)), strict=True):
        turned = Rotation.from_rotvec(tilt) * Rotation.from_euler("z", turn) * upright
        qpos[book + 3 : book + 7] = turned.as_quat(scalar_first=True)
        probe.run(qpos=qpos, fixture_poses=start.fixture_poses)
        depths.append(-probe.contacts()[:, 2].min())
    assert 0 < max(depths) < 1e-3


@pytest.mark.parametrize("task", [BOWL_ON_PLATE, "KITCHEN_SCENE6_close_the_microwave"])
def test_putting_off_tests_changes_no_bit(task):
    episode = episode_of(task)
    model = compile_scene(episode.spec, softened=False)
    lazy, eager = Probe(model, substeps=25), Probe(model, substeps=25)
    # Now every pair overlaps, and every due has passed once anything turns at all.
    eager.model["pairs"]["margin"] = 1e3
    eager.model["clusters"]["radius"] = 1e20
    sample = dataclasses.replace(episode, states=episode.states[-1::-12])
    (positions, fixtures), rng = poses_of(sample), np.random.default_rng(0)
    for qpos, action in zip(positions, random_actions(len(positions)), strict=True):
        # Fast enough for things to meet that began the step far apart.
        inputs = {"qvel": rng.normal(0, 1.5, model.nv), "fixture_poses": fixtures, "action": action}
        expected, ours = (probe.run(qpos=qpos, **inputs) for probe in (eager, lazy))
        assert not ours["fault"]
        assert ours["qvel"].tobytes() == expected["qvel"].tobytes()
