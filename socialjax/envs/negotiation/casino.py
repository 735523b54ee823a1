"""CaSiNo (Chawla et al. 2021, arXiv 2103.15721): campers who divide food, water and firewood."""

import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import Any

from socialjax.data.benchmarks import files
from socialjax.data.cells import as_text, parse_literal, plain
from socialjax.data.episodes import Character, Episode, Scenario, Turn
from socialjax.envs.files.fields import as_list, read_scores
from socialjax.envs.negotiation.bargains import ACCEPT, write_offer
from socialjax.runtime.errors import UserError

_ITEMS = {"food": 3, "water": 3, "firewood": 3}
_POINTS = {"High": 5, "Medium": 4, "Low": 3}
_WALK_AWAY = 5
_NAMES = ("Alex", "Sam")  # the participants are anonymous
_SITUATION = "Two neighbours on a campsite divide some spare supplies."


def load(split: str) -> list[Episode]:
    name = {"train": "casino_train", "validation": "casino_valid"}[split]
    (path,) = (path for path in files.fetch("casino") if path.stem == name)
    return [_episode(dialogue, "") for dialogue in json.loads(path.read_bytes())]


def is_header(names: Collection[str]) -> bool:
    return "chat_logs" in names


def read_log(cells: Mapping[str, Any], default_id: str) -> Episode:
    """A dialogue of CaSiNo's own files, or of a copy in another format."""
    try:
        return _episode({name: parse_literal(cell) for name, cell in cells.items()}, default_id)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"This looks like a CaSiNo dialogue, but it cannot be read ({repr(error)[:200]}). "
            "It needs chat_logs and participant_info as CaSiNo publishes them."
        ) from None


def _episode(dialogue: Mapping[str, Any], default_id: str) -> Episode:
    chat, people = as_list(dialogue["chat_logs"]) or [], dialogue["participant_info"]
    order = sorted(people, key=lambda person: person != chat[0]["id"])
    first, second = (_character(name, people[person]) for name, person in zip(_NAMES, order, strict=True))
    id_ = f"casino-{number}" if (number := as_text(dialogue.get("dialogue_id"))) else default_id
    turns: list[Turn] = []
    for message in chat:
        turn = _turn(order.index(message["id"]), message)
        if turns and turns[-1].seat == turn.seat:  # whoever rejects an offer also goes on
            turn = dataclasses.replace(turn, text=f"{turns.pop().text} {turn.text}")
        turns.append(turn)
    return Episode(
        id_,
        Scenario(
            id_,
            _SITUATION,
            (first, second),
            max_turns=max(Scenario.max_turns, len(turns)),
            items=_ITEMS,
            walk_away=_WALK_AWAY,
        ),
        tuple(turns),
        players=("person", "person"),
        scores=tuple(read_scores({"points": people[person]["outcomes"]["points_scored"]}) for person in order),
        scored_by="CaSiNo",
    )


def _character(name: str, person: Mapping[str, Any]) -> Character:
    items = {rank: plain(item) for rank, item in person["value2issue"].items()}
    if sorted(items.values()) != sorted(_ITEMS):
        raise ValueError(f"value2issue must rank {', '.join(_ITEMS)}")
    reasons = " ".join(f"On {items[rank]}: {person['value2reason'][rank].strip().rstrip('.')}." for rank in _POINTS)
    return Character(name, f"Get what you need most. {reasons}", values={items[r]: _POINTS[r] for r in _POINTS})


def _turn(seat: int, message: Mapping[str, Any]) -> Turn:
    text = message["text"] or ""
    if text == "Walk-Away":
        return Turn(seat, "leave")
    if text == "Submit-Deal":
        share = {item.lower(): int(count) for item, count in message["task_data"]["issue2youget"].items()}
        text = write_offer({item: share[item] for item in _ITEMS})
    return Turn(seat, "speak", {"Accept-Deal": ACCEPT, "Reject-Deal": "I reject that."}.get(text, text))
