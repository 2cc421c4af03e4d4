import numpy as np
import pytest
import scipy.stats

import libero_mjx as lm
from libero_mjx.evaluation.lifelong import LifelongResults
from libero_mjx.evaluation.results.statistics import bootstrap_mean, mcnemar, paired, wilson


@pytest.mark.parametrize("trials", [1, 7, 50, 500])
def test_wilson_intervals_are_scipys(trials):
    for successes in {0, 1, trials // 3, trials - 1, trials}:
        expected = scipy.stats.binomtest(successes, trials).proportion_ci(method="wilson")
        assert wilson(successes, trials) == pytest.approx(tuple(expected), abs=1e-12)


@pytest.mark.parametrize(("gains", "losses"), [(0, 1), (3, 3), (2, 11), (40, 25), (700, 790)])
def test_mcnemar_is_scipys_exact_binomial_test(gains, losses):
    expected = scipy.stats.binomtest(gains, gains + losses).pvalue
    assert mcnemar(gains, losses) == pytest.approx(expected, rel=1e-9)


def test_bootstrap_intervals_are_scipys_within_resampling_noise():
    rng = np.random.default_rng(1)
    # The strata differ so much that stratifying must narrow the interval.
    groups = [rng.choice([-1, 0, 1], 300, p=p) for p in ((0.8, 0.2, 0), (0, 0.3, 0.7))]
    values, strata = np.hstack(groups).tolist(), ["a"] * 300 + ["b"] * 300

    def scipys(*samples):
        def mean(*parts, axis):
            return np.concatenate(parts, axis).mean(axis)

        return tuple(scipy.stats.bootstrap(samples, mean, method="percentile").confidence_interval)

    plain, stratified = bootstrap_mean(values), bootstrap_mean(values, strata)
    assert plain == pytest.approx(scipys(values), abs=0.01)
    assert stratified == pytest.approx(scipys(*groups), abs=0.006)
    assert np.ptp(stratified) < 0.6 * np.ptp(plain)
    assert bootstrap_mean(values[::-1]) == plain


def test_paired_outcomes_on_a_case_worked_by_hand():
    row = paired([(True, True)] * 5 + [(True, False)] * 3 + [(False, True), (False, False)])
    counts = [row[key] for key in ("preserved", "regressions", "gains", "persistent_failures")]
    assert counts == [5, 3, 1, 1]
    assert (row["first_rate"], row["second_rate"], row["gap"]) == (0.8, 0.6, -0.2)
    assert (row["conditional_regression"], row["mcnemar_p"]) == (3 / 8, 2 * 5 / 16)


def test_what_is_undefined_is_none():
    row = paired([(False, False)])
    assert row["conditional_regression"] is row["mcnemar_p"] is wilson(0, 0) is None


def test_lifelong_metrics_on_a_case_worked_by_hand():
    curves = (0, 0.8, 0.4), (0.2, 0.4, 0.6), (0.9, 0.1, 0.1)
    matrix = np.array([[0.8, np.nan, np.nan], [0.5, 0.6, np.nan], [0.1, 0.4, 0.9]])
    results = LifelongResults(("a", "b", "c"), curves, matrix)
    # After its best, a curve stays there: the means are 1.6 / 3, 0.4 and 0.9.
    assert results.forward_transfer == pytest.approx((1.6 / 3 + 0.4 + 0.9) / 3)
    assert results.negative_backward_transfer == pytest.approx((0.5 + 0.2) / 3)
    assert results.auc == pytest.approx(((1.6 / 3 + 0.6) / 3 + 0.4 + 0.9) / 3)


def test_splits_are_hylos():
    standard = lm.benchmark_splits(n_validation=2, n_heldout=3)
    assert standard == {"train": (), "validation": (0, 1), "heldout": (2, 3, 4)}
    rsi = lm.benchmark_splits("rsi", replicates=2, rsi_bounds=(1, 3, 4), gate_looks=3)
    assert (rsi["search"], rsi["search_val"], rsi["gate"]) == ((0, 50), (1, 2, 51, 52), (3, 53))
    assert (rsi["gate_r1"], rsi["gate_r2"], len(rsi["heldout"])) == ((103,), (153,), 92)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_validation": 26}, "is 51, and there are 50 starts"),
        ({"scheme": "rs"}, "Unknown scheme 'rs'"),
        ({"scheme": "rsi", "rsi_bounds": (3, 2, 9)}, "three rising numbers"),
    ],
)
def test_wrong_splits_are_refused(options, message):
    with pytest.raises(lm.LiberoError, match=message):
        lm.benchmark_splits(**options)


def test_mcnemar_takes_counts_of_any_size():
    # The normal approximation with a continuity correction, at z = 399 / sqrt(65,000).
    assert mcnemar(32_300, 32_700) == pytest.approx(0.11758, abs=1e-4)
