"""Coordinates for the page's charts. They are inline SVG, since every run draws twenty and matplotlib takes seconds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from socialjax.report.curves import Panel, Points

LEFT, RIGHT, TOP, BOTTOM = 38, 248, 8, 122  # of the plotting area, in a picture of 260 by 142


class Line(NamedTuple):
    row: int
    path: str
    band: str
    dots: Sequence[tuple[float, float]]  # where the points are few


class Chart(NamedTuple):
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    lines: Sequence[Line]


class Whisker(NamedTuple):
    """In percent of a cell's width."""

    zero: float
    mean: float
    low: float
    high: float


def chart(panel: Panel) -> Chart:
    last = max(curve.steps[-1] for curve in panel.curves)
    low, high = min(c.low.min() for c in panel.curves), max(c.high.max() for c in panel.curves)
    if high - low < 1e-6:
        low, high = (0, 1) if 0 <= low <= 1 else (low - 1, high + 1)
    levels = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high))
    steps = np.array([x for x in MaxNLocator(4, steps=[1, 2, 5, 10], integer=True).tick_values(0, last) if x <= last])

    def across(values: Points) -> list[float]:
        return np.interp(values, (0, last), (LEFT, RIGHT)).round(1).tolist()

    def up(values: Points) -> list[float]:
        return np.interp(values, (levels[0], levels[-1]), (BOTTOM, TOP)).round(1).tolist()

    lines = []
    for curve in panel.curves:
        mean, lows, highs = (list(zip(across(curve.steps), up(y), strict=True)) for y in curve[2:])
        band = _path(lows + highs[::-1]) if lows != highs else ""
        lines.append(Line(curve.row, _path(mean), band, mean if len(mean) <= 6 else ()))
    x_ticks = [(place, f"{value:g}") for place, value in zip(across(steps), steps, strict=True)]
    y_ticks = [(place, f"{round(value, 9):zg}") for place, value in zip(up(levels), levels, strict=True)]
    return Chart(x_ticks, y_ticks, lines[::-1])  # the reference on top


def _path(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)


def whiskers(estimates: Sequence[tuple[float, float, float] | None]) -> list[Whisker | None]:
    """Each (mean, low, high) on one scale, which includes 0. Without an interval, a whisker has no length."""
    ends = [0, *(x for estimate in estimates if estimate for x in estimate if math.isfinite(x))]
    span = (min(ends), max(ends)) if any(ends) else (-1, 1)

    def placed(mean: float, low: float, high: float) -> Whisker:
        return Whisker(*np.interp([0, *np.nan_to_num([mean, low, high], nan=mean)], span, (4, 96)).round(1).tolist())

    return [placed(*estimate) if estimate else None for estimate in estimates]
