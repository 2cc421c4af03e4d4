import jax
import numpy as np
import pytest
from helpers import DATA, TASK, assert_same_bits, pick, shared_env

import libero_mjx as lm
from bench.sampler import agreement

KEYS = jax.random.split(jax.random.key(0), 200)


def env_of(text, folder):
    (path := folder / "task.bddl").write_text(text)
    return lm.make(path, engine="fused", protocol="raw", num_starts=1)


@pytest.mark.parametrize("task", ["libero_spatial/4", "libero_90/39"])
def test_starts_are_distributed_as_upstreams_resets(task):
    theirs = np.load(DATA / "resets.npz")[task.replace("/", "-")]
    error, p_values = agreement(task, theirs)
    assert error < 1e-5 and p_values.min() > 0.01 / len(p_values)
    assert agreement(task, theirs + 0.003).p_values.min() < 1e-6


def test_a_key_gives_one_start_in_any_batch():
    env = shared_env()
    assert_same_bits(pick(jax.vmap(env.sample_start)(KEYS), 7).qpos, env.sample_start(KEYS[7]).qpos)


def test_objects_share_a_region_of_two_rectangles_without_overlap(tmp_path):
    two = TASK.replace("((-0.1 -0.2 0.0 -0.1))", "((-0.3 -0.3 -0.1 -0.1) (0.1 -0.3 0.3 -0.1))")
    states = jax.vmap(env_of(two, tmp_path).sample_start)(KEYS)
    x, y = np.moveaxis(states.obs["object_pos"][..., :2], -1, 0)
    assert not states.fault.any() and (abs(abs(x) - 0.2) < 0.1).all() and (abs(y + 0.2) < 0.1).all()
    assert 0.35 < (x[:, 0] > 0).mean() < 0.65
    assert np.hypot(x[:, 0] - x[:, 1], y[:, 0] - y[:, 1]).min() > 0.05
    yaw = 2 * np.arctan2(states.fixture_poses[:, 0, 6], states.fixture_poses[:, 0, 3])
    assert 0.5 < yaw.min() < 0.55 and 0.95 < yaw.max() < 1


def test_an_impossible_placement_names_the_object_and_the_region(tmp_path):
    plates = [f"plate_{number}" for number in range(2, 20)]
    facts = "".join(f"(On {name} kitchen_table_left)" for name in plates)
    crowded = TASK.replace("plate_1 - plate", " ".join(["plate_1", *plates, "- plate"]))
    crowded = crowded.replace("(On cabinet_1", facts + "(On cabinet_1")
    with pytest.raises(lm.LiberoError, match=r"plate_\d+.*kitchen_table_left"):
        env_of(crowded, tmp_path).sample_start(KEYS[0])


def test_sample_writes_a_bundle_of_starts_at_rest(run, tmp_path):
    (task := tmp_path / "task.bddl").write_text(TASK.replace("0.0 -0.1))", "0.2 0.1))"))
    run("sample", "--task", task, "--bundle-root", tmp_path, "--num-starts", 3)
    env = lm.make(task, bundle_root=tmp_path, engine="fused", protocol="raw")
    states = jax.vmap(env.reset_to)(np.array(env.init_ids))
    assert env.init_ids == (0, 1, 2) and abs(states.qvel[:, 9:]).max() < 1e-2
    assert len(np.unique(states.fixture_poses, axis=0)) == 3
