"""The tables of a study in which the better of two agents, or the fairer of two credit assignments, is chosen."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from socialjax.report.rating import statistics
from socialjax.report.rating.answers import as_choice
from socialjax.report.rating.judging_files import Verdicts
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
    share,
    sources_of,
    units,
    words,
)
from socialjax.report.tables import CLEAR

Pairing = tuple[str, str]  # of sources


def findings(
    study: Study, rated: Sequence[Mark], judged: Mapping[str, Sequence[Mark]], judges: Mapping[str, Verdicts]
) -> list[Findings]:
    pairings = list(itertools.combinations(sources_of(study), 2))
    scopes = {(ALL, ALL): pairings} if len(pairings) > 1 else {}
    scopes |= {pairing: [pairing] for pairing in pairings}
    everyone = [(by, marks) for by, marks in [(RATERS, rated), *judged.items()] if marks]
    over = ["The raters' 95% intervals are over raters and scenarios."] * bool(rated)
    over += ["A judge's 95% intervals are over scenarios."] * bool(judged)
    return [
        Findings(
            "win rates",
            "Which agent did better" if study.kind == "agents" else "Which credit is fairer",
            [
                {"by": by, "source": pairing[0], "against": pairing[1], **_wins(own)}
                for pairing in pairings
                for by, marks in everyone
                if (own := _of(marks, pairing))
            ],
            [f"A tie counts as half a win. {CLEAR} marks a win rate whose interval excludes 50%.", *over],
        ),
        Findings(
            "rater agreement",
            "Agreement between the raters",
            [_between_raters(_of(rated, *pairings))] if rated else [],
            ["Krippendorff's alpha for nominal data: 1 is full agreement, and 0 is that of chance."],
        ),
        Findings(
            "judge agreement",
            "Agreement of the judges with the raters",
            [
                {"by": by, "source": source, "against": against, **row}
                for by, marks in judged.items()
                for (source, against), scope in scopes.items()
                if (row := _with_raters(_of(marks, *scope), _of(rated, *scope), len(scope) == 1))
            ],
            [
                "The judge is paired with single raters, so its figures can be held against those between them.",
                f"{CLEAR} marks a judge that gives the source a clearly higher or lower win rate than the raters do.",
            ],
        ),
        Findings(
            "bias",
            "Bias for position and length" if study.kind == "agents" else "Bias for position",
            [
                {"by": by, **row}
                for by, marks in everyone
                if (row := _position(study, marks, None if marks is rated else judges[by]) | _length(marks, rated))
            ],
            [
                f"Without a bias for position, the first wins 50%. {CLEAR} marks an interval that excludes 50%, or 0.",
                *["The longer may be the better one, so hold a judge against the raters."] * (study.kind == "agents"),
            ],
        ),
    ]


def _of(marks: Sequence[Mark], *pairings: Pairing) -> list[Mark]:
    """Each as a win or a loss of the first source of its pairing, whichever side that is in the key."""
    found = []
    for mark in marks:
        first, second = (side.source for side in mark.item.sides)
        if (first, second) in pairings:
            found.append(mark)
        elif (second, first) in pairings:
            found.append(mark._replace(value=1 - mark.value))
    return found


def _wins(marks: Sequence[Mark]) -> Row:
    choices = [as_choice(mark.value) for mark in marks]
    counts = {name: count(choices.count(value)) for name, value in (("wins", 1), ("ties", 0.5), ("losses", 0))}
    return {**counts, "win rate (%)": share(statistics.rate(ratings(marks)), neutral=0.5)}


def _between_raters(marks: Sequence[Mark]) -> Row:
    shared = [unit for unit in units(marks).values() if len(unit) > 1]
    same = [ours == theirs for unit in shared for ours, theirs in itertools.combinations(unit.values(), 2)]
    row: Row = {"shared items": count(len(shared))}
    if same:
        row["same choice (%)"] = share(coefficient(sum(same) / len(same), len(same)).estimate)
    return row | {"alpha": coefficient(statistics.alpha(shared, nominal=True), len(shared))}


def _with_raters(judged: Sequence[Mark], rated: Sequence[Mark], is_one_pairing: bool) -> Row:
    judges = {mark.id: mark.value for mark in judged}
    both = [mark for mark in rated if mark.id in judges]
    if not both:
        return {}
    alpha = statistics.alpha(
        [{"judge": as_choice(judges[mark.id]), "rater": mark.value} for mark in both], nominal=True
    )
    row: Row = {
        "items": count(len(units(both))),
        "same choice (%)": share(statistics.rate(ratings(both, lambda mark: as_choice(judges[mark.id]) == mark.value))),
        "alpha": coefficient(alpha, len(both)),
    }
    if is_one_pairing:
        row["judge minus raters (%)"] = _excess(ratings(both, lambda mark: judges[mark.id] - mark.value))
    return row


def _excess(differences: Sequence[statistics.Rating]) -> Figure:
    """Two shares differ by one at most."""
    mean = statistics.mean(differences)
    mean["low"], mean["high"] = np.clip([mean["low"], mean["high"]], -1, 1).tolist()
    return share(mean, neutral=0)


def _position(study: Study, marks: Sequence[Mark], judge: Verdicts | None) -> Row:
    if judge is None:
        swapped = {(rater, shown.item) for rater, page in study.raters.items() for shown in page if shown.swapped}
        first = ratings(marks, lambda mark: 1 - mark.value if (mark.by, mark.id) in swapped else mark.value)
        return {"first wins (%)": share(statistics.rate(first), neutral=0.5)}
    if not (leans := judge.leans):
        return {}
    first = ratings(marks, lambda mark: sum(leans[mark.id]) / 2)
    steady = ratings(marks, lambda mark: as_choice(leans[mark.id][0]) == as_choice(1 - leans[mark.id][1]))
    return {
        "first wins (%)": share(statistics.rate(first), neutral=0.5),
        "same in both orders (%)": share(statistics.rate(steady)),
    }


def _length(marks: Sequence[Mark], rated: Sequence[Mark]) -> Row:
    """Over the pairs in which the rated character says more words on one side."""
    if not (longer := _for_longer(marks)):
        return {}
    row: Row = {"longer wins (%)": share(statistics.rate(ratings(longer)), neutral=0.5)}
    judges = {} if marks is rated else {mark.id: mark.value for mark in longer}
    excess = ratings(
        (mark for mark in _for_longer(rated) if mark.id in judges), lambda mark: judges[mark.id] - mark.value
    )
    return row | ({"longer wins, minus raters (%)": _excess(excess)} if excess else {})


def _for_longer(marks: Sequence[Mark]) -> list[Mark]:
    leads = [(mark, words(mark.item.sides[0]) - words(mark.item.sides[1])) for mark in marks]
    return [mark if lead > 0 else mark._replace(value=1 - mark.value) for mark, lead in leads if lead]
