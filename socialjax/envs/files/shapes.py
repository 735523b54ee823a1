"""Which of the known shapes a user's rows have, and their episodes."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from socialjax.data import question_columns
from socialjax.data.cells import Hints, plain
from socialjax.data.episodes import MAX_TURNS, Episode
from socialjax.data.locations import Location
from socialjax.data.rows import Row, brief_errors
from socialjax.envs.files import columns, native, turn_rows
from socialjax.envs.negotiation import casino
from socialjax.envs.sotopia import logs
from socialjax.runtime.errors import UserError


def is_header(names: Sequence[str], hints: Hints) -> bool:
    return _is_log(names) or columns.is_header(names, hints) or turn_rows.is_header(names, hints)


def is_dialogue(cells: Mapping[str, Any], hints: Hints) -> bool:
    """As opposed to a question, whose story may be called a scenario or a dialogue, and may list its people."""
    cells = next(iter(_wrapped(cells, hints)), cells)

    def has(field: str) -> bool:
        return bool(hints.get(field) or question_columns.columns_for(field, list(cells), hints))

    if "question" in hints or "question" in map(plain, cells):
        return False
    if _is_log(list(cells)) or columns.has_goals(cells, hints):
        return True
    if has("options") or (has("question") and (has("answer") or not columns.has_messages(cells, hints))):
        return False
    return columns.is_record(cells, hints) or turn_rows.is_header(list(cells), hints)


@brief_errors()
def read(location: Location) -> list[Episode]:
    location.check_hints({**columns.ALIASES, **turn_rows.ALIASES})
    episodes: dict[str, Episode] = {}
    for number, (row, read_one) in enumerate(_readers(location), 1):
        try:
            episode = read_one(f"item-{number}")
            if len(episode.turns) > MAX_TURNS:
                raise UserError(f"the episode has more than {MAX_TURNS:,} turns. Split or remove it.")
            if episodes.setdefault(episode.id, episode) is not episode:
                raise UserError(
                    f"the id {episode.id[:80]!r} stands twice. Give each record an id of its own, "
                    "or append ::id= to the source to number them."
                )
        except UserError as error:
            raise UserError(f"{row.where}: {error}") from None
    return list(episodes.values())


def _readers(location: Location) -> Iterator[tuple[Row, Callable[[str], Episode]]]:
    """For each episode its first row, and what reads it under a default id."""
    hints = location.hints
    rows = location.rows(functools.partial(is_header, hints=hints))
    for _, same_origin in itertools.groupby(rows, lambda row: row.origin):
        table = [unwrapped for row in same_origin for unwrapped in _unwrap(row, hints)]
        if not _is_turn(table[0].cells, hints):
            yield from ((row, functools.partial(_read_row, row.cells, hints)) for row in table)
            continue
        try:
            talks = list(turn_rows.talks(table, hints))
        except UserError as error:
            raise UserError(f"{table[0].origin}: {error}") from None
        yield from ((talk.rows[0], functools.partial(turn_rows.read_talk, talk, hints)) for talk in talks)


def _read_row(cells: Mapping[str, Any], hints: Hints, default_id: str) -> Episode:
    if logs.is_header(cells):
        return logs.read_log(cells, default_id)
    if casino.is_header(cells):
        return casino.read_log(cells, default_id)
    return native.read_record(columns.to_record(cells, hints), default_id)


def _is_log(names: Sequence[str]) -> bool:
    return logs.is_header(names) or casino.is_header(names)


def _is_turn(cells: Mapping[str, Any], hints: Hints) -> bool:
    has_turns = "turns" in cells or "turns" in hints or columns.has_messages(cells, hints)
    return turn_rows.is_header(list(cells), hints) and not has_turns


def _wrapped(cells: Mapping[str, Any], hints: Hints) -> list[dict[str, Any]]:
    """The records of {"conversations": [...]}, where that holds whole dialogues and not the messages of one."""
    inner = cells.get("conversations") or cells.get("conversation") or cells.get("messages")
    if not (isinstance(inner, list) and all(isinstance(record, dict) for record in inner)):
        return []
    return inner if _is_log(list(inner[0])) or columns.is_record(inner[0], hints) else []


def _unwrap(row: Row, hints: Hints) -> list[Row]:
    inner = enumerate(_wrapped(row.cells, hints), 1)
    return [Row(row.origin, f"item {number} of the list at {row.place}", cells) for number, cells in inner] or [row]
