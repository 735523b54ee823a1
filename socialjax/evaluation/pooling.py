"""The macro average of several benchmarks, and p-values that agree with the intervals."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from socialjax.evaluation import intervals
from socialjax.evaluation.intervals import TAIL, Estimate, Estimator

SMALLEST_P = 1e-12  # below it the quantiles lose their digits


class Scores(NamedTuple):
    """Of one benchmark, with an entry for each seed and item."""

    values: Sequence[float]
    seeds: Sequence[Hashable]
    clusters: Sequence[Hashable]


def macro_average(benchmarks: Sequence[Scores], of_items: Estimator, tail: float = TAIL) -> Estimate:
    """Each benchmark weighs the same, and all have the same seeds. Of one benchmark it is `across_seeds`.

    Each item's departure from its benchmark's mean is scaled to its weight, and all go through `across_seeds` together,
    so what benchmarks share, a seed or a story, does not average out. The interval is never narrower than the
    benchmarks' own intervals over items, added in squares: a small benchmark has few degrees of freedom.
    """
    if len(benchmarks) == 1:
        return intervals.across_seeds(*benchmarks[0], of_items, tail)
    values: list[float] = []
    seeds: list[Hashable] = []
    clusters: list[Hashable] = []
    for seed in dict.fromkeys(benchmarks[0].seeds):
        rows = [[row for row, own in enumerate(scores.seeds) if own == seed] for scores in benchmarks]
        parts = [np.asarray(scores.values, float)[own] for scores, own in zip(benchmarks, rows, strict=True)]
        average, size = np.mean([part.mean() for part in parts]), sum(map(len, parts))
        values += np.concatenate([average + (x - x.mean()) * size / (len(parts) * len(x)) for x in parts]).tolist()
        seeds += [seed] * size
        clusters += [scores.clusters[row] for scores, own in zip(benchmarks, rows, strict=True) for row in own]
    estimate = intervals.across_seeds(values, seeds, clusters, intervals.mean, tail)
    alone = [of_items(scores.values, scores.clusters, tail=tail) for scores in benchmarks]
    below = math.hypot(*(own["mean"] - own["low"] for own in alone)) / len(alone)
    above = math.hypot(*(own["high"] - own["mean"] for own in alone)) / len(alone)
    low, high = np.fmin(estimate["low"], estimate["mean"] - below), np.fmax(estimate["high"], estimate["mean"] + above)
    if not all(map(intervals.has_interval, alone)):
        low = high = math.nan
    elif of_items is intervals.rate:
        low, high = max(low, 0), min(high, 1)
    estimate["low"], estimate["high"] = float(low), float(high)
    return estimate


def p_value(changes: Sequence[Scores], of_items: Estimator) -> float:
    """Two-sided, for no change in the macro average: the level at which its interval just touches 0. NaN without one.

    So it is below 0.05 exactly where the 95% interval excludes 0.
    """

    def clearance(log_p: float) -> float:
        estimate = macro_average(changes, of_items, math.exp(log_p) / 2)
        return max(estimate["low"], -estimate["high"])

    if not intervals.has_interval(macro_average(changes, of_items)):
        return math.nan
    lowest, highest = math.log(SMALLEST_P), math.log(0.999)
    if clearance(lowest) >= 0:
        return SMALLEST_P
    return math.exp(optimize.brentq(clearance, lowest, highest, xtol=1e-7)) if clearance(highest) > 0 else 1.0
