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


def test_rounding_decides_whether_a_finger_slips_off_a_books_edge():
    """Around this pose, upstream's contact is on the book's side in 527 of 1,000 tries."""
    env = lm.make("libero_10/5", protocol="raw")
    model, start = compile_scene(env.spec, softened=False), env.reset_to(4)
    arm = [0.09806, 0.44413, 0.138505, -2.096878, -0.111564, 2.582246, 1.363793]
    book = [-0.198636, 0.14681, 0.88308, -0.477106, 0.000683, -0.00132, 0.878844]
    qpos = np.hstack([arm, 0.024749, -0.024521, book, start.qpos[16:]])
    probe, finger, on_side = Probe(model), model.geom("gripper0_finger1_collision").id, []
    for nudge in np.random.default_rng(0).normal(0, 3e-7, (400, len(qpos))):
        probe.run(qpos=qpos + nudge, fixture_poses=start.fixture_poses)
        (contact,) = (row for row in probe.contacts() if finger in row[:2])
        on_side.append(abs(contact[-1]) < 0.5)
    assert np.mean(on_side) == pytest.approx(0.527, abs=0.1)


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
