import dataclasses
import random
import subprocess
import sys

import jax
import numpy as np
import pytest
from helpers import with_goal

import libero_mjx as lm
from libero_mjx import training
from libero_mjx.bddl.parser import parse_task

pytestmark = pytest.mark.slow  # these compile many programs

ON, UP, OPEN = "(On bowl_1 plate_1)", "(Up bowl_1)", "(Open cabinet_1_top_region)"
ATOMS = [ON, UP, OPEN, "(In bowl_1 cabinet_1_top_region)", "(On plate_1 kitchen_table_left)"]
ATOMS += [
    "(Open cabinet_1)",
    "(Close cabinet_1)",
    "(Close cabinet_1_top_side)",
    "(True)",
    "(False)",
]
NAMED = [f"(Not {ON})", f"(And {ON} {UP})", UP, OPEN, f"(Not (Or {UP} (Not {ON}) {OPEN}))"]
NAMED += [f"(Or (And {UP} {ON}) (And {OPEN} {UP} {ON}))", "(Not (Close cabinet_1))"]


def random_goal(rng, depth=3):
    if not depth or rng.random() < 0.2:
        return rng.choice(ATOMS)
    operator = rng.choice(["And", "Or", "Not"])
    parts = [
        random_goal(rng, depth - 1) for _ in range(1 if operator == "Not" else rng.randint(1, 3))
    ]
    return f"({operator} {' '.join(parts)})"


@pytest.fixture(scope="module")
def suite():
    goals = NAMED + [random_goal(random.Random(seed)) for seed in range(40)]
    specs = [parse_task(with_goal(goal), f"task_{index}") for index, goal in enumerate(goals)]
    return lm.make_suite(specs, engine="fused", protocol="raw", num_starts=1)


def posed(suite, task_id, on_plate=False, lift=0.0, drawer=0.0):
    """The bowl is beside the plate or in it, and the top drawer is out by so many metres."""
    state = suite.reset_to(0, task_id)
    plate = state.qpos[16:19]
    bowl = plate + jax.numpy.array([0, 0.2 * (1 - on_plate), 0.002 + lift])
    qpos = state.qpos.at[9:12].set(bowl).at[23].set(-drawer)
    return suite.simulator.observe(dataclasses.replace(state, qpos=qpos))


@pytest.mark.parametrize("kind", ["sparse", "atoms", "dense"])
def test_a_reward_is_one_exactly_where_the_goal_holds(suite, kind):
    grid = np.meshgrid(np.arange(suite.num_tasks), [0, 1], [0, 0.3], [-0.001, 0.05, 0.15])
    states = jax.vmap(lambda *pose: posed(suite, *pose))(*map(np.ravel, grid))
    rewards = jax.vmap(training.reward_function(suite, kind))(states)
    assert 0.2 < states.success.mean() < 0.8
    np.testing.assert_array_equal(rewards == 1, states.success)
    # With room below 1, so that the goal's logic and no clamp is what is tested.
    assert rewards.min() >= 0 and rewards[~states.success].max() < 0.99
    if kind != "sparse":
        unflagged = dataclasses.replace(states, success=np.zeros_like(states.success))
        shares = jax.vmap(training.reward_function(suite, kind))(unflagged)
        np.testing.assert_array_equal(shares > 0.99, states.success)


def test_atoms_count_as_the_goal_wants_them(suite):
    reward = training.reward_function(suite, "atoms")
    assert reward(posed(suite, 0, on_plate=True)) == 0
    assert reward(posed(suite, 1, on_plate=True)) == 0.5
    assert reward(posed(suite, 4)) == pytest.approx(2 / 3)
    assert reward(posed(suite, 5, drawer=0.15)) == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("task_id", "name", "steps"),
    [(2, "lift", [0, 0.01, 0.02]), (3, "drawer", [0, 0.05, 0.1]), (1, "on_plate", [0, 0.4, 0.7])],
)
def test_the_dense_reward_rises_on_the_way(suite, task_id, name, steps):
    reward = training.reward_function(suite, "dense")
    first, second, third = (reward(posed(suite, task_id, **{name: step})) for step in steps)
    assert 0 < first < second < third < 1


def test_rewards_do_not_load_the_expert():
    script = "import sys, libero_mjx.training.rewards; print(*sys.modules)"
    assert "expert" not in subprocess.check_output([sys.executable, "-c", script], text=True)
