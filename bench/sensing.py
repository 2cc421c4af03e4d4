"""Grasps, contacts and the wrist's wrench in recorded episodes, beside upstream's.

python -m bench.sensing --upstream DIR/python   # records upstream's side for the tests
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

import libero_mjx as lm
from bench.checks import Check
from bench.upstream import Upstream
from libero_mjx._jax.tables import concatenate, stack
from libero_mjx._util.archives import read_npz
from libero_mjx.benchmark.workloads import SETTLE_STEPS
from libero_mjx.training.replay import Recording, first_state, load_episodes, specs_of

SAMPLE = Path(__file__).parents[1] / "tests/data/episodes"
RECORDED = SAMPLE.with_name("sensing.npz")
_KEYS = {"grasped": bool, "touched": bool, "wrench": np.float32}
_AT_ONCE = 128
Readings = dict[str, np.ndarray]


def upstream_readings(upstream: Upstream | None, episode: Recording) -> Readings:
    if upstream is None:
        recorded = read_npz(RECORDED, [f"{episode.spec.name}/{key}" for key in _KEYS])
        return {key.rpartition("/")[2]: values for key, values in recorded.items()}
    fixtures = {name: np.hstack(pose).tolist() for name, pose in episode.fixture_poses.items()}
    played = {"state": episode.init_state.tolist(), "actions": episode.actions.tolist()}
    sensed = upstream.call("sense", episode.spec.name, episode=played | {"fixtures": fixtures})
    return {key: np.array(sensed[key], kind) for key, kind in _KEYS.items()}


def own_readings(suite: lm.Suite, episode: Recording) -> Readings:
    """The flags are of the recorded states. Forces need the torques, and so a replay."""
    assert episode.states is not None
    state, played = first_state(suite, episode), []
    for action in episode.actions:
        played.append(state := jax.device_get(suite.step(state, action)))
    states, count = stack(played), len(played)
    nq = suite.simulator.scenes.model_of(int(state.task_id)).nq
    recorded = states.replace(qpos=states.qpos.copy())
    recorded.qpos[:, :nq] = episode.states[:, 1 : 1 + nq]

    def read(rows: np.ndarray) -> Readings:
        ours, theirs = jax.tree.map(lambda leaf: leaf[rows % count], (states, recorded))
        names = episode.spec.object_names
        return {
            "grasped": np.transpose([suite.is_grasped(theirs, name) for name in names]),
            "touched": np.transpose([suite.touching(theirs, "gripper", name) for name in names]),
            "wrench": np.hstack(suite.wrist_wrench(ours)),
        }

    # Batches of one size compile once.
    parts = concatenate(read(np.arange(i, i + _AT_ONCE)) for i in range(0, count, _AT_ONCE))
    return {key: values[:count] for key, values in parts.items()}


def checks(folder: Path, upstream: Upstream | None) -> Iterator[Check]:
    return compared(load_episodes([folder]), upstream)


def compared(episodes: Sequence[Recording], upstream: Upstream | None) -> Iterator[Check]:
    suite = lm.make_suite(specs_of(episodes), engine="fused", protocol="raw")
    pairs = [(own_readings(suite, x), upstream_readings(upstream, x)) for x in episodes]
    for key, name in (("grasped", "Grasps"), ("touched", "The gripper's contacts")):
        agree = np.concatenate([(ours[key] == theirs[key]).all(axis=1) for ours, theirs in pairs])
        holding = sum(theirs[key].any(axis=1).sum() for _, theirs in pairs)
        measured = f"{agree.mean():.2%} of {len(agree)} steps agree; upstream has one in {holding}"
        yield Check(f"{name} in {len(episodes)} episodes", measured, "99%", agree.mean() >= 0.99)

    errors = [
        np.linalg.norm((ours["wrench"] - theirs["wrench"])[:, :3], axis=1)
        / np.linalg.norm(theirs["wrench"][:, :3], axis=1)
        for ours, theirs in pairs
    ]
    at_rest = max(error[SETTLE_STEPS - 1] for error in errors)
    median, most = np.percentile(np.concatenate(errors), [50, 90])
    measured = f"within {at_rest:.2%}; over all steps {median:.1%} (median), {most:.1%} (90th)"
    yield Check("The wrist's force at rest", measured, "5%", bool(at_rest <= 0.05))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, required=True)
    with Upstream(parser.parse_args().upstream) as upstream:
        arrays = {
            f"{episode.spec.name}/{key}": values
            for episode in load_episodes([SAMPLE])
            for key, values in upstream_readings(upstream, episode).items()
        }
    np.savez_compressed(RECORDED, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
