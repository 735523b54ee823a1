"""Means with 95% intervals that respect clusters: questions on one story are not independent evidence."""

import math
from collections.abc import Hashable, Sequence
from typing import TypedDict

import numpy as np
from jaxtyping import Int
from scipy import special


class Estimate(TypedDict):
    mean: float
    stderr: float
    low: float
    high: float
    count: int


def mean(values: Sequence[float], clusters: Sequence[Hashable]) -> Estimate:
    """A cluster-robust standard error, and Student's interval on the number of clusters."""
    if not len(values):
        return Estimate(mean=math.nan, stderr=math.nan, low=math.nan, high=math.nan, count=0)
    average = float(np.mean(values))
    residuals = np.bincount(_numbered(clusters), np.asarray(values, float) - average)
    freedom = len(residuals) - 1
    stderr = math.sqrt((residuals**2).sum() * len(residuals) / freedom) / len(values) if freedom else math.nan
    margin = float(special.stdtrit(freedom, 0.975)) * stderr
    return Estimate(mean=average, stderr=stderr, low=average - margin, high=average + margin, count=len(values))


def rate(successes: Sequence[float], clusters: Sequence[Hashable]) -> Estimate:
    """As `mean`, with Wilson's interval at the effective sample size: inside [0, 1], and never of zero width."""
    estimate = mean(successes, clusters)
    if not estimate["count"]:
        return estimate
    p, stderr, z = estimate["mean"], estimate["stderr"], 1.96
    size = min(p * (1 - p) / stderr**2, estimate["count"]) if stderr > 0 else len(set(clusters))
    centre = (p + z**2 / (2 * size)) / (1 + z**2 / size)
    margin = z * math.sqrt(p * (1 - p) / size + z**2 / (4 * size**2)) / (1 + z**2 / size)
    estimate["low"], estimate["high"] = max(centre - margin, 0), min(centre + margin, 1)
    return estimate


def across_seeds(
    values: Sequence[float], seeds: Sequence[Hashable], clusters: Sequence[Hashable], is_rate: bool = False
) -> Estimate:
    """The mean of the seeds' means, with an interval that holds for new seeds and new items at once.

    Seeds and clusters are crossed random effects. The spread of the seeds' means lacks the part of the clusters that
    all seeds share, so that is added, each with the Student quantile of its own degrees of freedom: Satterthwaite's
    pooled ones cover too rarely with three seeds. The interval is never narrower than that of the clusters alone.
    """
    seed, cluster = _numbered(seeds), _numbered(clusters)
    seed_count, cluster_count = len(set(seeds)), len(set(clusters))
    if seed_count < 2:
        return (rate if is_rate else mean)(values, clusters)
    y, sizes = np.asarray(values, float), np.bincount(seed)
    means = np.bincount(seed, y) / sizes
    average, variance = float(means.mean()), float(means.var(ddof=1)) / seed_count
    margin = float(special.stdtrit(seed_count - 1, 0.975)) * math.sqrt(variance)
    if cluster_count > 1:
        weights, centred = 1 / (seed_count * sizes[seed]), y - means[seed]
        of_clusters = (np.bincount(cluster, weights * centred) ** 2).sum() * cluster_count / (cluster_count - 1)
        rest = centred - (np.bincount(cluster, centred) / np.bincount(cluster))[cluster]
        of_cells = (np.bincount(seed * cluster_count + cluster, weights * rest) ** 2).sum()
        of_cells *= seed_count * cluster_count / ((seed_count - 1) * (cluster_count - 1))
        shared, quantile = max(of_clusters - of_cells, 0), special.stdtrit(cluster_count - 1, 0.975)
        margin = math.sqrt(max(margin**2 + quantile**2 * shared, quantile**2 * of_clusters))
        variance = max(variance + shared, of_clusters)
    low, high = average - margin, average + margin
    if is_rate:
        wilson = rate(values, clusters)
        low, high = max(min(low, wilson["low"]), 0), min(max(high, wilson["high"]), 1)
    return Estimate(mean=average, stderr=math.sqrt(variance), low=low, high=high, count=len(values))


def _numbered(names: Sequence[Hashable]) -> Int[np.ndarray, "names"]:
    index = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return np.array([index[name] for name in names], int)


def percent(estimate: Estimate, sign: str = "") -> str:
    average, low, high = (100 * value for value in (estimate["mean"], estimate["low"], estimate["high"]))
    return f"{average:{sign}.1f} [{low:{sign}.1f}, {high:{sign}.1f}]" if estimate["count"] else "none"
