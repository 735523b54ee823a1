"""A figure for each analysis of `socialjax eval`. Bands and whiskers are 95% intervals."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from socialjax.evaluation.analyses import Analysis
from socialjax.evaluation.intervals import Estimate
from socialjax.runtime import hosts
from socialjax.runtime.paths import AnyPath, make_folder
from socialjax.runtime.text import printable

_BLUE, _ORANGE, _GREY = "#0072B2", "#D55E00", "#777777"  # Okabe and Ito's, which colour-blind readers tell apart
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name from outside may hold dollar signs
    "text.usetex": False,
    "font.size": 9,
    "figure.titlesize": 10,
    "figure.constrained_layout.wspace": 0.06,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "lines.markersize": 4,
}
_MENTIONS = {
    "letter": ("option's letter", _ORANGE, "s-"),
    "text": ("option's text", _BLUE, "o-"),
    "reference": ("option's text in the reference reasoning", _GREY, "--"),
}


def save_analyses(analyses: Mapping[str, Analysis], folder: AnyPath) -> list[AnyPath]:
    """Writes NAME.png for each analysis given, and removes the others', which would show older results."""
    figures = {"mentions": _mentions, "stages": _stages, "distractors": _distractors, "twins": _twins}
    paths = {name: folder / f"{name}.png" for name in figures}

    def write() -> None:
        for name, path in paths.items():
            path.unlink(missing_ok=True)
            if name in analyses:
                make_folder(folder)
                with matplotlib.rc_context(STYLE), path.open("wb") as file:
                    figures[name](analyses[name]).savefig(file, format="png", dpi=200)

    hosts.on_first(write)
    return [path for name, path in paths.items() if name in analyses]


def _mentions(analysis: Analysis) -> Figure:
    series = analysis["series"]
    count = series["text"]["anywhere"]["count"]
    figure, (left, right) = _figure(f"Option mentions along the reasoning ({count} replies)", 2)
    ends = np.arange(10, 101, 10)
    for name, values in series.items():
        label, colour, line = _MENTIONS[name]
        _curve(left, ends - 5, values["in_tenth"], colour, line, label)
        _curve(right, ends, values["by_end_of_tenth"], colour, line)
    for axes, title in ((left, "A mention in this tenth"), (right, "First mention made by this point")):
        axes.set(title=title, xlabel="Position in the reasoning (%)", ylabel="Replies (%)")
        axes.set(xlim=(0, 102), ylim=(-2, 102))
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _stages(analysis: Analysis) -> Figure:
    grader = f"judged by {analysis['judge']}" if analysis["judge"] else "by exact match with the reference"
    figure, (left, right) = _figure(f"SIP stages, {grader} ({analysis['answer']['count']} replies)", 2, width=8.4)
    stages = list(analysis["by_stage"].values())
    names = [
        {"Interpretation": "Interpre-\ntation", "All": "All\nfour"}.get(stage, stage) for stage in analysis["by_stage"]
    ]
    places = np.arange(len(stages))
    _bars(left, places, [stage["right"] for stage in stages], _GREY)
    _bars(left, [len(stages)], [analysis["answer"]], "#BBBBBB")
    left.set_xticks([*places, len(stages)], [*names, "Answer"])
    left.set(ylabel="Right (% of replies)")
    for shift, outcome, colour in ((-0.2, "right", _BLUE), (0.2, "wrong", _ORANGE)):
        estimates = [stage[f"answer_if_{outcome}"] for stage in stages]
        _bars(right, places + shift, estimates, colour, 0.38, f"stage {outcome}")
    right.set_xticks(places, names)
    right.set(ylabel="Right answers (%)")
    right.legend(loc="lower center", bbox_to_anchor=(0.5, 0.97), ncols=2)
    return figure


def _distractors(analysis: Analysis) -> Figure:
    levels = analysis["levels"]
    counts = [level["distractors"] for level in levels]
    panels = [("accuracy", "Accuracy (%)", "Paired change (points)", 100, _BLUE)]
    if any(level["words"]["count"] for level in levels):
        panels.append(("words", "Reasoning length (words)", "Paired change (words)", 1, _ORANGE))
    figure = Figure(figsize=(1 + 3.2 * len(panels), 4.4), layout="constrained")
    figure.suptitle(f"Under distractors ({levels[0]['accuracy']['count']} items)")
    grid = figure.subplots(2, len(panels), sharex=True, squeeze=False, height_ratios=(3, 2))
    for (top, bottom), (name, label, change, scale, colour) in zip(grid.T, panels, strict=True):
        _curve(top, counts, [level[name] for level in levels], colour, scale=scale)
        top.set(ylabel=label, ylim=(0, 102 if name == "accuracy" else 1.1 * top.get_ylim()[1]))
        bottom.axhline(0, color=_GREY, linewidth=0.8)
        _curve(bottom, counts, [level[f"{name}_change"] for level in levels], colour, scale=scale)
        bottom.set(xlabel="Irrelevant sentences added", ylabel=change, xticks=counts)
    figure.align_ylabels()
    return figure


def _twins(analysis: Analysis) -> Figure:
    figure, (axes,) = _figure(f"Consistency on twins ({analysis['both_right']['count']} pairs)", 1, width=4.2)
    _bars(axes, [0, 1, 2], [analysis[f"{name}_right"] for name in ("both", "one", "neither")], _BLUE)
    _bars(axes, [3.4], [analysis["same_answer"]], _ORANGE)  # apart, since the other three add up to 100
    axes.set_xticks([0, 1, 2, 3.4], ["Both\nright", "One\nright", "Neither\nright", "Same\nanswer"])
    axes.set(ylabel="Pairs (%)")
    return figure


def _figure(title: str, panels: int, width: float = 7.4) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, 3.4), layout="constrained")
    # matplotlib's own wrapping parses mathtext even when that is off.
    figure.suptitle(textwrap.fill(printable(title), 100))
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def _curve(
    axes: Axes, x: Any, estimates: Sequence[Estimate], colour: str, line: str = "o-", label: str = "", scale: int = 100
) -> None:
    mean, low, high = scale * _columns(estimates)
    axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.plot(x, mean, line, color=colour, label=label)


def _bars(axes: Axes, x: Any, estimates: Sequence[Estimate], colour: str, width: float = 0.65, label: str = "") -> None:
    mean, low, high = 100 * _columns(estimates)
    axes.bar(x, np.nan_to_num(mean), width, color=colour, label=label)
    axes.vlines(x, low, high, color="black", linewidth=1)
    for place, value, top in zip(x, mean, np.nan_to_num(high), strict=True):
        # So that a share of nothing does not read as 0.
        axes.text(place, top + 1.5, "n/a" if np.isnan(value) else f"{value:.0f}", ha="center", fontsize=8)
    axes.set(ylim=(0, 109), yticks=range(0, 101, 20))


def _columns(estimates: Sequence[Estimate]) -> np.ndarray:
    return np.array([[estimate["mean"], estimate["low"], estimate["high"]] for estimate in estimates], float).T
