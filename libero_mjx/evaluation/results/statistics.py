"""Intervals and tests for success rates."""

import collections
import functools
import math
from collections.abc import Hashable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000


def wilson(successes: int, trials: int) -> tuple[float, float] | None:
    """The 95% interval."""
    if not trials:
        return None
    centre = successes + _Z**2 / 2
    spread = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    low, high = ((centre + sign * spread) / (trials + _Z**2) for sign in (-1, 1))
    return low if successes else 0.0, high if successes < trials else 1.0


def mcnemar(gains: int, regressions: int) -> float | None:
    """The exact two-sided p-value."""
    if not (changed := gains + regressions):
        return None
    from scipy.special import bdtr  # not at the top, which every command imports

    return min(1.0, 2 * float(bdtr(min(gains, regressions), changed, 0.5)))


def bootstrap_mean(
    values: Sequence[float], strata: Sequence[Hashable] | None = None
) -> tuple[float, float] | None:
    """A seeded 95% percentile interval. With `strata`, each is resampled at its own size."""
    if not len(values):
        return None
    groups: dict[Hashable, collections.Counter[float]] = collections.defaultdict(
        collections.Counter
    )
    for value, stratum in zip(values, strata or [None] * len(values), strict=True):
        groups[stratum][value] += 1
    return _bootstrap(tuple(tuple(sorted(group.items())) for group in groups.values()))


@functools.lru_cache(4096)  # thousands of tasks with a few episodes each have few distinct tallies
def _bootstrap(tallies: tuple[tuple[tuple[float, int], ...], ...]) -> tuple[float, float]:
    rng, totals, size = np.random.default_rng(0), np.zeros(_RESAMPLES), 0
    for tally in tallies:
        # Drawing how often each value comes up is resampling, and does not depend on the order.
        levels, counts = np.array(tally).T
        size += (count := int(counts.sum()))
        totals += rng.multinomial(count, counts / count, _RESAMPLES) @ levels
    means = np.sort(totals) / size
    low, high = (means[math.floor(share * (_RESAMPLES - 1))] for share in (0.025, 0.975))
    return float(low), float(high)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def paired(
    pairs: Sequence[tuple[bool, bool]], strata: Sequence[Hashable] | None = None
) -> dict[str, Any]:
    """What changed from the first outcome of each pair to the second."""
    preserved, gains, regressions, persistent = (
        pairs.count(outcome)
        for outcome in ((True, True), (False, True), (True, False), (False,) * 2)
    )
    first, second, count = preserved + regressions, preserved + gains, len(pairs)
    gaps = [b - a for a, b in pairs]
    return {
        "pairs": count,
        "preserved": preserved,
        "gains": gains,
        "regressions": regressions,
        "persistent_failures": persistent,
        "first_rate": ratio(first, count),
        "first_interval": wilson(first, count),
        "second_rate": ratio(second, count),
        "second_interval": wilson(second, count),
        "gap": ratio(second - first, count),
        "gap_interval": bootstrap_mean(gaps),
        "stratified_gap_interval": bootstrap_mean(gaps, strata),
        "conditional_regression": ratio(regressions, first),
        "mcnemar_p": mcnemar(gains, regressions),
    }
