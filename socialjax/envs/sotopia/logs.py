"""SOTOPIA's episode logs: as it exports them, with or without their messages, and as its database stores them."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from socialjax.data.cells import as_text, is_missing, parse_literal
from socialjax.data.episodes import Character, Episode, Scenario, Turn
from socialjax.envs.files.fields import read_scores
from socialjax.envs.sotopia.markup import split_hidden
from socialjax.runtime.errors import UserError
from socialjax.runtime.seeds import key_data

Json = Mapping[str, Any]

_MARKS = (["raw_messages"], ["social_interactions"], ["environment", "messages", "rewards"])  # columns of each form
_AS_EXPORTED = {"pk": "episode_id", "environment": "environment_id", "models": "experiment_model_name_pairs"}
_NESTED = (
    *("raw_messages", "messages", "social_goals", "agents_background"),
    *("experiment_model_name_pairs", "models", "rewards"),
)
_NOTHING = "did nothing"
_ACT = rf'said: "|\[action\]|\[non-verbal|left the conversation|{_NOTHING}'
_PERSONALITY, _SECRET = r"Personality and values description:", r"\S+['’]s\ssecrets:"


def is_header(names: Collection[str]) -> bool:
    return any(set(marks) <= set(names) for marks in _MARKS)


def read_log(cells: Json, default_id: str) -> Episode:
    try:
        log = {name: parse_literal(cell) if name in _NESTED else cell for name, cell in cells.items()}
        log = {name: cell for name, cell in log.items() if not is_missing(cell)}
        return _read_log(log if "social_goals" in log or "messages" not in log else _exported(log), default_id)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"This looks like a SOTOPIA log, but it cannot be read ({repr(error)[:200]}). "
            "It needs scenario, agents_background, social_goals, and raw_messages or social_interactions."
        ) from None


def _exported(stored: Json) -> Json:
    """A stored log has its scenario only in the first prompts, each of which tells its reader's own goal and secret."""
    prompts = {receiver: text for _, receiver, text in stored["messages"][0][:2]}
    labels = ["Scenario", "Participants", "Conversation Starts"]
    labels += [re.escape(f"{name}'s {part}") for name in prompts for part in ("background", "goal")]
    parts = {name: re.split(f"^({'|'.join(labels)}):", prompt, flags=re.M) for name, prompt in prompts.items()}
    told = {name: dict(zip(own[1::2], own[2::2], strict=True)) for name, own in parts.items()}
    return {_AS_EXPORTED.get(name, name): cell for name, cell in stored.items()} | {
        "raw_messages": stored["messages"],
        "scenario": next(iter(told.values()))["Scenario"],
        "agents_background": {name: own[f"{name}'s background"] for name, own in told.items()},
        "social_goals": {name: own[f"{name}'s goal"] for name, own in told.items()},
    }


def _read_log(log: Json, default_id: str) -> Episode:
    if messages := log.get("raw_messages"):
        names, first_prompt = [receiver for _, receiver, _ in messages[0][:2]], messages[0][0][2]
        rounds = [[(sender, text) for sender, _, text in message if sender != "Environment"] for message in messages]
    else:
        names, first_prompt = [name for name, goal in log["social_goals"].items() if goal is not None], ""
        rounds = _rounds(log["social_interactions"], names)
        if rounds and rounds[0][0][1] != _NOTHING:  # the first seat opens, and tools reorder an object's keys
            names.sort(key=lambda name: name != rounds[0][0][0])
    (situation, *goals), hidden = split_hidden(log["scenario"], *(log["social_goals"][name] for name in names))
    first, second = (
        _logged_character(name, goal, log["agents_background"][name]) for name, goal in zip(names, goals, strict=True)
    )
    id_, cluster = as_text(log.get("episode_id")) or default_id, as_text(log.get("environment_id"))
    # Without its id, the episodes of one scenario still form a cluster.
    cluster = cluster or key_data(situation, *goals).tobytes().hex()
    scenario = Scenario(id_, situation, (first, second), _logged_relationship(first_prompt, second), hidden, cluster)
    turns: list[Turn] = []
    for acts in filter(None, rounds):
        # Whoever does not have the turn is logged as doing nothing too.
        done = [_logged_turn(names.index(sender), text) for sender, text in acts if text != _NOTHING]
        turns += done or [Turn(1 - turns[-1].seat if turns else 0, "none")]
    judge, *players = log.get("experiment_model_name_pairs") or [""]
    scores = _logged_scores(log.get("rewards") or [])
    judge = judge if scores else ""
    return Episode(id_, scenario, tuple(turns), tuple(players), scores=scores, scored_by=judge, relationship_told=False)


def _rounds(transcript: str, names: Sequence[str]) -> list[list[tuple[str, str]]]:
    """Who did what in each round. A round is a paragraph, and an empty one is a round in which nobody acted."""
    spelt = {unicodedata.normalize(form, name): name for name in names for form in ("NFC", "NFD")}
    act = f"^({'|'.join(map(re.escape, spelt))}):? (?={_ACT})"
    before, *parts = re.split(act, transcript.replace("\r\n", "\n"), flags=re.M)
    if before.strip():
        raise ValueError(f"unknown action {before.strip()[:40]!r}")
    rounds = [[(names[0], _NOTHING)]] * before.count("\n\n")
    for number, (name, text) in enumerate(zip(parts[::2], parts[1::2], strict=True), 1):
        breaks = text[len(text.rstrip()) :].count("\n\n")
        silent = breaks if 2 * number == len(parts) else breaks - 1
        rounds += [[(spelt[name], text.rstrip())], *[[(spelt[name], _NOTHING)]] * silent]
    return rounds


def _logged_character(name: str, goal: str, background: str) -> Character:
    known, *secret = re.split(_SECRET, background, maxsplit=1)
    profile, *personality = re.split(_PERSONALITY, known, maxsplit=1)
    return Character(name, goal, "".join(secret).strip(), profile.strip(), "".join(personality).strip())


def _logged_relationship(first_prompt: str, other: Character) -> str:
    """A log does not name it, so this is the most distant one that shows what the first seat was shown."""
    if other.personality and other.personality in first_prompt:
        return "friend"
    return "acquaintance" if re.search(rf"{re.escape(other.name)} is an? \d+-year-old", first_prompt) else "stranger"


def _logged_turn(seat: int, text: str) -> Turn:
    if said := re.fullmatch(r'said: "(.*)"', text, re.S):
        return Turn(seat, "speak", said[1])
    if did := re.fullmatch(r"\[(non-verbal communication|action)\] ?(.*)", text, re.S):
        return Turn(seat, "action" if did[1] == "action" else "non-verbal communication", did[2])
    if text != "left the conversation":
        raise ValueError(f"unknown action {text[:40]!r}")
    return Turn(seat, "leave")


def _logged_scores(rewards: Sequence[Any]) -> tuple[dict[str, float | None], ...]:
    rewards = [seat[1] if isinstance(seat, list) else seat for seat in rewards]  # stored after their mean
    if len(rewards) != 2 or not all(isinstance(seat, dict) for seat in rewards):  # SOTOPIA logs a failed judge as 0
        return ()
    return tuple({name: score for name, score in read_scores(seat).items() if name != "overall"} for seat in rewards)
