"""What the tables of a study are made of: its marks, and rows of labels and figures."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from socialjax.evaluation.intervals import Estimate
from socialjax.report.measures import Measure
from socialjax.report.rating.statistics import Rating
from socialjax.report.rating.study import Item, Side, Study
from socialjax.report.tables import CLEAR, Cell, Table, cell

RATERS, ALL = "raters", "all"
LABELS = ("by", "dimension", "source", "against", "item", "scenario", "answer", "comment")  # the columns of text

_WORD = re.compile(
    r"[\u3040-\u30ff\u4e00-\u9fff]|[^\s\u3040-\u30ff\u4e00-\u9fff]+"
)  # or a Chinese or Japanese character
_SCORE, _SHARE, _COUNT = Measure("score", digits=2), Measure("share", digits=1, percent=True), Measure("n", digits=0)


class Mark(NamedTuple):
    """One score or choice, by a rater or a judge."""

    by: str
    id: str
    item: Item
    dimension: str
    value: float


class Figure(NamedTuple):
    estimate: Estimate
    measure: Measure
    neutral: float | None = None  # it is marked if its interval excludes this


Row = dict[str, str | Figure]  # by column


@dataclasses.dataclass(frozen=True)
class Findings:
    name: str  # in the CSV
    title: str
    rows: Sequence[Mapping[str, str | Figure]]
    notes: Sequence[str] = ()

    def table(self) -> Table:
        header = list(dict.fromkeys(column for row in self.rows for column in row))
        rows = [[_cell(row.get(column, "")) for column in header] for row in self.rows]
        return Table(self.title, header, rows, self.notes, labels=LABELS, prose="comment")


def score(estimate: Estimate, neutral: float | None = None) -> Figure:
    return Figure(estimate, _SCORE, neutral)


def share(estimate: Estimate, neutral: float | None = None) -> Figure:
    return Figure(estimate, _SHARE, neutral)


def coefficient(value: float, units: int) -> Figure:
    return score(Estimate(mean=value, stderr=math.nan, low=math.nan, high=math.nan, count=units))


def count(number: int) -> Figure:
    return coefficient(number, number)._replace(measure=_COUNT)


def ratings(marks: Iterable[Mark], value: Callable[[Mark], float] = lambda mark: mark.value) -> list[Rating]:
    return [Rating(value(mark), mark.by, mark.item.cluster) for mark in marks]


def units(marks: Iterable[Mark]) -> dict[str, dict[str, float]]:
    """Each item's values, by who gave them."""
    found: dict[str, dict[str, float]] = {}
    for mark in marks:
        found.setdefault(mark.id, {})[mark.by] = mark.value
    return found


def sources_of(study: Study) -> list[str]:
    """In the order in which they were named."""
    return list(dict.fromkeys(side.source for item in study.items.values() for side in item.sides))


def words(side: Side) -> int:
    return sum(len(_WORD.findall(turn.text)) for turn in side.episode.turns if turn.seat == side.seat)


def _cell(value: str | Figure) -> Cell:
    if isinstance(value, str):
        return Cell(value)
    estimate, measure, neutral = value
    is_clear = neutral is not None and (estimate["low"] > neutral or estimate["high"] < neutral)
    shown = cell(None if math.isnan(estimate["mean"]) else estimate, measure, "+" if neutral == 0 else "")
    return shown._replace(mark=CLEAR if is_clear else "")
