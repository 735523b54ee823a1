import math

import numpy as np
import pytest
from scipy import stats

from socialjax.evaluation import intervals
from socialjax.evaluation.pooling import Scores, macro_average, p_value


def scores(values, name=""):
    """`values` are [seeds, items], and each item is a cluster."""
    seeds, items = np.indices(np.shape(values)).reshape(2, -1).tolist()
    return Scores(np.ravel(values).tolist(), seeds, [f"{name}{item}" for item in items])


@pytest.mark.parametrize("shift", [0, 0.3, -1, 1.5])
def test_p_is_the_paired_t_tests_over_items_and_over_seeds(shift):
    before, after = np.random.default_rng(0).normal([[0], [shift]], size=(2, 30))
    expected = stats.ttest_rel(after, before).pvalue
    assert p_value([scores([after - before])], intervals.mean) == pytest.approx(expected, rel=1e-4)
    by_seed = np.repeat((after - before)[:, None], 4, axis=1)
    assert p_value([scores(by_seed)], intervals.mean) == pytest.approx(expected, rel=1e-4)


def test_p_of_a_rate_is_the_sign_tests_where_all_items_change_and_1_where_none_does():
    assert p_value([scores([[1] * 6])], intervals.paired) == pytest.approx(stats.binomtest(6, 6).pvalue)
    assert p_value([scores([[0] * 6])], intervals.paired) == 1
    assert math.isnan(p_value([scores([[1]])], intervals.paired))


def test_p_is_below_a_twentieth_exactly_where_the_interval_excludes_zero():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(25):
        parts = [scores(rng.choice([-1, 0, 1], (3, n), p=[0.15, 0.5, 0.35]), str(n)) for n in (20, 50)]
        estimate = macro_average(parts, intervals.paired)
        seen.add((p_value(parts, intervals.paired) < 0.05, estimate["low"] > 0 or estimate["high"] < 0))
    assert seen == {(True, True), (False, False)}


def test_benchmarks_weigh_the_same_and_a_copy_adds_no_evidence():
    small, large = scores([[1, 0, 0, 0]], "a"), scores([[1, 1, 1, 0] * 50], "b")
    assert macro_average([small, large], intervals.rate)["mean"] == pytest.approx(0.5)
    one = scores(np.random.default_rng(0).normal(size=(3, 40)))
    alone, twice = (macro_average([one] * copies, intervals.mean) for copies in (1, 2))
    assert (twice["low"], twice["high"]) == pytest.approx((alone["low"], alone["high"]))


@pytest.mark.parametrize("seeds, of_seeds, of_items", [(1, 0, 1), (3, 1, 0), (3, 0.3, 1)])
def test_the_interval_of_the_average_covers_the_truth(seeds, of_seeds, of_items):
    rng, covered = np.random.default_rng(0), []
    for _ in range(2000):
        luck = rng.normal(0, of_seeds, (seeds, 1))  # a seed's, on every benchmark
        parts = [
            scores(level + luck + rng.normal(0, of_items, size) + rng.normal(0, 0.3, (seeds, size)), str(size))
            for level, size in ((-2, 5), (0, 30), (5, 100))
        ]
        estimate = macro_average(parts, intervals.mean)
        covered.append(estimate["low"] < 1 < estimate["high"])
    assert 0.93 <= np.mean(covered) < 1
