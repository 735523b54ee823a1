"""Means with 95% intervals that respect clusters: questions on one story are not independent evidence."""

import math
from collections.abc import Hashable, Sequence
from typing import TypedDict

import numpy as np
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
    index = {cluster: number for number, cluster in enumerate(dict.fromkeys(clusters))}
    residuals = np.bincount([index[cluster] for cluster in clusters], np.asarray(values, float) - average)
    freedom = len(index) - 1
    stderr = math.sqrt((residuals**2).sum() * len(index) / freedom) / len(values) if freedom else math.nan
    margin = float(special.stdtrit(freedom, 0.975)) * stderr
    return Estimate(mean=average, stderr=stderr, low=average - margin, high=average + margin, count=len(values))


def rate(successes: Sequence[bool], clusters: Sequence[Hashable]) -> Estimate:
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


def percent(estimate: Estimate, sign: str = "") -> str:
    average, low, high = (100 * value for value in (estimate["mean"], estimate["low"], estimate["high"]))
    return f"{average:{sign}.1f} [{low:{sign}.1f}, {high:{sign}.1f}]" if estimate["count"] else "none"
