"""What templates/explorer.js lays out. A card is one task, and its entries stand side by side.

card:   key, title, context [[label, text]], entries, and maybe run, step, numbers, weights
entry:  maybe title, text, turns, numbers, verdict, reasons {term: text}, gate, notes, entries (the responses to a plan)
turn:   speaker, text, own, and maybe plan, flaw, numbers, margins, whisker

A `text` or a `plan` is a list of `Span`s.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from socialjax.data.actions import joined, write_turn
from socialjax.data.episodes import Episode, Scenario, Turn
from socialjax.report.spans import spans
from socialjax.training.examples import spread

Card = dict[str, Any]
Entry = dict[str, Any]

_PROBES = 20
_Item = TypeVar("_Item")


class View(NamedTuple):
    name: str  # in links
    title: str
    about: str
    cards: Sequence[Card]
    held: Sequence[str]  # sentences on what the page holds, and where the rest is


def size(value: object) -> int:
    return len(json.dumps(value, separators=(",", ":")))


def fitting(items: Sequence[_Item], card: Callable[[_Item], Card], room: int) -> list[Card]:
    """The cards of as many evenly spaced items as take about `room` bytes, and at least of one."""
    probes = [size(card(item)) for item in spread(items, _PROBES)]
    cards = [card(item) for item in spread(items, max(room * len(probes) // (sum(probes) or 1), 1))]
    return spread(cards, max(len(cards) * room // size(cards), 1))  # the probes may have been short ones


def held(shown: int, total: int, what: str, rule: str, where: str, run: str = "") -> str:
    start = f"Of {run}, the" if run else "The"
    if shown == total:
        return f"{start} page holds all {what} ({total:,})."
    return f"{start} page holds {shown:,} of {total:,} {what}, {rule}. The other {total - shown:,} are only in {where}."


def given(**fields: Any) -> dict[str, Any]:
    """Without the empty ones, which the script does without."""
    return {name: value for name, value in fields.items() if value}


def numbers(values: Mapping[str, float | None]) -> dict[str, float | None]:
    return {
        name.replace("_", " "): float(f"{value:.5g}") if value is not None and math.isfinite(value) else None
        for name, value in values.items()
    }


def verdict(right: bool, answer: str, gold: Sequence[str], is_open: bool) -> dict[str, Any]:
    return {"right": right, "answer": answer, "gold": (" or " if is_open else ", ").join(gold)}


def setting(scenario: Scenario) -> list[tuple[str, str]]:
    def listed(label: str, amounts: Sequence[str]) -> str:
        return f"{label}: {', '.join(amounts)}." if amounts else ""

    items = listed("To divide", [f"{count} {item}" for item, count in scenario.items.items()])
    people = [
        (person.name, joined(person.goal, person.secret and f"Secret: {person.secret}", listed("Points", points)))
        for person in scenario.characters
        for points in [[f"{item} {value}" for item, value in person.values.items()]]
    ]
    return [("", joined(scenario.situation, items)), *people]


def turn(episode: Episode, said: Turn, own: bool) -> dict[str, Any]:
    flaw = "malformed" if said.malformed else "truncated" if said.truncated else ""
    shown = {"speaker": episode.scenario.names[said.seat], "text": [("", write_turn(said))]}
    return shown | given(own=own, plan=spans(said.private.strip(), staged=False), flaw=flaw)
