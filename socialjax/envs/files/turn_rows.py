"""A table with a row for each turn."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from socialjax.data.actions import read_turn
from socialjax.data.cells import Aliases, Hints, as_text, find_columns, plain
from socialjax.data.episodes import Episode
from socialjax.data.rows import Row
from socialjax.envs.files import chats, columns, native
from socialjax.envs.files.fields import OTHER_NAMES, as_number, leave_out
from socialjax.runtime.errors import UserError

_TALKS = ("dialogue", "dialog", "conversation", "conv", "episode", "chat", "session", "thread")
_OF_SPEAKERS = ("goal", "secret", "profile", "personality", "values")
ALIASES: Aliases = {
    "dialogue_id": [f"{talk}{ending}" for talk in _TALKS for ending in ("", "id", "no", "number")],
    "turn": [f"{unit}{ending}" for unit in ("turn", "utterance") for ending in ("id", "idx", "index", "no", "number")],
    "speaker": (
        "seat",
        "speakerid",
        "speakeridx",
        "speakername",
        "sender",
        "author",
        "agent",
        "character",
        *chats.ROLE_FIELDS,
    ),
    **{field: OTHER_NAMES.get(field, ()) for field in ("text", "kind", "private", "to", *_OF_SPEAKERS)},
}


@dataclasses.dataclass(frozen=True)
class Talk:
    """The rows of one dialogue."""

    id: str
    rows: list[Row]
    found: Mapping[str, str]  # the column of each field of ALIASES

    def cell(self, row: Row, field: str) -> Any:
        return row.cells.get(self.found.get(field, ""))


def is_header(names: Sequence[str], hints: Hints) -> bool:
    given = {plain(name) for name in names} - {""}
    return all(given & {field, *ALIASES[field], plain(hints.get(field, ""))} for field in ("speaker", "text"))


def talks(rows: Sequence[Row], hints: Hints) -> Iterator[Talk]:
    """By their id, of which an empty one is that of the row above. Without ids, the turns' numbers start again, or a
    new JSON list does.
    """
    names = list(dict.fromkeys(name for row in rows for name in row.cells))
    found = find_columns(names, {**ALIASES, "id": ()}, hints)
    ids = [_text(row, found.get("id" if "id" in hints else "dialogue_id", found.get("id"))) for row in rows]
    if "dialogue_id" not in found and "id" not in hints and len(set(ids)) == len(rows) > 1:
        ids = [""] * len(rows)  # they number the rows
    numbers = [as_number(row.cells.get(found.get("turn", ""))) for row in rows]
    numbered, named = None not in numbers, any(ids)
    by_id: dict[str | int, list[int]] = {}
    key: str | int = 0
    for index, id_ in enumerate(ids):
        if id_:
            key = id_
        elif not named and index:
            restarts = numbered and numbers[index] == numbers[0] < numbers[index - 1]
            key = index if restarts or rows[index].list_at != rows[index - 1].list_at else key
        by_id.setdefault(key, []).append(index)
    for key, own in by_id.items():
        ordered = sorted(own, key=numbers.__getitem__) if numbered else own
        yield Talk(key if isinstance(key, str) else "", [rows[index] for index in ordered], found)


def read_talk(talk: Talk, hints: Hints, default_id: str) -> Episode:
    """A column of the scenario may be filled in one row or in all. A character's may stand in the rows of its turns."""
    cells: dict[str, Any] = {}
    about: dict[str, dict[str, Any]] = {}
    shared = set(columns.known_columns([name for row in talk.rows for name in row.cells], talk.found.values(), hints))
    for row in talk.rows:
        for name, value in row.cells.items():
            if name not in talk.found.values():
                _fill(cells, name, value, row, must_agree=name in shared)
        for field in _OF_SPEAKERS:
            _fill(about.setdefault(as_text(talk.cell(row, "speaker")), {}), field, talk.cell(row, field), row)
    for name in [name for name in cells if name not in shared]:
        if len({str(cell) for row in talk.rows if as_text(str(cell := row.cells.get(name) or ""))}) > 1:
            leave_out([name], (), "turn")
            del cells[name]
    left = {field: column for field, column in hints.items() if field not in (*ALIASES, "id") and column in cells}
    record = columns.to_record(cells | {"turns": [_turn(talk, row) for row in talk.rows]}, left)
    if any(about.values()) and "characters" in record["scenario"]:
        raise UserError("the characters stand both in the rows of their turns and in other columns. Remove either.")
    return native.read_record(record, talk.id or default_id, about)


def _text(row: Row, column: str | None) -> str:
    return as_text(row.cells.get(column or ""))


def _fill(known: dict[str, Any], name: str, value: Any, row: Row, must_agree: bool = True) -> None:
    def is_empty(cell: Any) -> bool:
        return not isinstance(cell, list | dict) and as_text(cell) == ""

    if plain(name) == "walkaway" and name not in known:
        known[name] = value  # even if it is empty, since that says that it is unknown
    elif is_empty(value):
        return
    elif is_empty(known.get(name)):
        known[name] = value
    elif must_agree and str(known[name]).strip() != str(value).strip():
        raise UserError(
            f"its {name[:40]!r} is another at {row.place}. Give a dialogue one, and each dialogue its own dialogue_id."
        )


def _turn(talk: Talk, row: Row) -> dict[str, Any]:
    speaker, text = as_text(talk.cell(row, "speaker")), as_text(chats.words_of(talk.cell(row, "text")))
    if not speaker:
        raise UserError(f"the turn at {row.place} has no speaker. Name one, or remove the row.")
    is_role = plain(talk.found["speaker"]) in chats.ROLE_FIELDS or chats.is_chat_role(speaker)
    turn = {"role" if is_role else "speaker": speaker, "text": text, "private": as_text(talk.cell(row, "private"))}
    turn |= {"to": to} if (to := as_text(talk.cell(row, "to"))) else {}
    if kind := as_text(talk.cell(row, "kind")):
        return turn | {"kind": kind}
    written = read_turn(0, text)
    private = turn["private"] + written.private
    return turn | {"kind": written.kind, "text": written.text, "private": private, "malformed": written.malformed}
