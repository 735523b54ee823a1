"""The tables of a study in which each dialogue is scored on dimensions."""

from collections.abc import Mapping, Sequence

import numpy as np

from socialjax.data.episodes import Dimension
from socialjax.report.rating import statistics
from socialjax.report.rating.study import Study
from socialjax.report.rating.tables import (
    ALL,
    RATERS,
    Figure,
    Findings,
    Mark,
    Row,
    coefficient,
    count,
    ratings,
    score,
    sources_of,
    units,
    words,
)
from socialjax.report.tables import CLEAR


def findings(study: Study, rated: Sequence[Mark], judged: Mapping[str, Sequence[Mark]]) -> list[Findings]:
    sources = sources_of(study)
    scales = study.dimensions
    changes = [f"{CLEAR} marks a difference whose interval excludes 0."] * (len(sources) > 1)
    return [
        Findings(
            "means",
            "Scores by the raters",
            [row for scale in scales for row in _means(rated, scale, sources)],
            ["Means with 95% intervals over raters and scenarios.", *changes],
        ),
        Findings(
            "rater agreement",
            "Agreement between the raters",
            [_between_raters(marks, scale) for scale in scales if (marks := _of(rated, scale))],
            ["Krippendorff's alpha for interval data: 1 is full agreement, and 0 is that of chance."],
        ),
        Findings(
            "judge means",
            "Scores by the judges",
            [{"by": by, **row} for by in judged for scale in scales for row in _means(judged[by], scale, sources)],
            ["Means with 95% intervals over scenarios.", *changes],
        ),
        Findings(
            "judge agreement",
            "Agreement of the judges with the raters",
            [
                {"by": by, "dimension": scale.name, "source": source or ALL, **row}
                for by, marks in judged.items()
                for scale in scales
                for source in [None, *(sources if len(sources) > 1 else [])]
                if (row := _with_raters(_of(marks, scale, source), _of(rated, scale, source)))
            ],
            [
                "The correlation is Pearson's, with the raters' mean for each item.",
                "Alpha pairs the judge with single raters, so it can be held against the alpha between them.",
                f"{CLEAR} marks a judge that scores clearly above or below the raters.",
            ],
        ),
        Findings(
            "bias",
            "Correlation of the scores with length",
            [
                {"by": by, "dimension": scale.name, "correlation": _with_length(own)}
                for scale in scales
                for by, marks in [(RATERS, rated), *judged.items()]
                if judged and (own := _of(marks, scale))
            ],
            ["Length is the rated character's words. A judge far above the raters favours length more than they do."],
        ),
    ]


def _of(marks: Sequence[Mark], scale: Dimension, source: str | None = None) -> list[Mark]:
    return [mark for mark in marks if mark.dimension == scale.name and source in (None, mark.item.sides[0].source)]


def _means(marks: Sequence[Mark], scale: Dimension, sources: Sequence[str]) -> list[Row]:
    rows, reference = [], ratings(_of(marks, scale, sources[0]))
    for source in sources if _of(marks, scale) else ():
        own = ratings(_of(marks, scale, source))
        mean = statistics.mean(own)
        mean["low"], mean["high"] = np.clip([mean["low"], mean["high"]], scale.low, scale.high).tolist()
        row: Row = {"dimension": scale.name, "source": source, "ratings": count(len(own)), "mean": score(mean)}
        if source != sources[0]:
            row[f"difference from {sources[0]}"] = score(statistics.difference(own, reference), neutral=0)
        rows.append(row)
    return rows


def _between_raters(marks: Sequence[Mark], scale: Dimension) -> Row:
    shared = [unit for unit in units(marks).values() if len(unit) > 1]
    alpha = coefficient(statistics.alpha(shared, nominal=False), len(shared))
    return {"dimension": scale.name, "shared items": count(len(shared)), "alpha": alpha}


def _with_raters(judged: Sequence[Mark], rated: Sequence[Mark]) -> Row:
    judges = {mark.id: mark.value for mark in judged}
    both = [mark for mark in rated if mark.id in judges]
    if not both:
        return {}
    means = [(judges[item], float(np.mean(list(unit.values())))) for item, unit in units(both).items()]
    alpha = statistics.alpha([{"judge": judges[mark.id], "rater": mark.value} for mark in both], nominal=False)
    excess = statistics.mean(ratings(both, lambda mark: judges[mark.id] - mark.value))
    return {
        "items": count(len(means)),
        "correlation": coefficient(statistics.correlation(means), len(means)),
        "alpha": coefficient(alpha, len(both)),
        "judge minus raters": score(excess, neutral=0),
    }


def _with_length(marks: Sequence[Mark]) -> Figure:
    pairs = [(mark.value, words(mark.item.sides[0])) for mark in marks]
    return coefficient(statistics.correlation(pairs), len(pairs))
