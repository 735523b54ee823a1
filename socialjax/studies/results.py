"""A study's table and plot. The seed is the unit, and a difference is paired by seed."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from socialjax.evaluation import intervals
from socialjax.evaluation.intervals import Estimate
from socialjax.report.plots import STYLE
from socialjax.report.tables import ABSENT, CLEAR, Cell, Table
from socialjax.studies.running import Measured
from socialjax.studies.study import Study

_LOOKS = (("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D"))  # Okabe and Ito's colours


def advantage(study: Study, measured: Measured, point: float, variant: str, measure: str = "") -> Estimate:
    """The method less `variant`, by default in the first measure."""
    method, measure = next(iter(study.variants)), measure or _measures(measured)[0]
    ours, theirs = (_by_seed(study, measured, point, name, measure) for name in (method, variant))
    seeds = [seed for seed in ours if seed in theirs]
    return intervals.mean([ours[seed] - theirs[seed] for seed in seeds], seeds)


def table(study: Study, measured: Measured) -> Table:
    method, measures = next(iter(study.variants)), _measures(measured)
    rows, gaps = [], []
    for point in study.points:
        for variant in study.variants:
            values = [_by_seed(study, measured, point, variant, measure) for measure in measures]
            first, *others = (_cell(intervals.mean(list(own.values()), list(own))) for own in values)
            leads = [
                Cell("") if variant == method else _cell(advantage(study, measured, point, variant, measure), "+")
                for measure in (measures[0], *study.costs)
            ]
            gaps += [
                f"{variant} at {point:g} has {measure} on only {len(own)} of the seeds."
                for measure, own in zip(measures, values, strict=True)
                if 0 < len(own) < len(study.seeds)
            ]
            rows.append([Cell(f"{point:g}"), Cell(variant), first, *leads, *(c._replace(interval="") for c in others)])
    costs = [f"{method}'s further {measure}" for measure in study.costs]
    header = [study.dial, "variant", measures[0], f"advantage of {method}", *costs, *measures[1:]]
    notes = [
        f"Means over the seeds {', '.join(map(str, study.seeds))}, with Student's 95% intervals where seeds differ.",
        f"The advantage is paired by seed, and {CLEAR} marks one whose interval excludes 0.",
        *gaps,
    ]
    return Table("Along the dial", header, rows, notes, labels=header[:2])


def plot(study: Study, measured: Measured) -> bytes:
    method, places = next(iter(study.variants)), np.arange(len(study.points))
    shown = [variant for variant in study.variants if variant in study.simpler and variant != method]
    with matplotlib.rc_context(STYLE):
        figure = Figure((6, 3.2), layout="constrained")
        axes = figure.subplots()
        axes.axhline(0, color="#777777", linewidth=0.8)
        for index, variant in enumerate(shown):
            estimates = [advantage(study, measured, point, variant) for point in study.points]
            means, margins = [e["mean"] for e in estimates], [e["high"] - e["mean"] for e in estimates]
            colour, marker = _LOOKS[index % len(_LOOKS)]
            beside = places + 0.06 * (index - (len(shown) - 1) / 2)
            axes.errorbar(beside, means, margins, color=colour, marker=marker, capsize=2, label=f"over {variant}")
        axes.set_xticks(places, [f"{point:g}" for point in study.points])
        axes.set(xlim=(-0.5, len(places) - 0.5), xlabel=study.dial, ylabel=f"advantage in {_measures(measured)[0]}")
        axes.set_title(f"The advantage of {method}, with 95% intervals paired over {len(study.seeds)} seeds")
        if shown:
            figure.legend(loc="outside right center")
        figure.savefig(picture := io.BytesIO(), format="png", dpi=160)
    return picture.getvalue()


def _measures(measured: Measured) -> Sequence[str]:
    return list(dict.fromkeys(measure for values in measured.values() for measure in values))


def _by_seed(study: Study, measured: Measured, point: float, variant: str, measure: str) -> dict[int, float]:
    values = {seed: measured[point, variant, seed].get(measure) for seed in study.seeds}
    return {seed: value for seed, value in values.items() if value is not None}


def _cell(estimate: Estimate, sign: str = "") -> Cell:
    if not estimate["count"]:
        return Cell(ABSENT)
    interval = f"[{estimate['low']:{sign}z.2f}, {estimate['high']:{sign}z.2f}]"
    is_clear = bool(sign) and (estimate["low"] > 0 or estimate["high"] < 0)
    text = f"{estimate['mean']:{sign}z.2f}"
    return Cell(text, interval if intervals.has_interval(estimate) else "", CLEAR if is_clear else "", is_number=True)
