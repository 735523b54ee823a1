"""Our own format of scenarios and episodes, checked field by field."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.data.actions import read_turn, split_private
from socialjax.data.cells import as_text, plain
from socialjax.data.dialogues.fields import read_fields, read_keyword, read_numbers
from socialjax.data.dialogues.markup import split_hidden
from socialjax.data.episodes import (
    FORMAT_VERSION,
    KINDS,
    RELATIONSHIPS,
    SEATS,
    Character,
    Episode,
    Scenario,
    Turn,
    to_json,
)
from socialjax.runtime.errors import UserError
from socialjax.runtime.seeds import key_data

_SEATS = {str(seat): seat for seat in SEATS}


def read_record(cells: Mapping[str, Any], default_id: str) -> Episode:
    """An episode or, as an episode without turns, a scenario."""
    fields = dict(cells)
    if (version := fields.pop("format_version", FORMAT_VERSION)) not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise UserError(f"format_version is {version!r}, and this socialjax reads {FORMAT_VERSION}. Upgrade it.")
    if "scenario" not in fields:
        scenario = _scenario(fields, default_id)
        return Episode(scenario.id, scenario)
    fields = read_fields(fields, Episode, id=default_id)
    scenario = _scenario(fields["scenario"], "")
    if not scenario.id:  # named by its content, so that the episodes of one scenario form a cluster
        content = json.dumps(to_json(scenario), sort_keys=True)
        scenario = dataclasses.replace(scenario, id=key_data(content).tobytes().hex())
    seats = [_SEATS.get(as_text(seat)) for seat in fields.get("seats", SEATS)]
    if seats not in ([0], [1], [0, 1]):
        raise UserError(f"seats is {fields['seats']}. Give [0], [1] or [0, 1].")
    scores = fields.get("scores", [])
    if len(scores) not in (0, 2) or not all(isinstance(seat, dict) for seat in scores):
        raise UserError('scores must hold numbers by dimension for each of two seats, as [{"goal": 7}, {"goal": 4}].')
    fields.update(
        scenario=scenario,
        turns=_turns(fields.get("turns", []), [one.name for one in scenario.characters]),
        players=tuple(map(as_text, fields.get("players", []))),
        seats=tuple(seats),
        scores=tuple(read_numbers(seat, "scores") for seat in scores),
    )
    return Episode(**fields)


def _scenario(cells: Mapping[str, Any], default_id: str) -> Scenario:
    fields = read_fields(cells, Scenario, id=default_id)
    people = [read_fields(one, Character) for one in fields["characters"]]
    if len(people) != 2 or people[0]["name"] == people[1]["name"]:
        raise UserError(f"The characters are {[one['name'] for one in people]}. Give two, with different names.")
    relationship = read_keyword(fields.get("relationship", Scenario.relationship), RELATIONSHIPS, "relationship is")
    (situation, *goals), hidden = split_hidden(fields["situation"], *(one["goal"] for one in people))
    for one, goal in zip(people, goals, strict=True):
        one.update(goal=goal, values=_given(one, "values"))
    fields.update(situation=situation, relationship=relationship, characters=tuple(Character(**one) for one in people))
    fields.update(items=_given(fields, "items"), judge_only=f"{fields.get('judge_only', '')} {hidden}".strip())
    _check_game(fields["items"], [one["values"] for one in people])
    return Scenario(**fields)


def _given(fields: Mapping[str, Any], name: str) -> dict[str, float]:
    """In Parquet every row has the items of all rows, and null for those that are not its own."""
    return {item: number for item, number in read_numbers(fields.get(name, {}), name).items() if number is not None}


def _check_game(items: Mapping[str, Any], values: list[Mapping[str, Any]]) -> None:
    for name, count in items.items():
        if type(count) is not int or count < 1 or not re.fullmatch(r"[^\W\d_]+(?:[ '-][^\W\d_]+)*", name):
            raise UserError(f"items has {name!r}: {count!r}. Name an item in words, and give a whole number from 1 up.")
    if len({name.lower() for name in items}) < len(items):
        raise UserError(f"The items {list(items)} differ only in letter case. Rename one.")
    for table in values:
        if table.keys() != items.keys() or min(table.values(), default=0) < 0:
            raise UserError(f"A character's values are {table}. Give points from 0 up for each of {list(items)}.")


def _turns(given: Sequence[Any] | str, names: Sequence[str]) -> tuple[Turn, ...]:
    """From objects, from strings as a player writes them, or from a transcript with a line for each."""
    speakers = {plain(name.split()[0]): seat for seat, name in enumerate(names) if name.strip()}
    speakers = (speakers if len(speakers) == 2 else {}) | {plain(name): seat for seat, name in enumerate(names)}

    def named(line: str) -> tuple[int | None, str]:
        name, colon, words = line.partition(":")
        return (speakers[plain(name)], words) if colon and plain(name) in speakers else (None, line)

    if isinstance(given, str):
        lines, given = [line for line in given.split("\n") if line.strip()], []
        for line in lines:  # where speakers are named, a line without one goes on with the turn before
            goes_on = named(lines[0])[0] is not None and named(line)[0] is None
            given.append(f"{given.pop()}\n{line}" if goes_on else line)
    turns: list[Turn] = []
    for number, one in enumerate(given, 1):
        due = 1 - turns[-1].seat if turns else 0
        if isinstance(one, str):
            seat, words = named(one)
            turns.append(read_turn(due if seat is None else seat, words))
        else:
            turns.append(_turn(one, number, due, speakers | _SEATS))
    return tuple(turns)


def _turn(cells: Any, number: int, due: int, seats: Mapping[str, int]) -> Turn:
    fields = read_fields(cells, Turn, seat=str(due))
    seat = seats.get(fields["seat"] if fields["seat"].startswith("-") else plain(fields["seat"]))
    if seat is None:
        raise UserError(f"Turn {number} has seat {fields['seat']!r}. Give 0 or 1, or the name of a character.")
    kind = fields.get("kind", Turn.kind)
    kind = "non-verbal communication" if plain(kind) == "nonverbal" else kind
    turn = Turn(**fields | {"seat": seat, "kind": read_keyword(kind, KINDS, f"Turn {number} has the kind")})
    if turn.kind == "speak" and not turn.text and cells.keys() - {"seat", "kind", *fields}:
        raise UserError(f"Turn {number} has no text, only {', '.join(cells)}. Put what is said in `text`.")
    if split_private(turn.text)[1]:
        raise UserError(f"The text of turn {number} holds a private block. Move that to its field `private`.")
    return turn
