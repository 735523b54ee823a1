"""Signs that training has taught something other than the task.

The reward has risen while the score fell if both least-squares slopes are clear by their 95% intervals, over all of
GRPO or its later half, or if the reward rose and the test score clearly fell. Social-R1's curriculum raises the reward
by itself. Answers are nearly all the same if 95% of 20 or more are, unless they are right.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from socialjax.evaluation.intervals import Estimate
from socialjax.report.measures import Line, Measure
from socialjax.report.runs import RunRecord
from socialjax.report.variants import Seed, Variant

_FEWEST_POINTS = 4  # for a trend
_VALIDATION = "validation/"


def alarms(variant: Variant, headline: Measure, gain: Estimate | None) -> list[str]:
    """`gain` is on the test set, over the model that GRPO started from."""
    trained = {
        seed: run for seed, run in variant.runs.items() if not run.evaluations or run.evaluations[variant.stage].trained
    }
    found = {seed: _parting(run, headline, bool(gain and gain["high"] < 0)) for seed, run in trained.items()}
    repeated = {seed: scored.one_answer for seed, scored in variant.scored.items()}
    return [_of_seed(seed) + alarm for own in (found, repeated) for seed, alarm in own.items() if alarm]


def _of_seed(seed: Seed) -> str:
    return "" if seed is None else f"in seed {seed}, "


def _parting(run: RunRecord, headline: Measure, test_fell: bool) -> str:
    """Looks at the later half too, since a reward that is pushed too far helps first and harms later."""
    steps = run.steps("grpo")
    logged = [name for line in steps for name in line if name.startswith(_VALIDATION)]
    metric = _VALIDATION + headline.name.replace(" ", "_")
    metric = logged[0] if logged and metric not in logged else metric  # an unfinished run has no headline yet
    for span in (steps, steps[len(steps) // 2 :]):
        if _trend(span, "reward") > 0:
            rose = f"from step {span[0]['step']} to {span[-1]['step']} the training reward rose"
            if _trend(span, metric) < 0:
                return f"{rose} while the {metric.removeprefix(_VALIDATION)} in validation fell"
            if test_fell and span is steps and run.evaluations:
                return f"{rose} while the {headline.name} on the test set fell"
    return ""


def _trend(steps: Sequence[Line], metric: str) -> int:
    """The sign of the least-squares slope, or 0 where its 95% interval holds 0."""
    points = np.array([(line["step"], line[metric]) for line in steps if line.get(metric) is not None])
    if len(points) < _FEWEST_POINTS or not np.ptp(points, axis=0).all():
        return 0
    r, freedom = np.corrcoef(points.T)[0, 1], len(points) - 2
    is_clear = abs(r) * math.sqrt(freedom) > special.stdtrit(freedom, 0.975) * math.sqrt(max(1 - r**2, 0))
    return int(np.sign(r)) if is_clear else 0
