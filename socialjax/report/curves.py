"""Training curves: each metric against its step, averaged over seeds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from socialjax.report.comparison import Comparison
from socialjax.report.measures import reward_label
from socialjax.report.runs import RunRecord
from socialjax.report.variants import Variant

# Paul Tol's muted colours, which colour-blind readers tell apart, after a near-black for the reference.
_COLOURS = (
    "#1F2933",
    "#CC6677",
    "#44AA99",
    "#C9A227",
    "#332288",
    "#5DADE2",
    "#AA4499",
    "#117733",
    "#882255",
    "#999933",
)
_POINTS = 40  # of a curve, at most: neighbouring steps are averaged
_GATE = {"gate/goal": "share of groups gated to the goal", "gate/variance": "variance at the gate"}
_HEALTH = {
    "length": "tokens a sample",
    "truncated": "truncated samples",
    "flat_groups": "flat groups",
    "missing_rewards": "missing rewards",
    "kl": "KL from the start",
    "entropy": "entropy",
}
_EARLIER = {
    ("sft", "loss"): "warm start: loss",
    ("heads", "loss"): "reward model: loss",
    ("heads", "pair_accuracy"): "reward model: pair accuracy",
}

Points = Float[np.ndarray, "point"]


class Curve(NamedTuple):
    row: int  # of the comparison
    steps: Points
    mean: Points
    low: Points  # of the seeds
    high: Points


class Panel(NamedTuple):
    title: str
    curves: Sequence[Curve]


def colour(row: int) -> str:
    return _COLOURS[row % len(_COLOURS)]


def dashed(row: int) -> bool:
    return row // len(_COLOURS) % 2 == 1


def panels(comparison: Comparison) -> dict[str, list[Panel]]:
    """By heading. A run by itself has one curve in each."""
    variants = [row.variant for row in comparison.rows][: 1 if comparison.run else None]
    steps = [line for variant in variants for run in variant.runs.values() for line in run.steps("grpo")]
    names = dict.fromkeys(name for line in steps for name in line)
    validated = {name: name.replace("/", ": ").replace("_", " ") for name in names if name.startswith("validation/")}
    rewards = {name: reward_label(name) for name in names if name.partition("/")[0] == "reward"}
    headings = {
        "Validation, the reward and its terms": _of_grpo(validated | rewards | _GATE),
        "The health of GRPO": _of_grpo(_HEALTH),
        "Before GRPO": _EARLIER,
    }
    found = {
        heading: [Panel(title, curves) for key, title in titles.items() if (curves := _curves(variants, *key))]
        for heading, titles in headings.items()
    }
    return {heading: own for heading, own in found.items() if own}


def validation(comparison: Comparison) -> list[Curve]:
    """Of the headline measure."""
    metric = f"validation/{comparison.headline.name.replace(' ', '_')}"
    return _curves([row.variant for row in comparison.rows], "grpo", metric)


def _of_grpo(titles: dict[str, str]) -> dict[tuple[str, str], str]:
    return {("grpo", name): title for name, title in titles.items()}


def _curves(variants: Sequence[Variant], stage: str, name: str) -> list[Curve]:
    curves = []
    for row, variant in enumerate(variants):
        # Seeds that broke off would make the mean jump, so they are drawn only where none has finished.
        runs = [run for run in variant.runs.values() if run.evaluations] or list(variant.runs.values())
        runs = [run for run in runs if run.gated or name != "gate/goal"]
        if curve := _curve(row, runs, stage, name):
            curves.append(curve)
    return curves


def _curve(row: int, runs: Sequence[RunRecord], stage: str, name: str) -> Curve | None:
    logged = [{x["step"]: x[name] for x in run.steps(stage) if x.get(name) is not None} for run in runs]
    if not (steps := sorted({step for own in logged for step in own})):
        return None
    width = math.ceil(len(steps) / _POINTS)
    points = []
    for start in range(0, len(steps), width):
        near = steps[start : start + width]
        seeds = [values for own in logged if (values := [own[step] for step in near if step in own])]
        means = [sum(values) / len(values) for values in seeds]
        points.append((sum(near) / len(near), sum(means) / len(means), min(means), max(means)))
    return Curve(row, *np.array(points).T)
