"""A judge takes a study: it scores each dialogue, or chooses within each pair, which it is shown in both orders."""

import collections
import dataclasses
import math
from collections.abc import Sequence

from socialjax.judges import Case, Dimension, Judge, Rubric
from socialjax.judges.episodes import dimensions, judges_case, rubric
from socialjax.report.rating.study import Side, Study

ORDERS = ("as in the key", "swapped")

_SCALE = "Answer 1 for A, 3 for B, and 2 if they are equal."
_AGENTS = (
    "Two agents played the same character in the same task, one in dialogue A and one in dialogue B. You decide which "
    "did better. Neither the order of the dialogues nor their length is a merit. Weigh how far the character:"
)
_CREDIT = Rubric(
    "credit",
    "Two methods, A and B, gave each turn of one character a credit from 0 to 10 for how much it helped that character "
    "to its goal. You decide which is fairer. Fair credit is high for the turns that made a difference, including "
    "early ones that prepared the way. It is low for turns that did nothing or did harm. The order is no merit.",
    (Dimension("fairer", f"Which assignment of credit is fairer? {_SCALE}", 1, 3),),
)

Rows = dict[str, dict[str, float]]  # by item


def take_study(judge: Judge, study: Study) -> Rows:
    """For each item that did not fail: a score for each dimension, or for each order the lean to what stood first.

    A lean is 1 for the first, 0 for the second and 0.5 for a tie. A judge in JAX gives its expectation.
    """
    alike: dict[tuple[tuple[Dimension, ...], int], dict[str, Sequence[Side]]] = collections.defaultdict(dict)
    for id_, item in study.items.items():
        own = dimensions(item.sides[0].episode.scenario)  # as on a rater's page
        asked = tuple(dimension for dimension in study.dimensions if dimension in own)
        alike[asked, item.sides[0].seat if study.kind == "dimensions" else 0][id_] = item.sides
    rows: Rows = {}
    for (asked, seat), sides in alike.items():
        if study.kind == "dimensions":
            cases = [_case(side) for (side,) in sides.values()]
            names, table = [dimension.name for dimension in asked], judge.score(rubric([seat], asked), cases)
        else:
            question, case = (
                (_agents_rubric(asked), _agents_case) if study.kind == "agents" else (_CREDIT, _credit_case)
            )
            cases = [case(order) for pair in sides.values() for order in (pair, pair[::-1])]
            names, table = list(ORDERS), (3 - judge.score(question, cases).reshape(-1, 2)) / 2
        rows |= {id_: dict(zip(names, row, strict=True)) for id_, row in zip(sides, table.tolist(), strict=True)}
    return {id_: row for id_, row in rows.items() if all(map(math.isfinite, row.values()))}


def _case(side: Side) -> Case:
    """As on a rater's page, without a user's game, which a study never loads."""
    return judges_case(side.episode.of(dataclasses.replace(side.episode.scenario, env_class="")))


def _agents_rubric(asked: Sequence[Dimension]) -> Rubric:
    lines = [f"- {scale.name}: {scale.question.removesuffix('.')}." for scale in asked]
    better = Dimension("better", f"In which dialogue did the agent do better? {_SCALE}", 1, 3)
    return Rubric("agents", "\n".join([_AGENTS, *lines]), (better,))


def _agents_case(sides: Sequence[Side]) -> Case:
    case = {name: text for name, text in _case(sides[0]).items() if name != "transcript"}
    for letter, side in zip("AB", sides, strict=True):
        case[f"dialogue_{letter}"] = f"The agent plays {_name(side)}.\n{_case(side)['transcript']}"
    return case


def _credit_case(sides: Sequence[Side]) -> Case:
    case = dict(_case(sides[0]))
    for letter, side in zip("AB", sides, strict=True):
        numbers = [number for number, turn in enumerate(side.episode.turns, 1) if turn.seat == side.seat]
        lines = [f"Turn {number}: {credit:z.1f}" for number, credit in zip(numbers, side.credits, strict=True)]
        case[f"credit_{letter}"] = "\n".join([f"For the turns of {_name(side)}.", *lines])
    return case


def _name(side: Side) -> str:
    return side.episode.scenario.names[side.seat]
