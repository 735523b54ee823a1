"""Majority voting over sampled replies: self-consistency (Wang et al., arXiv 2203.11171)."""

import collections
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from socialjax.data.questions import LETTERS, Question
from socialjax.envs.questions import open_answers, wording
from socialjax.envs.questions.answers import Reading
from socialjax.envs.questions.choices import same_text


class Vote(NamedTuple):
    winner: int  # the first reply that gave the winning answer
    tied: bool
    unreadable: int  # replies without an answer, which cast no vote


def vote(question: Question, readings: Sequence[Reading]) -> Vote:
    """A tie goes to the answer that was sampled first. Samples are independent, so that is a fair lot."""
    ballots = _open(question, readings) if question.is_open else _chosen(question, readings)
    counts = collections.Counter(filter(None, ballots))
    most = max(counts.values(), default=0)
    leaders = [ballot for ballot, count in counts.items() if count == most]
    return Vote(ballots.index(leaders[0]) if leaders else 0, len(leaders) > 1, len(ballots) - counts.total())


def summarise(records: Sequence[Mapping[str, Any]], count: int) -> dict[str, int]:
    """Of `count` votes a question."""
    totals = {name: sum(record.get(name, 0) for record in records) for name in ("tied", "unreadable")}
    return {"count": count, "tied_questions": totals["tied"], "unreadable_replies": totals["unreadable"]}


def _chosen(question: Question, readings: Sequence[Reading]) -> list[Hashable]:
    texts = dict(zip(LETTERS, map(same_text, question.options), strict=False))
    return [frozenset(texts[letter] for letter in reading.choice) for reading in readings]


def _open(question: Question, readings: Sequence[Reading]) -> list[Hashable]:
    """An answer counts for the shortest one that would accept it. The right answer has no say in that."""
    answers = sorted({reading.answer for reading in readings} - {""}, key=lambda answer: (len(answer), answer))
    shortest = {
        answer: next((other for other in answers if open_answers.matches(answer, [other], question.question)), answer)
        for answer in answers
    }
    return [reading.answer and wording.unplaced(wording.bare(shortest[reading.answer])) for reading in readings]
