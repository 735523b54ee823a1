"""Benchmarks as their authors ask and score them: orders of the options, votes, groups and categories."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from socialjax.data import subsets
from socialjax.data.benchmarks import BENCHMARKS, tactfultom
from socialjax.data.questions import LETTERS, Question
from socialjax.runtime.errors import UserError

_TOMBENCH_SHUFFLES = 5
# Those of the authors' client_eval.py: each lists the published options in their new order.
_MOTIVEBENCH_ORDERS = ("ABCDEF", "FEDCBA", "CAFEDB", "BCEFAD", "EDABFC", "DFBACE")
_CHOOSE_FROM = {"en": "{} Choose one of {} to {}.", "zh": "{}请从{}至{}中选择一项。"}


@dataclasses.dataclass(frozen=True)
class AuthorsQuestion(Question):
    vote_on: str | None = None  # the item that the commonest answer to its askings decides
    parts: tuple[int, ...] = ()  # of several questions in one prompt: how many of the options belong to each


def load(source: str, limit: int | None, seed: int) -> list[AuthorsQuestion]:
    """`limit` counts the benchmark's own questions, however often each is then asked."""
    name, _, variant = source.partition(":")
    if name not in _PROTOCOLS:
        raise UserError(f"--protocol=authors is for {', '.join(_PROTOCOLS)}. Leave it out for {source}.")
    benchmark = BENCHMARKS[name]
    questions = benchmark.load(variant or benchmark.variants[0])
    if name == "motivebench":  # before the sample is drawn, so that it holds whole scenarios
        questions = [
            dataclasses.replace(question, group=question.cluster, category=question.meta["domain"])
            for question in questions
        ]
    sample = questions if limit is None else subsets.subsample(questions, limit)
    return _PROTOCOLS[name]([AuthorsQuestion(**vars(question)) for question in sample], seed)


def _tombench(questions: Sequence[AuthorsQuestion], seed: int) -> list[AuthorsQuestion]:
    askings = [
        dataclasses.replace(question, id=f"{question.id}/shuffle{number}", vote_on=question.id)
        for question in questions
        for number in range(1, _TOMBENCH_SHUFFLES + 1)
    ]
    return [AuthorsQuestion(**vars(asking.shuffled(seed))) for asking in askings]


def _motivebench(questions: Sequence[AuthorsQuestion], _seed: int) -> list[AuthorsQuestion]:
    """An item is a scenario in one order of the options, so the score is the mean over the orders."""
    return [
        dataclasses.replace(
            question,
            id=f"{question.id}/order{number}",
            group=f"{question.group}/order{number}",
            options=tuple(question.options[LETTERS.index(letter)] for letter in order),
            answer=LETTERS[order.index(min(question.gold))],
        )
        for question in questions
        for number, order in enumerate(_MOTIVEBENCH_ORDERS, 1)
    ]


def _emobench(questions: Sequence[AuthorsQuestion], _seed: int) -> list[AuthorsQuestion]:
    items = [list(parts) for _, parts in itertools.groupby(questions, lambda asking: asking.group or asking.id)]
    return [parts[0] if len(parts) == 1 else _in_one_prompt(parts) for parts in items]


def _in_one_prompt(parts: Sequence[AuthorsQuestion]) -> AuthorsQuestion:
    """The letters run on from one part to the next, so that an answer says which part it is for."""
    options: list[str] = []
    asked, answer = [], []
    for part in parts:
        letters = LETTERS[len(options) : len(options) + len(part.options)]
        asked.append(_CHOOSE_FROM[part.language or "en"].format(part.question, letters[0], letters[-1]))
        answer.append(letters[LETTERS.index(min(part.gold))])
        options += part.options
    return dataclasses.replace(
        parts[0],
        id=str(parts[0].group),
        question="\n".join(asked),
        options=tuple(options),
        answer=tuple(answer),
        group=None,
        parts=tuple(len(part.options) for part in parts),
    )


def _tactfultom(questions: Sequence[AuthorsQuestion], _seed: int) -> list[AuthorsQuestion]:
    return [dataclasses.replace(question, category=tactfultom.authors_category(question)) for question in questions]


_PROTOCOLS: dict[str, Callable[[Sequence[AuthorsQuestion], int], list[AuthorsQuestion]]] = {
    "tombench": _tombench,
    "motivebench": _motivebench,
    "emobench": _emobench,
    "tactfultom": _tactfultom,
    "hitom": lambda questions, _seed: list(questions),  # its assumptions are in every prompt anyway
}
