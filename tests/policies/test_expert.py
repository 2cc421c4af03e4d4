import pytest
from helpers import with_goal

import libero_mjx as lm

SHORT = {"engine": "fused", "videos": 0}


@pytest.mark.slow
def test_it_solves_a_task_that_is_in_no_suite(tmp_path):
    goal = "(And (Open cabinet_1_top_region) (On bowl_1 plate_1))"
    text = with_goal(goal).replace("(-0.1 -0.2 0.0 -0.1)", "(-0.2 -0.25 0.1 -0.05)")
    (task := tmp_path / "a.bddl").write_text(text.replace("(0.5 1.0)", "(0 0)"))
    assert lm.evaluate(task, "expert", episodes=4, **SHORT).success_rate >= 0.75


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suite", "least"),
    [("libero_object", 0.9), ("libero_spatial", 0.8), ("libero_goal", 0.8), ("libero_10", 0.6)],
)
def test_it_solves_most_of_a_suite(suite, least):
    assert lm.evaluate(suite, "expert", episodes=2, **SHORT).success_rate >= least
