"""Seeded parts of a data set, which never cut through items that belong together."""

import collections
import random
from collections.abc import Callable, Iterable, Sequence

from socialjax.data.questions import Question
from socialjax.runtime.errors import UserError


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise UserError(f"The limit must be at least 1, not {limit}. Leave it out to read everything.")


def subsample(questions: Sequence[Question], limit: int) -> list[Question]:
    """Up to `limit` questions in source order, each category in proportion and each group whole."""
    groups = _linked(questions, lambda question: [question.group])
    # Where every group is larger than the limit, one group is still more use than nothing.
    chosen = _draw(questions, groups, limit) or sorted(groups, key=len)[0]
    return [questions[index] for index in sorted(chosen)]


def hold_out(questions: Sequence[Question], size: int) -> tuple[list[Question], list[Question]]:
    """(rest, held out): about `size` questions and at most a fifth, with their whole stories, clusters and groups."""
    units = _linked(questions, lambda question: [question.group, question.cluster, question.story])
    limit = len(questions) // 5
    smallest = min(map(len, units), default=0)
    held = _draw(questions, units, min(max(size, smallest), limit)) if size > 0 else set()
    return [q for index, q in enumerate(questions) if index not in held], [questions[index] for index in sorted(held)]


def _linked(questions: Sequence[Question], keys: Callable[[Question], Iterable[str | None]]) -> list[list[int]]:
    """The indices of the questions, joined wherever two agree in one of their keys."""
    parent = list(range(len(questions)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    first_with: dict[tuple[int, str], int] = {}
    for index, question in enumerate(questions):
        for kind, key in enumerate(keys(question)):
            if key:
                parent[root(index)] = root(first_with.setdefault((kind, key), index))
    units = collections.defaultdict(list)
    for index in range(len(questions)):
        units[root(index)].append(index)
    return list(units.values())


def _draw(questions: Sequence[Question], units: Sequence[list[int]], limit: int) -> set[int]:
    rng = random.Random(0)  # of its methods, only random() is promised to stay the same across Python versions
    by_category = collections.defaultdict(list)
    for unit in sorted(units, key=lambda _: rng.random()):
        by_category[questions[unit[0]].category].append(unit)
    # Each category is spread evenly over [0, 1), so any prefix of the merged order holds them in proportion.
    spread = [((i + rng.random()) / len(same), unit) for same in by_category.values() for i, unit in enumerate(same)]
    chosen: set[int] = set()
    for _, unit in sorted(spread):
        if len(chosen) + len(unit) <= limit:
            chosen.update(unit)
    return chosen
