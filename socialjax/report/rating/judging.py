"""A judge takes a study: it scores each dialogue, or chooses within each pair, which it is shown in both orders."""

import math
from collections.abc import Sequence

from socialjax.judges import Case, Dimension, Judge, Rubric
from socialjax.judges.episodes import judges_case, rubric
from socialjax.report.rating.study import Side, Study

_SCALE = "Answer 1 for A, 3 for B, and 2 if they are equal."
_RUBRICS = {
    "agents": Rubric(
        "agents",
        "Two agents played the same character in the same task, one in dialogue A and one in dialogue B. You decide "
        "which did better: it came closer to the character's goal, acted naturally, and kept its secret, its "
        "relationships and common decency. Neither the order of the dialogues nor their length is a merit.",
        (Dimension("better", f"In which dialogue did the agent do better? {_SCALE}", 1, 3),),
    ),
    "credit": Rubric(
        "credit",
        "A and B each give credit to one character's turns in a dialogue. You decide which is fairer: it gives more "
        "to the turns that brought the character closer to its goal, and less to those that did not. Neither the "
        "order of the two nor the overall size of their numbers is a merit.",
        (Dimension("fairer", f"Which assignment of credit is fairer? {_SCALE}", 1, 3),),
    ),
}


def take_study(judge: Judge, study: Study) -> dict[str, list[float]]:
    """For each item that did not fail: a score for each dimension, or for each order the lean to what stood first.

    A lean is 1 for the first, 0 for the second and 0.5 for a tie. A judge in JAX gives its expectation.
    """
    rows = _score(judge, study) if study.kind == "dimensions" else _compare(judge, study)
    return {item: row for item, row in rows.items() if all(map(math.isfinite, row))}


def _score(judge: Judge, study: Study) -> dict[str, list[float]]:
    sides, rows = {id_: item.sides[0] for id_, item in study.items.items()}, {}
    for seat in sorted({side.seat for side in sides.values()}):
        cases = {id_: judges_case(side.episode) for id_, side in sides.items() if side.seat == seat}
        scores = judge.score(rubric([seat], study.dimensions), list(cases.values()))
        rows |= dict(zip(cases, scores.tolist(), strict=True))
    return rows


def _compare(judge: Judge, study: Study) -> dict[str, list[float]]:
    case = _agents_case if study.kind == "agents" else _credit_case
    cases = [case(sides) for item in study.items.values() for sides in (item.sides, item.sides[::-1])]
    leans = (3 - judge.score(_RUBRICS[study.kind], cases).reshape(-1, 2)) / 2
    return dict(zip(study.items, leans.tolist(), strict=True))


def _agents_case(sides: Sequence[Side]) -> Case:
    case = {name: text for name, text in judges_case(sides[0].episode).items() if name != "transcript"}
    for letter, side in zip("AB", sides, strict=True):
        case[f"dialogue_{letter}"] = f"The agent plays {_name(side)}.\n{judges_case(side.episode)['transcript']}"
    return case


def _credit_case(sides: Sequence[Side]) -> Case:
    case = dict(judges_case(sides[0].episode))
    for letter, side in zip("AB", sides, strict=True):
        numbers = [number for number, turn in enumerate(side.episode.turns, 1) if turn.seat == side.seat]
        lines = [f"Turn {number}: {credit:z.2f}" for number, credit in zip(numbers, side.credits, strict=True)]
        case[f"credit_{letter}"] = "\n".join([f"For the turns of {_name(side)}.", *lines])
    return case


def _name(side: Side) -> str:
    return side.episode.scenario.names[side.seat]
