import numpy as np
import pytest

import libero_mjx as lm
from libero_mjx.evaluation import lifelong


def test_the_metrics_of_a_worked_example():
    curves = (0, 0.8, 0.6), (0, 0.2, 0.4), (1, 0.5, 0.5)
    matrix = np.array([[0.8, np.nan, np.nan], [0.4, 0.4, np.nan], [0.2, 0.1, 1]])
    results = lifelong.LifelongResults(("a", "b", "c"), curves, matrix)
    assert results.forward_transfer == pytest.approx((1.6 / 3 + 0.2 + 1) / 3)
    assert results.negative_backward_transfer == pytest.approx((0.5 + 0.3) / 3)
    assert results.auc == pytest.approx(((1.6 / 3 + 0.6) / 3 + 0.3 / 2 + 1) / 3)


@pytest.mark.slow
def test_the_best_policy_of_each_task_is_kept_and_tried_on_earlier_ones():
    tasks, given = ["libero_goal/7", "libero_goal/8"], []
    expert = lm.expert(lm.make_suite(tasks, engine="cpu"))

    def act(task_id, memory, state, key):
        memory, action = expert.act(None, memory, state, key)
        return memory, action * (state.task_id == task_id)

    def learn(task_id, kept):
        given.append(kept and kept.params)
        return [lm.Policy(act, expert.init, params=knows) for knows in (-1, task_id, -1)]

    results = lm.evaluate_lifelong(tasks, learn, episodes=2, max_steps=110, engine="cpu")
    assert given == [None, 0] and results.curves == ((0, 1, 0), (0, 1, 0))
    np.testing.assert_array_equal(results.matrix, [[1, np.nan], [0, 1]])


def test_a_suite_is_learnt_in_the_order_that_is_asked_for():
    with pytest.raises(lm.LiberoError, match=lm.get_suite_task_names("libero_goal")[4]):
        lm.evaluate_lifelong("libero_goal", lambda task_id, kept: [], task_order_index=1)
