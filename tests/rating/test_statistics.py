"""Alpha and the intervals, against published examples and on simulated raters."""

import math

import numpy as np
import pytest
from scipy import special

from socialjax.report.rating import statistics
from socialjax.report.rating.statistics import Rating

# Krippendorff's example of four observers and twelve units, as other implementations of alpha quote it.
OBSERVERS = ("123321412...", "1233224125.3", ".3332342251.", "12332441251.")
# lme4's Penicillin (measured by Davies and Goldsmith, 1972): the diameters of six samples on each of 24 plates.
PENICILLIN = """
    27 23 26 23 23 21  27 23 26 23 23 21  25 21 25 24 24 20  26 23 25 23 23 20  25 22 26 22 23 20  24 22 25 23 22 19
    24 20 23 21 22 19  26 22 26 24 24 21  24 21 24 22 22 20  24 21 24 23 22 19  26 23 26 24 24 21  25 22 26 24 24 20
    26 24 26 24 25 22  26 23 26 23 23 20  26 23 25 24 24 22  25 22 25 23 23 20  25 21 24 23 23 20  25 22 24 23 23 19
    24 21 23 21 21 19  26 23 26 24 24 21  25 21 24 22 22 18  25 22 25 22 22 20  24 21 24 22 24 19  24 21 24 22 21 18
"""
STUDIES = 2000  # so that a coverage has a standard error of 0.5 points
# Raters, scenarios, and raters for each item.
SIZES = [(3, 30, 3), (3, 40, 2), (8, 60, 3)]


@pytest.mark.parametrize(("nominal", "published"), [(True, 0.743), (False, 0.849)])
def test_alpha_is_krippendorffs(nominal, published):
    units = [{str(coder): int(x) for coder, x in enumerate(unit) if x != "."} for unit in zip(*OBSERVERS, strict=True)]
    assert statistics.alpha(units, nominal) == pytest.approx(published, abs=5e-4)


def test_alpha_needs_shared_units_and_different_values():
    assert math.isnan(statistics.alpha([{"a": 1}, {"b": 2}], False))
    assert math.isnan(statistics.alpha([{"a": 0, "b": 0}, {"a": 0, "b": 0}, {"a": 3}], False))


def test_the_interval_is_that_of_a_mixed_model():
    """lmer(diameter ~ 1 + (1 | plate) + (1 | sample)) gives 22.9722 and 0.8086, and Satterthwaite's df are 5.487."""
    found = statistics.mean([Rating(int(x), str(n % 6), str(n // 6)) for n, x in enumerate(PENICILLIN.split())])
    assert (found["mean"], found["stderr"]) == pytest.approx((22.9722, 0.8086), abs=1e-4)
    assert found["high"] - found["mean"] == pytest.approx(special.stdtrit(5.487, 0.975) * 0.8086, rel=0.02)


def simulated(sizes, spreads, sources=1):
    """Studies of normal opinions about 0, as ratings by source. A twentieth of the answers is skipped.

    `spreads` are those of the raters and the scenarios, where a single opinion's is 1. With two sources, each rater
    and each scenario also favours one of them, by half as much.
    """
    (raters, scenarios, per_item), rng = sizes, np.random.default_rng(0)
    cells = [((s * per_item + k) % raters, s) for s in range(scenarios) for k in range(per_item)]
    (rater, scenario), names = np.array(cells).T, [(str(r), str(s)) for r, s in cells]

    def effects():
        return rng.normal(0, spreads[0], raters)[rater] + rng.normal(0, spreads[1], scenarios)[scenario]

    for _ in range(STUDIES):
        common = effects()
        opinions = [common + effects() * (sources > 1) / 2 + rng.normal(size=len(cells)) for _ in range(sources)]
        yield [(values, names, rng.random(len(cells)) > 0.05) for values in opinions]


def as_ratings(values, names, kept):
    return [Rating(value, *name) for value, name, keep in zip(values.tolist(), names, kept, strict=True) if keep]


def assert_coverage(estimates, truth):
    coverage = np.mean([estimate["low"] <= truth <= estimate["high"] for estimate in estimates])
    print(f"coverage {coverage:.4f}")
    assert 0.93 <= coverage <= 0.97


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("spreads", [(0.2, 1.5), (0.7, 1.2), (1, 0.5)])
def test_means_cover(sizes, spreads):
    scores = (as_ratings(np.clip(np.round(5 + 1.5 * x), 0, 10), *rest) for ((x, *rest),) in simulated(sizes, spreads))
    assert_coverage(map(statistics.mean, scores), 5)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize(("spreads", "lead"), [((0.1, 0.7), 0), ((0.4, 0.7), 0.4), ((0.4, 1), 1.3)])
def test_win_rates_cover(sizes, spreads, lead):
    ties = np.array([-0.25, 0.25]) - lead  # an opinion between these is a tie
    choices = (as_ratings(np.searchsorted(ties, x) / 2, *rest) for ((x, *rest),) in simulated(sizes, spreads))
    assert_coverage(map(statistics.rate, choices), special.ndtr(-ties / math.hypot(1, *spreads)).mean())


@pytest.mark.parametrize("sizes", [SIZES[0], SIZES[-1]])
def test_differences_cover(sizes):
    studies = simulated(sizes, (0.7, 1.2), sources=2)
    assert_coverage((statistics.difference(as_ratings(*ours), as_ratings(*theirs)) for ours, theirs in studies), 0)


def test_no_interval_has_zero_width():
    same = [Rating(1, rater, str(cluster)) for rater in "abc" for cluster in range(10)]
    assert math.isnan(statistics.mean(same)["low"])
    assert (statistics.rate(same)["low"], statistics.rate(same)["high"]) == pytest.approx((0.7225, 1), abs=1e-4)
    contrary = [Rating((rater + cluster) % 2, str(rater), str(cluster)) for rater in (0, 1) for cluster in range(10)]
    assert math.isnan(statistics.mean(contrary)["low"]) and statistics.rate(contrary)["low"] < 0.3
    assert math.isnan(statistics.mean([Rating(1, "a", "only"), Rating(2, "b", "only")])["low"])


def test_a_difference_from_one_scenario_has_no_interval():
    many = [Rating(5 + cluster % 2, rater, str(cluster)) for rater in "abc" for cluster in range(10)]
    found = statistics.difference([Rating(9, rater, "0") for rater in "abc"], many)
    assert found["mean"] == pytest.approx(3.5) and math.isnan(found["low"]) and math.isnan(found["high"])
