"""Means with 95% intervals that respect clusters: questions on one story are not independent evidence."""

import math
from collections.abc import Hashable, Sequence
from typing import Protocol, TypedDict

import numpy as np
from jaxtyping import Int
from scipy import special


class Estimate(TypedDict):
    mean: float
    stderr: float
    low: float
    high: float
    count: int


TAIL = 0.025  # the chance that the truth lies beyond one end. Only a p-value asks for another.


class Estimator(Protocol):
    def __call__(self, values: Sequence[float], clusters: Sequence[Hashable], /, *, tail: float = TAIL) -> Estimate: ...


def mean(values: Sequence[float], clusters: Sequence[Hashable], *, tail: float = TAIL) -> Estimate:
    """A cluster-robust standard error, and Student's interval on the number of clusters.

    One cluster, or several that all agree, say nothing of the spread. Then there is no interval, and its ends are NaN.
    """
    if not len(values):
        return Estimate(mean=math.nan, stderr=math.nan, low=math.nan, high=math.nan, count=0)
    average = float(np.mean(values))
    residuals = np.bincount(_numbered(clusters), np.asarray(values, float) - average)
    freedom = len(residuals) - 1
    stderr = math.sqrt((residuals**2).sum() * len(residuals) / freedom) / len(values) if freedom else math.nan
    margin = _unless_nil(float(special.stdtrit(freedom, 1 - tail)) * stderr, values)
    return Estimate(mean=average, stderr=stderr, low=average - margin, high=average + margin, count=len(values))


def rate(successes: Sequence[float], clusters: Sequence[Hashable], *, tail: float = TAIL) -> Estimate:
    """As `mean`, with Wilson's interval at the effective sample size: inside [0, 1], and never of zero width."""
    estimate = mean(successes, clusters)
    if not estimate["count"]:
        return estimate
    p, stderr, z = estimate["mean"], estimate["stderr"], round(float(special.ndtri(1 - tail)), 2)  # the customary 1.96
    size = min(p * (1 - p) / stderr**2, estimate["count"]) if has_interval(estimate) else len(set(clusters))
    centre = (p + z**2 / (2 * size)) / (1 + z**2 / size)
    margin = z * math.sqrt(p * (1 - p) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
    estimate["low"], estimate["high"] = max(centre - margin, 0), min(centre + margin, 1)
    return estimate


def paired(changes: Sequence[float], clusters: Sequence[Hashable], *, tail: float = TAIL) -> Estimate:
    """As `mean`, for changes in a rate, which lie between -1 and 1. Runs that agree on every item still get a width.

    The interval allows for as large a share of clusters, changed either way, as a sample of this size could have
    missed altogether: Clopper and Pearson's bound, which is 3.6% for 100 clusters.
    """
    estimate = mean(changes, clusters, tail=tail)
    if (count := len(set(clusters))) > 1:
        average, missed = estimate["mean"], 1 - tail ** (1 / count)
        estimate["low"] = float(np.fmin(estimate["low"], average - missed * (1 + average)))
        estimate["high"] = float(np.fmax(estimate["high"], average + missed * (1 - average)))
    return estimate


def across_seeds(
    values: Sequence[float],
    seeds: Sequence[Hashable],
    clusters: Sequence[Hashable],
    of_items: Estimator = mean,
    tail: float = TAIL,
) -> Estimate:
    """The mean of the seeds' means, with an interval that holds for new seeds and new items at once.

    Seeds and clusters are crossed random effects. The spread of the seeds' means lacks the part of the clusters that
    all seeds share, so that is added, each with the Student quantile of its own degrees of freedom: Satterthwaite's
    pooled ones cover too rarely with three seeds. The interval is never narrower than that of the clusters alone,
    for which `of_items` is `mean`, `rate` or `paired`.
    """
    seed, cluster = _numbered(seeds), _numbered(clusters)
    seed_count, cluster_count = len(set(seeds)), len(set(clusters))
    if seed_count < 2:
        return of_items(values, clusters, tail=tail)
    y, sizes = np.asarray(values, float), np.bincount(seed)
    means = np.bincount(seed, y) / sizes
    average, variance = float(means.mean()), float(means.var(ddof=1)) / seed_count
    margin = float(special.stdtrit(seed_count - 1, 1 - tail)) * math.sqrt(variance)
    if cluster_count > 1:
        weights, centred = 1 / (seed_count * sizes[seed]), y - means[seed]
        of_clusters = (np.bincount(cluster, weights * centred) ** 2).sum() * cluster_count / (cluster_count - 1)
        rest = centred - (np.bincount(cluster, centred) / np.bincount(cluster))[cluster]
        of_cells = (np.bincount(seed * cluster_count + cluster, weights * rest) ** 2).sum()
        of_cells *= seed_count * cluster_count / ((seed_count - 1) * (cluster_count - 1))
        shared, quantile = max(of_clusters - of_cells, 0), special.stdtrit(cluster_count - 1, 1 - tail)
        margin = math.sqrt(max(margin**2 + quantile**2 * shared, quantile**2 * of_clusters))
        variance = max(variance + shared, of_clusters)
    margin = _unless_nil(margin, values)
    low, high = average - margin, average + margin
    if of_items is not mean:
        least = of_items(values, clusters, tail=tail)
        low, high = float(np.fmin(low, least["low"])), float(np.fmax(high, least["high"]))
    if of_items is rate:
        low, high = max(low, 0), min(high, 1)
    return Estimate(mean=average, stderr=math.sqrt(variance), low=low, high=high, count=len(values))


def has_interval(estimate: Estimate) -> bool:
    return estimate["low"] is not None and not math.isnan(estimate["low"])  # NaN comes back from a file as None


def _unless_nil(margin: float, values: Sequence[float]) -> float:
    """Rounding alone leaves equal values a margin."""
    return margin if margin > 1e-12 * float(np.abs(values).max()) else math.nan


def _numbered(names: Sequence[Hashable]) -> Int[np.ndarray, "names"]:
    index = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return np.array([index[name] for name in names], int)


def percent(estimate: Estimate, sign: str = "") -> str:
    if not estimate["count"]:
        return "none"
    average = f"{100 * estimate['mean']:{sign}.1f}"
    if not has_interval(estimate):
        return average
    return f"{average} [{100 * estimate['low']:{sign}.1f}, {100 * estimate['high']:{sign}.1f}]"
