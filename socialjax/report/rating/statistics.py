"""Intervals that hold for new raters and new scenarios at once, and agreement between those who rate.

With R raters and C scenarios, the margin is

    (t(C-1) + (t(R-1) - t(C-1)) w^1.5) sqrt(V),    V = V_raters + V_shared,    w = V_raters / V

V_raters is the squared standard error from the raters' means, and V_shared comes from the covariance of different
raters on one scenario. With one rater, and for a judge, the interval is over scenarios only. Alpha is NLTK's, and has
no interval. The tests hold it to Krippendorff's published example, and the margin to lme4's Penicillin data.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import special

from socialjax.evaluation import intervals
from socialjax.evaluation.intervals import Estimate

_NIL = 1e-9  # rounding alone leaves equal values a spread


class Rating(NamedTuple):
    value: float
    rater: str
    cluster: str


def mean(ratings: Sequence[Rating]) -> Estimate:
    """Raters and clusters are crossed random effects. With one rater the interval is over the clusters alone.

    The variance is that of the raters' means, plus the covariance of different raters within a cluster, which those
    means share and so cannot show. In a full table that is the two-way analysis of variance. Student's quantile moves
    from the clusters' to the raters' with the raters' share of the variance, to the power 1.5: with three raters,
    Satterthwaite's degrees of freedom cover as little as 92%.
    """
    values, clusters = [rating.value for rating in ratings], [rating.cluster for rating in ratings]
    raters, rater = np.unique([rating.rater for rating in ratings], return_inverse=True)
    if len(raters) < 2:
        return intervals.mean(values, clusters)
    names, cluster = np.unique(clusters, return_inverse=True)
    y, count = np.array(values, float), len(values)
    average = float(y.mean())
    if len(names) < 2 or np.ptp(y) < _NIL:
        return Estimate(mean=average, stderr=math.nan, low=math.nan, high=math.nan, count=count)
    shares, means = np.bincount(rater) / count, np.bincount(rater, y) / np.bincount(rater)
    of_raters = float(((shares * (means - average)) ** 2 / (1 - shares)).sum())
    cells = np.zeros((len(raters), len(names)))
    np.add.at(cells, (rater, cluster), (y - means[rater]) / count)
    correction = len(names) / (len(names) - 1)
    of_clusters = float((cells.sum(0) ** 2).sum()) * correction
    shared = max(of_clusters - float((cells**2).sum()) * correction, 0) / (1 - float(shares @ shares))
    # A few raters' means may coincide by chance, which would leave no width at all.
    variance = max(of_raters + shared, of_clusters / 4, _NIL**2)
    # One who gave few of the ratings counts as part of a rater.
    few, many = special.stdtrit([max(1 / (shares @ shares) - 1, 1), len(names) - 1], 0.975)
    margin = float(many + (few - many) * (of_raters / variance) ** 1.5) * math.sqrt(variance)
    margin = margin if variance > _NIL**2 else math.nan
    return Estimate(mean=average, stderr=math.sqrt(variance), low=average - margin, high=average + margin, count=count)


def rate(ratings: Sequence[Rating]) -> Estimate:
    """As `mean`, for values from 0 to 1, with Wilson's interval at the size that gives the same margin."""
    estimate = mean(ratings)
    if not ratings:
        return estimate
    p = estimate["mean"]
    if intervals.has_interval(estimate):
        spread = (estimate["high"] - p) ** 2 / (p * (1 - p))  # z² / n
    else:
        spread = 1.96**2 / len({rating.cluster for rating in ratings})
    centre, margin = p + spread / 2, math.sqrt(spread * p * (1 - p) + spread**2 / 4)
    estimate["low"] = max((centre - margin) / (1 + spread), 0)
    estimate["high"] = min((centre + margin) / (1 + spread), 1)
    return estimate


def difference(ours: Sequence[Rating], theirs: Sequence[Rating]) -> Estimate:
    """Of two means. What a rater or a cluster adds to both cancels, so the interval is that of a paired change."""
    if not (ours and theirs):
        return mean([])
    means = [float(np.mean([rating.value for rating in group])) for group in (ours, theirs)]
    count, change = len(ours) + len(theirs), means[0] - means[1]
    influences = [
        rating._replace(value=change + sign * (rating.value - average) * count / len(group))
        for group, average, sign in zip((ours, theirs), means, (1, -1), strict=True)
        for rating in group
    ]
    estimate = mean(influences)
    # The residuals of a single cluster sum to nothing, so that its mean would pass for exact.
    if any(len({rating.cluster for rating in group}) < 2 for group in (ours, theirs)):
        estimate["stderr"] = estimate["low"] = estimate["high"] = math.nan
    return estimate


def alpha(units: Sequence[Mapping[str, float]], nominal: bool) -> float:
    """Krippendorff's, from each unit's values by coder. NaN where no unit has two values, or all values are one."""
    from nltk.metrics import AnnotationTask, binary_distance, interval_distance  # takes seconds

    # The cost grows with the square of the number of distinct values, and a judge in JAX repeats none.
    codes = [
        (coder, number, round(value, 2))
        for number, unit in enumerate(units)
        for coder, value in unit.items()
        if len(unit) > 1
    ]
    if len({value for *_, value in codes}) < 2:
        return math.nan
    return float(AnnotationTask(codes, binary_distance if nominal else interval_distance).alpha())


def correlation(pairs: Sequence[tuple[float, float]]) -> float:
    """Pearson's. NaN with fewer than three pairs, or where one side never varies."""
    columns: Float[np.ndarray, "2 pairs"] = np.array(pairs, float).T
    return float(np.corrcoef(columns)[0, 1]) if len(pairs) > 2 and np.ptp(columns, axis=1).min() > _NIL else math.nan
