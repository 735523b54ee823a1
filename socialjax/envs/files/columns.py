"""A row as a nested record. A table may spread a scenario, and each of its characters, over columns."""

import dataclasses
import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from socialjax.data.cells import Aliases, Hints, as_text, find_columns, is_missing, parse_literal, plain
from socialjax.data.episodes import Character, Episode, Scenario
from socialjax.envs.files import chats
from socialjax.envs.files.fields import OTHER_COLUMNS, OTHER_NAMES, leave_out
from socialjax.runtime.errors import UserError

_CHARACTER, _SCENARIO, _EPISODE = (
    [field.name for field in dataclasses.fields(record) if field.name != "id"]
    for record in (Character, Scenario, Episode)
)
_GOAL = re.compile(r"""["']goal["']\s*:""", re.I)  # the key, in a nested object or in its text


def _character_columns(field: str, number: int) -> list[str]:
    """goal_1, goal_a, agent1_goal, character_a_goal, and for the name also agent1."""
    labels = (str(number), "abcdefgh"[number - 1])
    people = [f"{word}{label}" for word in ("character", "agent", "person") for label in labels]
    return [*(field + label for label in labels), *(person + field for person in people), *people * (field == "name")]


_NUMBERS = range(1, 9)  # of the characters that a row can spread over its columns
_OF_CHARACTERS = {f"{field}_{n}": _character_columns(field, n) for n in _NUMBERS for field in _CHARACTER}
_ANYWHERE = {"format_version", "category", "meta"}  # questions have these too
ALIASES: Aliases = {
    "format_version": (),
    "id": ("episodeid",),
    "scenario_id": (),
    "system": ("systemprompt",),
    **{field: OTHER_NAMES.get(field, ()) for field in _EPISODE},
    **{field: (*OTHER_NAMES.get(field, ()), plain(f"scenario.{field}")) for field in _SCENARIO},
    **_OF_CHARACTERS,
}


def is_header(names: Sequence[str], hints: Hints) -> bool:
    enough = ("characters", "messages", "conversation", "conversations")
    return any(name in enough for name in names) or len(_fields_among(names, hints) - _ANYWHERE) >= 2


def is_record(cells: Mapping[str, Any], hints: Hints) -> bool:
    """Whether the row has characters or turns, or a scenario that is more than a text."""
    marks = _fields_among(list(cells), hints) & {"characters", "name_1", "goal_1"}
    nested = any(_is_object(cells[name]) for name in cells if plain(name) == plain(hints.get("scenario", "scenario")))
    return bool(marks) or nested or "turns" in cells or has_messages(cells, hints)


def has_goals(cells: Mapping[str, Any], hints: Hints) -> bool:
    """Whether its people are characters with goals, as those of a question's story are not."""
    people = [cells[name] for name in cells if _fields_among([name], hints) & {"characters", "scenario"}]
    return "goal_1" in _fields_among(list(cells), hints) or any(_GOAL.search(str(person)) for person in people)


def has_messages(cells: Mapping[str, Any], hints: Hints) -> bool:
    return any(chats.holds_messages(cells[name]) for name in cells if "turns" in _fields_among([name], hints))


def known_columns(names: Sequence[str], taken: Collection[str], hints: Hints) -> list[str]:
    """Those that are a field of a scenario or an episode, and not `taken` for something else."""
    return [name for name in dict.fromkeys(names) if name not in taken and _fields_among([name], hints)]


def _fields_among(names: Sequence[str], hints: Hints) -> set[str]:
    given = {plain(name) for name in names} - {""}
    return {field for field, others in ALIASES.items() if given & {plain(field), *others, plain(hints.get(field, ""))}}


def _is_object(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, str) and value.lstrip().startswith("{"))


def to_record(cells: Mapping[str, Any], hints: Hints) -> dict[str, Any]:
    """An episode with its scenario inside it or, if the row has no field of an episode, a scenario."""
    columns = _columns(tuple(cells), tuple(hints.items()))
    given = {field: cells[name] for field, name in columns.items() if not is_missing(cells[name]) and cells[name] != ""}
    others = {name: cells[name] for name in _unknown(cells, columns, hints) if not is_missing(cells[name])}
    if "format_version" not in given:  # with one, socialjax wrote it, and its text is to come back unchanged
        given = _trimmed(given)
    if "scenario" in given and not _is_object(given["scenario"]):  # a text: the situation, or else a title
        title = given.pop("scenario")
        if given.setdefault("situation", title) is not title:
            others[columns["scenario"]] = title
    people = [{field: given.pop(key) for field in _CHARACTER if (key := f"{field}_{n}") in given} for n in _NUMBERS]
    while len(people) > 2 and not people[-1]:
        people.pop()
    scenario = {field: given.pop(field) for field in _SCENARIO if field in given}
    if any(people) and scenario.setdefault("characters", people) is not people:
        raise UserError("the characters stand both in a list and in columns of their own. Remove either.")
    if "scenario_id" in given:
        scenario["id"] = given.pop("scenario_id")
    unknown: dict[str, Any] = {"walk_away": None} if "walk_away" in columns else {}  # an empty cell does not say 0
    unknown |= {OTHER_COLUMNS: kept} if (kept := {name: cell for name, cell in others.items() if cell != ""}) else {}
    if not given.keys() & set(_EPISODE):
        return unknown | given | scenario
    inner = parse_literal(given.get("scenario", {}))
    if not isinstance(inner, dict):
        return given  # which is then refused, with the type it should have
    if twice := [field for field, value in scenario.items() if inner.get(field) not in (None, value)]:
        raise UserError(f"{twice[0]} stands both inside the scenario and beside it. Remove either.")
    return given | {"scenario": unknown | inner | scenario}


@functools.lru_cache(maxsize=256)
def _columns(names: tuple[str, ...], hints: tuple[tuple[str, str], ...]) -> dict[str, str]:
    said = dict(hints)
    columns = find_columns(names, ALIASES, said)
    if zeroth := [name for name in _unknown(names, columns, said) if plain(name) in ("name0", "goal0")]:
        raise UserError(f"The column {zeroth[0]!r} counts characters from 0. Number them from 1.")
    optional = [field for field in _OF_CHARACTERS if "characters" in columns or not field.endswith(("_1", "_2"))]
    settled = {*columns, *said, "scenario_id", *optional}
    absent = [field for field in ALIASES if field not in settled]
    leave_out(_unknown(names, columns, said), absent, "scenario or episode")
    return columns


def _unknown(names: Iterable[str], columns: Mapping[str, str], hints: Hints) -> list[str]:
    return [name for name in names if name not in columns.values() and plain(name) not in map(plain, hints)]


def _trimmed(value: Any) -> Any:
    if isinstance(value, dict):
        return {as_text(name): _trimmed(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_trimmed(item) for item in value]
    return as_text(value) if isinstance(value, str | bytes) else value
