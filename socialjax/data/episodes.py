"""Scenarios and episodes of dialogue. docs/formats.md describes their files."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from socialjax.runtime.errors import UserError

FORMAT_VERSION = 1
MAX_TURNS = 1000
MAX_SEATS = 32

Kind = Literal["speak", "non-verbal communication", "action", "none", "leave"]
KINDS: tuple[Kind, ...] = ("speak", "non-verbal communication", "action", "none", "leave")
RELATIONSHIPS = ("stranger", "known by name", "acquaintance", "friend", "romantic", "family")  # SOTOPIA's 0 to 5

Scores = Mapping[str, float | None]  # by dimension; None where the judge failed


def _added(default: Any, **options: bool) -> Any:
    """A field that format 1 began without. Stored rollouts are filed under a record's repr, which must not change."""
    return dataclasses.field(default=default, repr=False, **options)  # type: ignore[call-overload]


@dataclasses.dataclass(frozen=True)
class Dimension:
    """A question to a judge, whose answer is a whole number from `low` to `high`, both included."""

    name: str
    question: str
    low: int
    high: int

    def __post_init__(self) -> None:
        if not (isinstance(self.low, int) and isinstance(self.high, int) and 0 < self.high - self.low <= 100):
            raise UserError(
                f"The scale of {self.name!r} is {self.low} to {self.high}. "
                "Give whole numbers, low < high, that are at most 100 apart."
            )

    @property
    def scale(self) -> range:
        return range(self.low, self.high + 1)


@dataclasses.dataclass(frozen=True)
class Character:
    """Whoever takes a seat. No other seat is told its goal, its secret or its values."""

    name: str
    goal: str
    secret: str = ""
    profile: str = ""  # what an acquaintance knows
    personality: str = ""  # what a friend knows too
    values: Mapping[str, float] = dataclasses.field(default_factory=dict)  # in a negotiation: points per unit


@dataclasses.dataclass(frozen=True)
class Scenario:
    """A dialogue before anybody has spoken."""

    id: str
    situation: str
    characters: tuple[Character, ...]  # by seat; seat 0 opens
    relationship: str = "stranger"
    judge_only: str = ""
    cluster: str = ""  # shared by the tasks that cast one scenario differently
    max_turns: int = 20
    items: Mapping[str, int] = dataclasses.field(default_factory=dict)  # units to divide; they make it a negotiation
    walk_away: float | None = 0  # each side's points without a deal; None where they are not known
    category: str = _added("", compare=False)
    meta: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False, compare=False)  # no prompt holds it
    dimensions: tuple[Dimension, ...] = _added(())  # that a judge scores, if not the environment's own
    env_class: str = _added("")  # of an environment from outside socialjax
    env_task: str = _added("")  # its task, in JSON

    def __post_init__(self) -> None:
        if not 1 <= self.max_turns <= MAX_TURNS:
            raise UserError(f"max_turns is {self.max_turns}. It must be from 1 to {MAX_TURNS:,}.")

    @property
    def seats(self) -> tuple[int, ...]:
        return tuple(range(len(self.characters)))

    @property
    def content(self) -> str:
        """What is played, whatever its id."""
        return repr((self.situation, self.characters, self.items)) + self.env_task

    @property
    def names(self) -> list[str]:
        return [character.name for character in self.characters]


@dataclasses.dataclass(frozen=True)
class Turn:
    """What one seat said or did, with its private thinking."""

    seat: int
    kind: Kind = "speak"
    text: str = ""
    private: str = ""  # thinking and strategy, which no prompt ever holds
    malformed: bool = False  # the reply held no readable action, and counts as none
    truncated: bool = False
    dropped: int = 0  # the oldest turns that the speaker's prompt had no room for
    to: tuple[int, ...] = _added(())  # the only other seats that hear it, if not all do


@dataclasses.dataclass(frozen=True)
class Episode:
    """A scenario with the turns that were played in it and, once it is over, its scores."""

    id: str
    scenario: Scenario
    turns: tuple[Turn, ...] = ()
    players: tuple[str, ...] = ()  # who sat in each seat
    seats: tuple[int, ...] = ()  # those under evaluation; by default all
    failure: str = ""  # why it broke off. A failed episode is not scored.
    scores: tuple[Scores, ...] = ()  # by seat
    scored_by: str = ""
    relationship_told: bool = True  # SOTOPIA's authors never tell it to the players
    # What a user's game said of the episode, for whoever reads it without that game's code.
    ending: str = _added("")
    invalid_turns: tuple[int, ...] = _added(())

    def __post_init__(self) -> None:
        if not self.seats:
            object.__setattr__(self, "seats", self.scenario.seats)

    def of(self, scenario: Scenario) -> "Episode":
        """With a scenario that is equal, and may have another `category` or `meta` by now."""
        return dataclasses.replace(self, scenario=scenario)

    def until(self, turns: int) -> "Episode":
        return dataclasses.replace(self, turns=self.turns[:turns])

    def then(self, turn: Turn) -> "Episode":
        return dataclasses.replace(self, turns=(*self.turns, turn))


def to_json(record: Scenario | Episode) -> dict[str, Any]:
    fields = _plain(record)
    if isinstance(record, Episode) and record.seats == record.scenario.seats:
        del fields["seats"]
    return {"format_version": FORMAT_VERSION} | fields


def _plain(value: Any) -> Any:
    """Without the fields that are at their defaults."""
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    given = [(field, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return {field.name: _plain(item) for field, item in given if item != field.default and item != {}}
