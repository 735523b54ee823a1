"""An episode's turns: from objects, from strings as a player writes them, or from a transcript."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.data.actions import read_turn, split_private
from socialjax.data.cells import as_text, plain
from socialjax.data.episodes import KINDS, Scenario, Turn
from socialjax.envs.files import chats
from socialjax.envs.files.fields import read_fields, read_keyword
from socialjax.envs.sotopia.conversation import addressed
from socialjax.runtime.errors import UserError

_COUNTER = r"(?:\s*+(?:\d++[.)]|[\[(]?\d\d?(?::\d\d){1,2}[\])]?) )?"  # "2. " or "[10:01] "
_LABEL = re.compile(rf"{_COUNTER}([^:：\n]{{1,100}})[:：](?:\*\*(?=\s))?")  # also in bold, as a chat model writes it
_MANNER = re.compile(r"(.+?)([(\[（].*[)\]）])[\s*]*")  # "Al (smiling)"
_NAME = re.compile(r"\W*+[^\W\d][\w.'’-]*+(?: [\w.'’-]++){0,2}\W*")

Speakers = Mapping[str, int]  # the seat of each plain name


def seats_of(names: Sequence[str], roles: Sequence[str]) -> Speakers:
    """A chat's roles take the seats in the order in which they speak, unless they are the characters' names."""
    speakers = {plain(name.split()[0]): seat for seat, name in enumerate(names) if name.strip()}
    speakers = (speakers if len(speakers) == len(names) else {}) | {
        plain(name): seat for seat, name in enumerate(names)
    }
    taken = {speakers[plain(role)] for role in roles if plain(role) in speakers}
    unseated = [role for role in roles if plain(role) not in speakers and (not taken or chats.is_chat_role(role))]
    free = (seat for seat in range(len(names)) if seat not in taken)
    return speakers | dict(zip(map(plain, unseated), free, strict=False))


def read_turns(given: Sequence[Any] | str, scenario: Scenario, roles: Sequence[str] = ()) -> tuple[Turn, ...]:
    names = scenario.names
    speakers = seats_of(names, roles)
    lines = [line for line in given.split("\n") if line.strip()] if isinstance(given, str) else given
    _refuse_strangers([line for line in lines if isinstance(line, str)], speakers, names)
    turns: list[Turn] = []
    for number, entry in enumerate(_joined(lines, speakers) if isinstance(given, str) else lines, 1):
        gone = {turn.seat for turn in turns if turn.kind == "leave"} if len(names) > 2 else set()
        following = [(turns[-1].seat + step) % len(names) for step in range(1, len(names) + 1)] if turns else [0]
        due = next((seat for seat in following if seat not in gone), 0)
        if isinstance(entry, str):
            seat, words = _named(entry, speakers)
            turns.append(read_turn(due if seat is None else seat, words))
        else:
            turns.append(_from_object(entry, number, due, speakers))
    return tuple(turns if scenario.env_class else (_with_audience(turn, names) for turn in turns))


def _with_audience(turn: Turn, names: Sequence[str]) -> Turn:
    """A conversation's turn says whom it is for both in its field and in its words, and a file may give either."""
    if len(names) < 3:
        return dataclasses.replace(turn, to=())
    marked = addressed(dataclasses.replace(turn, to=()), names)
    if turn.to and not marked.to and not marked.malformed:
        return dataclasses.replace(turn, text=f"[to {', '.join(names[seat] for seat in turn.to)}] {turn.text}".strip())
    if marked.to != (turn.to or marked.to) or (marked.malformed and not turn.malformed):
        raise UserError(
            f"It is unclear who is to hear {turn.text[:40]!r}. Write [to NAME] once, with a character's name."
        )
    return marked


def _named(line: str, speakers: Speakers) -> tuple[int | None, str]:
    if label := _LABEL.match(line):
        name, manner = _name_and_manner(label[1], speakers)
        if plain(name) in speakers:
            return speakers[plain(name)], manner + line[label.end() :]
    return None, line


def _name_and_manner(label: str, speakers: Speakers) -> tuple[str, str]:
    parts = None if plain(label) in speakers else _MANNER.fullmatch(label)
    return (parts[1].strip(), parts[2]) if parts else (label, "")


def _refuse_strangers(lines: Sequence[str], speakers: Speakers, names: Sequence[str]) -> None:
    """Where turns name their speaker, a misspelt name would give its words to the other."""
    labels = [_name_and_manner(label[1], speakers)[0] for line in lines if (label := _LABEL.match(line))]
    known = [label for label in labels if plain(label) in speakers]
    unknown = [label for label in labels if plain(label) not in (*speakers, "offer") and _NAME.fullmatch(label)]
    # Lower case is mostly speech ("my price: 80"), unless the names are written so or two labels head all lines.
    any_case = any(map(str.islower, known)) or (len(unknown) == len(lines) and len(set(unknown)) == 2)
    strangers = [label for label in unknown if any_case or label in (label.title(), label.upper())]
    if strangers and (len(strangers) == len(lines) > 1 or known):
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
    seats = sorted(set(speakers.values()))

    def seat_of(name: str, field: str) -> int:
        if (seat := {str(seat): seat for seat in seats}.get(name, speakers.get(plain(name)))) is None:
            numbers = " or ".join(map(str, seats))
            raise UserError(f"Turn {number} has {field} {name!r}. Give {numbers}, or the name of a character.")
        return seat

    seat = seat_of(speaker, "seat") if speaker else due
    to = fields.get("to", ()) if len(seats) > 2 or isinstance(cells.get("to"), list) else ()
    fields["to"] = tuple(sorted({seat_of(as_text(name), "to") for name in to}))
    for name, value in cells.items():
        if (
            not speaker
            and name != "to"
            and value not in fields.values()
            and speakers.get(plain(str(value)), due) != due
        ):
            raise UserError(f"Turn {number} seems to name its speaker in {name!r}. Call that field `speaker`.")
    kind = "non-verbal communication" if plain(kind) == "nonverbal" else kind
    fields |= {"seat": seat, "kind": read_keyword(kind, KINDS, f"Turn {number} has the kind")}
    turn = Turn(**fields)
    if turn.kind == "speak" and not turn.text and cells.keys() - {"seat", "kind", *fields}:
        raise UserError(f"Turn {number} has no text among its fields ({', '.join(cells)}). Put what is said in `text`.")
    return _without_thinking(turn)


def _without_thinking(turn: Turn) -> Turn:
    """A log may hold a model's whole reply as its text."""
    public, private = split_private(turn.text)
    if not private:
        return turn
    turn = dataclasses.replace(turn, text=public, private=turn.private + private)
    return turn if public or turn.kind == "leave" else dataclasses.replace(turn, kind="none", malformed=True)
