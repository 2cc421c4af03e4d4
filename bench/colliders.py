"""Compares the contacts of `fused` with those of upstream's MuJoCo 2.3.7.

Contacts are rows of: the index of a pose, two geoms, a distance, a position and a normal.
"""

import collections
from collections.abc import Iterator, Sequence
from pathlib import Path

import mujoco
import numpy as np
from scipy.optimize import linear_sum_assignment

from bench.probe import Probe
from bench.upstream import Upstream
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import layout_of
from libero_mjx.training.replay import Recording

# What `tools.record_contacts` keeps: pairs of shapes, and every fifth step of the sample episodes.
RECORDED = Path(__file__).parents[1] / "tests/data/contacts.npz"
RECORDED_EVERY = 5
# In metres for distances and positions, and in radians for normals.
TOLERANCES = np.array([1e-7, 1e-6, 1e-6, 1e-6, 1e-4, 1e-4, 1e-4])


def agreement(
    ours: np.ndarray, theirs: np.ndarray, slack: float = 1
) -> dict[tuple[int, ...], bool]:
    """For each pose and pair of geoms that touch on either side, whether the contacts are equal."""
    a, b = _by_pair(ours), _by_pair(theirs)
    return {key: _are_equal(a[key], b[key], slack) for key in sorted(a.keys() | b.keys())}


def _by_pair(contacts: np.ndarray) -> dict[tuple[int, ...], list[np.ndarray]]:
    pairs = collections.defaultdict(list)
    for row in contacts:
        pose, first, second = row[:3].astype(int).tolist()
        sense = 1 if first < second else -1
        pairs[pose, *sorted((first, second))].append(np.append(row[3:7], sense * row[7:]))
    return pairs


def _are_equal(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], slack: float) -> bool:
    if len(ours) != len(theirs):
        return False
    errors = (abs(np.array(ours)[:, None] - np.array(theirs)) / TOLERANCES).max(axis=-1)
    return bool(errors[linear_sum_assignment(errors)].max() <= slack)


def poses_of(episode: Recording, every: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """An episode's qpos and its fixtures' poses, as a `State` would hold them."""
    assert episode.states is not None
    model, names = compile_scene(episode.spec), layout_of(episode.spec).fixture_names
    fixtures = [np.concatenate(episode.fixture_poses[name]) for name in names]
    qpos = np.vstack([episode.init_state, episode.states])[::every, 1 : 1 + model.nq]
    return qpos.astype(np.float32), np.array(fixtures, np.float32).reshape(-1, 7)


def upstream_contacts(upstream: Upstream, episode: Recording, every: int = 1) -> np.ndarray:
    qpos, poses = poses_of(episode, every)
    poses = poses.astype(float)
    poses[:, 3:] /= np.linalg.norm(poses[:, 3:], axis=1, keepdims=True)
    fixtures = dict(zip(layout_of(episode.spec).fixture_names, poses.tolist(), strict=True))
    rows = upstream.call("contacts", episode.spec.name, positions=qpos.tolist(), fixtures=fixtures)
    return np.reshape(rows, (-1, 10))


def episode_agreement(
    episode: Recording, theirs: np.ndarray, every: int = 1
) -> Iterator[tuple[str, bool]]:
    """For each pair of geoms that touch at a step: their shapes, and whether both sides agree."""
    model = compile_scene(episode.spec, softened=False)
    positions, fixtures = poses_of(episode, every)
    # Upstream lacks our geom that touches nothing.
    ids = np.flatnonzero((model.geom_contype | model.geom_conaffinity) & 1)
    theirs = np.column_stack([theirs[:, 0], ids[theirs[:, 1:3].astype(int)], theirs[:, 3:]])
    probe, ours = Probe(model), []
    for index, qpos in enumerate(positions):
        probe.run(qpos=qpos, fixture_poses=fixtures)
        ours.append(np.insert(probe.contacts(), 0, index, axis=1))
    for (_, *geoms), agrees in agreement(np.vstack(ours), theirs).items():
        kinds = (mujoco.mjtGeom(kind).name for kind in sorted(model.geom_type[geoms]))
        yield " and ".join(kinds).replace("mjGEOM_", "").lower(), agrees
