"""Offers and their acceptance as a turn writes them, and the points that follow."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from socialjax.data.episodes import Scenario, Turn
from socialjax.envs.negotiation import acceptance
from socialjax.envs.negotiation.bargains import ACCEPT, OFFER
from socialjax.runtime.errors import UserError

Share = Mapping[str, int]  # units of every item

INSTRUCTION = (
    f'To propose a split, end your turn with "{OFFER}" and what you take, as in "{OFFER} 2 X, 0 Y."; the other gets '
    f'the rest. To agree to an offer just made, end with "{ACCEPT}" To give up, write [leave].'
)

_OFFER = re.compile(r"\boffer\**:[\s*]*I get\b([^.!?\n]*(?:\.\d[^.!?\n]*)?)", re.I)
_PLEASE = re.compile(r", ?please\Z")
_AMOUNT = re.compile(r"(\d{1,9})\s+(.+?)\s*")


class Move(NamedTuple):
    offer: Share | None = None  # what the speaker would keep
    accepts: bool = False
    impossible: bool = False


class Outcome(NamedTuple):
    shares: tuple[Share, Share] | None  # by seat; None is no deal
    standing: Share | None  # what the last speaker has offered to keep
    invalid: tuple[int, ...]  # the turns with an impossible offer, or that accepted nothing


def read_move(turn: Turn, items: Share) -> Move:
    return _read_move(turn, tuple(items.items()))


@functools.lru_cache(maxsize=1 << 14)  # every turn replays all those before it
def _read_move(turn: Turn, stock: tuple[tuple[str, int], ...]) -> Move:
    if turn.kind not in ("speak", "leave"):
        return Move()
    offers, accepts = list(_OFFER.finditer(turn.text)), acceptance.accepts(turn.text, turn.truncated)
    if not offers:
        return Move(accepts=accepts)
    cut_short = turn.truncated and offers[-1].end() == len(turn.text)
    share = None if accepts or cut_short or len(offers) > 1 else _read_share(offers[0][1], dict(stock))
    return Move(share, impossible=share is None)


def _read_share(text: str, items: Share) -> Share | None:
    """An item that is not named goes to the other side."""
    names = {form: item for item in items for form in (f"{item.lower()}s", item.lower().removesuffix("s"))}
    names |= {item.lower(): item for item in items}
    share: dict[str, int] = {}
    # Single spaces, as the patterns would take quadratic time on a long run of them.
    text = _PLEASE.sub("", " ".join(text.lower().split()).rstrip('"”*'))
    for part in re.split(r"\s*(?:,\s*and|,|\band)\s*(?=\d)", text):
        amount = _AMOUNT.fullmatch(part)
        item = names.get(amount[2]) if amount else None
        if not amount or item is None or item in share or int(amount[1]) > items[item]:
            return None
        share[item] = int(amount[1])
    return {item: share.get(item, 0) for item in items}


def around_offer(text: str) -> list[str]:
    """The words before and after an offer."""
    start, end = found.span() if (found := _OFFER.search(text)) else (len(text), len(text))
    return [part.rstrip() for part in (text[:start], text[end:].lstrip(".!?")) if part.strip()]


def replay(turns: Sequence[Turn], items: Share) -> Outcome:
    """An offer stands for the other's next turn only."""
    standing, invalid = None, []
    for index, turn in enumerate(turns):
        move = read_move(turn, items)
        if move.accepts and standing is not None and turns[index - 1].seat != turn.seat:
            shares = (rest(standing, items), standing)
            return Outcome(shares if turn.seat == 0 else shares[::-1], None, tuple(invalid))
        if move.accepts or move.impossible:
            invalid.append(index)
        standing = move.offer
        if turn.kind == "leave":
            break
    return Outcome(None, standing, tuple(invalid))


def rest(share: Share, items: Share) -> Share:
    return {item: count - share[item] for item, count in items.items()}


def worth(share: Share, values: Mapping[str, float]) -> float:
    return sum(count * values[item] for item, count in share.items())


def points(scenario: Scenario, turns: Sequence[Turn]) -> list[float]:
    """NaN where there is no deal and the scenario does not say what that gives."""
    if shares := replay(turns, scenario.items).shares:
        return [worth(shares[seat], scenario.characters[seat].values) for seat in scenario.seats]
    return [math.nan if scenario.walk_away is None else scenario.walk_away for _ in scenario.seats]


def check_stakes(items: Mapping[str, Any], values: list[Mapping[str, Any]]) -> None:
    """Of a scenario in a file, with the values of each of its characters."""
    if items and len(values) != 2:
        raise UserError(f"Two characters divide items, and this scenario has {len(values)}. Remove the others.")
    for name, count in items.items():
        if type(count) is not int or count < 1 or not re.fullmatch(r"[^\W\d_]+(?:[ '-][^\W\d_]+)*", name):
            raise UserError(f"items has {name!r}: {count!r}. Name an item in words, and give a whole number from 1 up.")
    if len({name.lower() for name in items}) < len(items):
        raise UserError(f"The items {list(items)} differ only in letter case. Rename one.")
    for table in values:
        if table.keys() != items.keys() or min(table.values(), default=0) < 0:
            raise UserError(f"A character's values are {table}. Give points from 0 up for each of {list(items)}.")
