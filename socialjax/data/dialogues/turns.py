"""An episode's turns: from objects, from strings as a player writes them, or from a transcript."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.data.actions import read_turn, split_private
from socialjax.data.cells import plain
from socialjax.data.dialogues.fields import read_fields, read_keyword
from socialjax.data.episodes import KINDS, SEATS, Turn
from socialjax.runtime.errors import UserError

SEAT_NUMBERS = {str(seat): seat for seat in SEATS}

_LABEL = re.compile(r"([^:\n]{1,100}):(?:\*\*(?=\s))?")  # also in bold, as a chat model writes it
_NAME = re.compile(r"\W*+[^\W\d][\w.'’-]*+(?: [\w.'’-]++){0,2}\W*")

Speakers = Mapping[str, int]  # the seat of each plain name


def read_turns(given: Sequence[Any] | str, names: Sequence[str]) -> tuple[Turn, ...]:
    speakers = {plain(name.split()[0]): seat for seat, name in enumerate(names) if name.strip()}
    speakers = (speakers if len(speakers) == 2 else {}) | {plain(name): seat for seat, name in enumerate(names)}
    lines = [line for line in given.split("\n") if line.strip()] if isinstance(given, str) else given
    _refuse_strangers([line for line in lines if isinstance(line, str)], speakers, names)
    turns: list[Turn] = []
    for number, one in enumerate(_joined(lines, speakers) if isinstance(given, str) else lines, 1):
        due = 1 - turns[-1].seat if turns else 0
        if isinstance(one, str):
            seat, words = _named(one, speakers)
            turns.append(read_turn(due if seat is None else seat, words))
        else:
            turns.append(_from_object(one, number, due, speakers))
    return tuple(turns)


def _named(line: str, speakers: Speakers) -> tuple[int | None, str]:
    label = _LABEL.match(line)
    return (speakers[plain(label[1])], line[label.end() :]) if label and plain(label[1]) in speakers else (None, line)


def _refuse_strangers(lines: Sequence[str], speakers: Speakers, names: Sequence[str]) -> None:
    """Where turns name their speaker, a misspelt name would give its words to the other."""
    labels = [label[1] for line in lines if (label := _LABEL.match(line))]
    unknown = [label for label in labels if plain(label) not in (*speakers, "offer")]
    strangers = [label for label in unknown if _NAME.fullmatch(label) and label == label.title()]
    if strangers and (len(strangers) == len(lines) > 1 or any(plain(label) in speakers for label in labels)):
        raise UserError(
            f"A turn begins with {strangers[0] + ':'!r}, and the characters are {' and '.join(names)}. "
            'Write one of those names, or give the turns as [{"speaker": NAME, "text": ...}, ...].'
        )


def _joined(lines: Sequence[str], speakers: Speakers) -> Sequence[str]:
    """Where speakers are named, a line without one goes on with the turn before."""
    starts = [index for index, line in enumerate(lines) if _named(line, speakers)[0] is not None]
    if starts and starts[0]:
        raise UserError(
            f"The first turn, {lines[0][:40]!r}, names no speaker, while others do. Name one, or remove it."
        )
    ends = [*starts[1:], len(lines)]
    return ["\n".join(lines[start:end]) for start, end in zip(starts, ends, strict=False)] or lines


def _from_object(cells: Any, number: int, due: int, speakers: Speakers) -> Turn:
    fields = read_fields(cells, Turn, seat="")
    speaker, kind = fields["seat"], fields.get("kind", Turn.kind)
    seat = SEAT_NUMBERS.get(speaker, speakers.get(plain(speaker))) if speaker else due
    if seat is None:
        raise UserError(f"Turn {number} has seat {speaker!r}. Give 0 or 1, or the name of a character.")
    for name, value in cells.items():
        if not speaker and value not in fields.values() and speakers.get(plain(str(value)), due) != due:
            raise UserError(f"Turn {number} seems to name its speaker in {name!r}. Call that field `speaker`.")
    kind = "non-verbal communication" if plain(kind) == "nonverbal" else kind
    fields |= {"seat": seat, "kind": read_keyword(kind, KINDS, f"Turn {number} has the kind")}
    turn = Turn(**fields)
    if turn.kind == "speak" and not turn.text and cells.keys() - {"seat", "kind", *fields}:
        raise UserError(f"Turn {number} has no text, only {', '.join(cells)}. Put what is said in `text`.")
    if split_private(turn.text)[1]:
        raise UserError(f"The text of turn {number} holds a private block. Move that to its field `private`.")
    return turn
