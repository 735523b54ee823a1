"""Our own format, checked field by field. Unknown names are refused: a misspelt `secret` must not pass unnoticed."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from typing import Any

from socialjax.data.actions import read_turn, split_private
from socialjax.data.dialogues.markup import split_hidden
from socialjax.data.episodes import FORMAT_VERSION, KINDS, RELATIONSHIPS, SEATS, Character, Episode, Scenario, Turn
from socialjax.runtime.errors import UserError, suggest
from socialjax.runtime.seeds import key_data

_NUMBER = (int, float)
_IN_WORDS = {
    str: "text",
    list: "a list",
    dict: "an object",
    bool: "true or false",
    int: "a whole number",
    _NUMBER: "a number",
}


def read_record(cells: Mapping[str, Any], default_id: str) -> Episode:
    """An episode or, as an episode without turns, a scenario."""
    fields = {name: _whole(value) for name, value in cells.items() if value is not None}
    if (version := fields.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise UserError(f"format_version is {version!r}, and this socialjax reads {FORMAT_VERSION}. Upgrade it.")
    if "scenario" not in fields or "characters" in fields:
        scenario = _scenario(fields, default_id)
        return Episode(scenario.id, scenario)
    types = {"scenario": dict, "turns": list, "players": list, "seats": list, "scores": list}
    fields = _checked({"id": default_id} | fields, Episode, types)
    content = json.dumps(fields["scenario"], sort_keys=True)  # so that episodes of one scenario form a cluster
    scenario = _scenario(fields["scenario"], key_data(content).tobytes().hex())
    turns: list[Turn] = []
    for index, cells in enumerate(fields.get("turns", [])):
        turns.append(_turn(cells, index, due=1 - turns[-1].seat if turns else 0))
    seats, scores = fields.get("seats", list(SEATS)), fields.get("scores", [])
    if seats not in ([0], [1], [0, 1]):
        raise UserError(f"seats is {seats}. Give [0], [1] or [0, 1].")
    if len(scores) not in (0, 2) or not all(_is_table(seat, allow_missing=True) for seat in scores):
        raise UserError('scores must hold numbers by dimension for each of two seats, as [{"goal": 7}, {"goal": 4}].')
    lists = {"turns": turns, "players": map(str, fields.get("players", [])), "seats": seats, "scores": scores}
    fields |= {name: tuple(items) for name, items in lists.items()}
    fields["scenario"] = scenario
    return Episode(**fields)


def _whole(value: Any) -> Any:
    """Data frames save 3 as 3.0."""
    if isinstance(value, dict):
        return {name: _whole(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _scenario(cells: Mapping[str, Any], default_id: str) -> Scenario:
    types = {"characters": list, "max_turns": int, "items": dict, "walk_away": _NUMBER}
    fields = _checked({"id": default_id} | dict(cells), Scenario, types)
    people = [_checked(one, Character, {"values": dict}) for one in fields["characters"]]
    if len(people) != 2 or people[0]["name"] == people[1]["name"]:
        raise UserError(f"The characters are {[one['name'] for one in people]}. Give two, with different names.")
    relationship = fields.get("relationship", Scenario.relationship).strip().lower()
    if relationship not in RELATIONSHIPS:
        raise UserError(f"relationship is {relationship!r}. {suggest(relationship, RELATIONSHIPS)}")
    if fields.get("max_turns", 1) < 1:
        raise UserError(f"max_turns is {fields['max_turns']}. It must be at least 1.")
    _check_game(fields.get("items", {}), [one.get("values", {}) for one in people])
    (situation, *goals), hidden = split_hidden(fields["situation"], *(one["goal"] for one in people))
    for one, goal in zip(people, goals, strict=True):
        one["goal"] = goal
    fields.update(situation=situation, relationship=relationship, characters=tuple(Character(**one) for one in people))
    fields["judge_only"] = f"{fields.get('judge_only', '')} {hidden}".strip()
    return Scenario(**fields)


def _check_game(items: Mapping[str, Any], values: list[Mapping[str, Any]]) -> None:
    for name, count in items.items():
        if type(count) is not int or count < 1 or not re.fullmatch(r"[^\W\d_]+(?:[ '-][^\W\d_]+)*", name):
            raise UserError(f"items has {name!r}: {count!r}. Name an item in words, and give a whole number from 1 up.")
    if len({name.lower() for name in items}) < len(items):
        raise UserError(f"The items {list(items)} differ only in letter case. Rename one.")
    for table in values:
        if table.keys() != items.keys() or not _is_table(table) or min(table.values(), default=0) < 0:
            raise UserError(f"A character's values are {table}. Give points from 0 up for each of {list(items)}.")


def _turn(cells: Any, index: int, due: int) -> Turn:
    if isinstance(cells, str):
        return read_turn(due, cells)
    types = {"seat": int, "malformed": bool, "truncated": bool, "dropped": int}
    turn = Turn(**_checked({"seat": due} | cells if isinstance(cells, dict) else cells, Turn, types))
    if split_private(turn.text)[1]:
        raise UserError(f"The text of turn {index + 1} holds a private block. Move that to its field `private`.")
    if turn.seat not in SEATS:
        raise UserError(f"Turn {index + 1} has seat {turn.seat}. Give 0 or 1, in the order of the characters.")
    if turn.kind not in KINDS:
        raise UserError(f"Turn {index + 1} has the kind {turn.kind!r}. {suggest(turn.kind, KINDS)}")
    return turn


def _checked(cells: Any, record: type, types: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `record`, which are text unless `types` says otherwise."""
    what, known = record.__name__.lower(), {field.name: field for field in dataclasses.fields(record)}
    if not isinstance(cells, dict):
        raise UserError(f"Each {what} must be a JSON object, and one is {str(cells)[:40]!r}.")
    fields = {name: value for name, value in cells.items() if value is not None}
    fields |= {name: str(fields[name]) for name in ("id", "cluster") if type(fields.get(name)) is int}
    for name, value in fields.items():
        if name not in known:
            raise UserError(f"No {what} has a field {name!r}. {suggest(name, known)}")
        wanted = types.get(name, str)
        if type(value) not in (wanted if isinstance(wanted, tuple) else (wanted,)):
            raise UserError(f"The {what}'s {name} is {str(value)[:40]!r}. It must be {_IN_WORDS[wanted]}.")
    for name, field in known.items():
        if name not in fields and field.default is field.default_factory is dataclasses.MISSING:
            raise UserError(f"The {what} has no {name}. Add it.")
    return fields


def _is_table(table: Any, allow_missing: bool = False) -> bool:
    def fits(value: Any) -> bool:
        return (type(value) in _NUMBER and math.isfinite(value)) or (allow_missing and value is None)

    return isinstance(table, dict) and all(map(fits, table.values()))
