"""Chat logs as ShareGPT and OpenAI keep them, and the scenario of any log that names only its speakers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from socialjax.data.cells import as_text, is_missing, parse_literal, plain, warn_once
from socialjax.envs.files.fields import OTHER_NAMES, as_list
from socialjax.runtime.errors import UserError
from socialjax.runtime.seeds import key_data

USER, ASSISTANT, SYSTEM = "user", "assistant", "system"
ROLE_FIELDS = ("role", "from")

_TOOL = "tool"
_ROLES = {
    **dict.fromkeys(("user", "human"), USER),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bard", "bing", "model"), ASSISTANT),
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("tool", "function", "functioncall", "observation"), _TOOL),
}
_SEAT_FIELDS, _TEXT_FIELDS = (("seat", *OTHER_NAMES["seat"]), ("text", *OTHER_NAMES["text"]))
_CALLS = ("toolcalls", "functioncall")
_THINKING_PARTS = ("thinking", "reasoning", "reasoning_text")


class Log(NamedTuple):
    turns: Any  # a transcript, or a list in which a message's role has become its `speaker`
    roles: list[str]  # in the order in which they first speak
    system: str


def is_chat_role(speaker: str) -> bool:
    return plain(speaker) in _ROLES


def holds_messages(cell: Any) -> bool:
    """Whether it is a list of objects that say who speaks."""
    try:
        first = (as_list(parse_literal(cell)) or [None])[0]
    except UserError:  # broken JSON, which the reader of its kind names
        return False
    return isinstance(first, dict) and any(plain(name) in (*ROLE_FIELDS, *_SEAT_FIELDS) for name in first)


def read_log(turns: list[Any] | str, system: str = "") -> Log:
    """Takes out what the two do not say to each other. Turns that are no messages stay as they are."""
    if isinstance(turns, str):
        return Log(turns, [], system)
    kept, roles, instructions = [], [], [system]
    for turn in turns:
        if not (role := _role(turn)):
            kept.append(turn)
            continue
        message = {
            name: value if name == "to" else words_of(value)
            for name, value in turn.items()
            if plain(name) not in (*ROLE_FIELDS, *_CALLS)
        }
        text = _field(message, _TEXT_FIELDS)
        if role == SYSTEM:
            instructions.append(text)
        elif role == _TOOL or (not text and any(turn[name] for name in turn if plain(name) in _CALLS)):
            warn_once("Calls of tools and their results are no turns, so they are left out.")
        else:
            kept.append(message | {"speaker": role})
            roles.append(role)
    return Log(kept, _distinct(roles), "\n".join(filter(None, instructions)))


def with_speakers(log: Log, scenario: Mapping[str, Any], about: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """The fields of an episode whose characters are the log's speakers, with what is known `about` each.

    It has none if a turn names no speaker.
    """
    spoken_by = [_field(turn, _SEAT_FIELDS) if isinstance(turn, dict) else "" for turn in log.turns]
    if not spoken_by or not all(spoken_by):
        return {}
    if len(speakers := _distinct(spoken_by)) > 2:
        listed = ", ".join(speaker[:30] for speaker in speakers[:5])
        raise UserError(
            f"The turns have {len(speakers)} speakers ({listed}). Give two, each spelt in one way, or list them all "
            "as the scenario's characters."
        )
    speakers = ["0", "1"] if set(speakers) <= {"0", "1"} else speakers
    speakers += [ASSISTANT if speakers == [USER] else "other"] * (len(speakers) == 1)
    seats = {plain(speaker): seat for seat, speaker in enumerate(speakers)}
    known = {plain(_ROLES.get(plain(speaker), speaker)): fields for speaker, fields in about.items()}
    characters = [{"name": _name(speaker), "goal": "", **known.get(plain(speaker), {})} for speaker in speakers]
    turns = [
        {name: value for name, value in turn.items() if plain(name) not in _SEAT_FIELDS}
        | {"seat": seats[plain(speaker)]}
        for turn, speaker in zip(log.turns, spoken_by, strict=True)
    ]
    if not any(plain(name) in ("situation", *OTHER_NAMES["situation"]) for name in scenario):
        # Nothing but its words tells this talk from another, or shows that a copy is the same.
        words = [_field(turn, _TEXT_FIELDS) for turn in turns]
        scenario = {"situation": "", "cluster": key_data(*words).tobytes().hex(), **scenario}
    fields = {"scenario": {**scenario, "characters": characters}, "turns": turns}
    return fields | ({"seats": [seats[ASSISTANT]]} if ASSISTANT in log.roles else {})


def _role(turn: Any) -> str:
    if not isinstance(turn, dict) or _field(turn, _SEAT_FIELDS):
        return ""
    role = _field(turn, ROLE_FIELDS)
    return _ROLES.get(plain(role), role)


def _field(turn: Mapping[str, Any], names: Sequence[str]) -> str:
    return next((as_text(value) for name, value in turn.items() if plain(name) in names and not is_missing(value)), "")


def words_of(content: Any) -> Any:
    """Content may be a list of parts. Those of thinking come first, in the markers that keep them private."""
    if not isinstance(content, list):
        return content
    thoughts = [part for part in content if isinstance(part, dict) and part.get("type") in _THINKING_PARTS]
    texts: list[Any] = [
        f"<think>{words_of(part.get(part['type']) or part.get('text') or '')}</think>" for part in thoughts
    ]
    texts += [part.get("text") if isinstance(part, dict) else part for part in content if part not in thoughts]
    if not all(isinstance(text, str) for text in texts):
        warn_once("The parts of a message that are not text are left out.")
    return "\n".join(text for text in texts if isinstance(text, str))


def _distinct(speakers: Sequence[str]) -> list[str]:
    distinct: dict[str, str] = {}
    for speaker in speakers:
        distinct.setdefault(plain(speaker), speaker)
    return list(distinct.values())


def _name(speaker: str) -> str:
    if speaker.isdigit():
        return f"Speaker {speaker}"
    return speaker.capitalize() if speaker in (USER, ASSISTANT, "other") else speaker
