"""The items of a study. They are drawn by lot, never by score."""

import collections
import itertools
import random
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

from socialjax.data.episodes import Dimension, Scenario
from socialjax.evaluation.dialogues import cluster_of
from socialjax.judges.episodes import dimensions
from socialjax.report.rating.study import Item, Kind, Side
from socialjax.runtime.errors import UserError, require_one_of

_Value = TypeVar("_Value")

Task = Sequence[Side]  # what the sources made of one seat in one scenario, with one side from each that has it


def tasks_of(sides: Iterable[Side]) -> list[Task]:
    """By their content, since ids are the files' own. Credits are compared only on the very same dialogue."""
    tasks: dict[Hashable, list[Side]] = collections.defaultdict(list)
    repeats: collections.Counter[Hashable] = collections.Counter()
    for side in sides:
        scenario, turns = side.episode.scenario, spoken(side) if side.credits else _prompt(side)
        task = (scenario.content, scenario.relationship, scenario.judge_only, side.seat, turns)
        repeats[side.source, task] += 1
        tasks[task, repeats[side.source, task]].append(side)
    return list(tasks.values())


def is_bare(scenario: Scenario) -> bool:
    """As that of a chat log, which has only its speakers and a system message, and is the same for unrelated talks."""
    has_goals = all(person.goal for person in scenario.characters)
    return not (scenario.situation or scenario.items or scenario.env_task or has_goals)


def _prompt(side: Side) -> tuple[Hashable, ...]:
    """Where no scenario sets the task, the other's first turn does, with whatever came before it."""
    if not is_bare(side.episode.scenario):
        return ()
    ends = (number for number, turn in enumerate(side.episode.turns, 1) if turn.seat != side.seat)
    return spoken(side)[: next(ends, None)]


def spoken(side: Side) -> tuple[Hashable, ...]:
    return tuple((turn.seat, turn.kind, turn.text, turn.to) for turn in side.episode.turns)


def stratum(item: Item) -> tuple[str, ...]:
    """The source, or the two, that an item is evidence on."""
    return tuple(side.source for side in item.sides)


def draw_items(tasks: Sequence[Task], kind: Kind, count: int, rng: random.Random) -> list[Item]:
    """Equally many of each stratum while they last, on the same tasks and from as many scenarios as can be."""
    by_cluster = collections.defaultdict(list)
    for task in rng.sample(tasks, len(tasks)):
        by_cluster[cluster_of(task[0].episode)].append(task)
    strata = collections.defaultdict(list)
    for task in sorted(_in_turns(by_cluster.values()), key=len, reverse=True):  # those that all sources have first
        for sides in itertools.combinations(task, 1 if kind == "dimensions" else 2):
            item = Item(cluster_of(task[0].episode), sides)
            strata[stratum(item)].append(item)
    return _in_turns(strata.values())[:count]


def _in_turns(groups: Iterable[Sequence[_Value]]) -> list[_Value]:
    return [value for row in itertools.zip_longest(*groups) for value in row if value is not None]


def dimensions_asked(items: Iterable[Item], names: Sequence[str]) -> list[Dimension]:
    """Those of all the items' scenarios, or those of them that are named. An item is asked only for its own."""
    found: dict[str, Dimension] = {}
    for item in items:
        own = dimensions(item.sides[0].episode.scenario)
        for dimension in own:
            if (not names or dimension.name in names) and found.setdefault(dimension.name, dimension) != dimension:
                raise UserError(
                    f"The scenarios give {dimension.name!r} different questions or scales. Rate them in two studies."
                )
        for name in names:
            require_one_of([dimension.name for dimension in own], "A name in --dimensions", name)
    return list(found.values())
