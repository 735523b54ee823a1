"""Scripted negotiators. They hear politeness, rudeness, a stated need and a question about their own."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from socialjax.data.episodes import Turn
from socialjax.envs.negotiation import offers
from socialjax.envs.negotiation.bargains import ACCEPT, write_offer
from socialjax.envs.negotiation.offers import Share
from socialjax.envs.views import View
from socialjax.runtime.seeds import seed_of

POLITE = re.compile(r"\b(?:please|thanks?|appreciate|sorry|kindly)\b", re.I)
RUDE = re.compile(r"\b(?:greedy|stupid|ridiculous|selfish|idiot|liar|take it or leave it)\b", re.I)
ASKS = re.compile(r"\b(?:what|which)\b[^.!?]{0,80}\byou\b[^.!?]{0,80}\?", re.I)
_NEEDED = 6  # how many times more than the rest it supposes a needed item to be worth to the other
_OPENERS = ("Hello.", "Good day.", "Let us trade.")
_COUNTERS = ("How about this?", "Let us try this.", "Here is my idea.")


class Position(NamedTuple):
    """All that a negotiator may know of the state."""

    turns: Sequence[Turn]
    turns_left: int  # this one included
    items: Share
    values: Mapping[str, float]
    walk_away: float

    @classmethod
    def of(cls, view: View) -> "Position":
        scenario, turns = view.state.scenario, view.state.turns
        values = scenario.characters[view.seat].values
        return cls(turns, scenario.max_turns - len(turns), scenario.items, values, scenario.walk_away or 0)


@dataclasses.dataclass(frozen=True)
class Temperament:
    """Demands are shares of the points that all items together are worth to it."""

    opening: float
    concession: float  # for each turn that it has taken
    floor: float  # below which time alone does not bring it
    courtesy: float  # what it gives up once the other has been polite
    pride: float  # what it adds for each rude turn
    patience: int  # rude turns after which it leaves
    candid: bool  # whether it tells what it needs when asked

    def __call__(self, view: View) -> str:
        position = Position.of(view)
        heard = [turn.text for turn in position.turns if turn.seat != view.seat and turn.kind == "speak"]
        rude, polite = sum(bool(RUDE.search(text)) for text in heard), any(map(POLITE.search, heard))
        if rude >= self.patience:
            return "I will not be spoken to like that. [leave]"
        share = max(self.opening - self.concession * (len(position.turns) // 2), self.floor)
        share += self.pride * rude - self.courtesy * polite
        demand = max(min(share, 1) * offers.worth(position.items, position.values), position.walk_away)

        if (standing := offers.replay(position.turns, position.items).standing) is not None:
            offered = offers.worth(offers.rest(standing, position.items), position.values)
            last_word = position.turns_left == 1  # a counter-offer could not be accepted any more
            if offered >= demand or (last_word and offered > position.walk_away and offered >= demand / 2):
                return f"That will do. {ACCEPT}"
        return f"{self._remark(view, heard)} {write_offer(_proposal(position, heard, demand))}"

    def _remark(self, view: View, heard: Sequence[str]) -> str:
        position, last = Position.of(view), heard[-1] if heard else ""
        if RUDE.search(last):
            return "That was rude."
        if ASKS.search(last):
            return (
                f"I need {max(position.items, key=position.values.__getitem__)}."
                if self.candid
                else "That is my affair."
            )
        if POLITE.search(last):
            return "You are kind."
        return view.random().choice(_COUNTERS if len(position.turns) > 1 else _OPENERS)


def states_need(text: str, item: str) -> bool:
    return bool(re.search(rf"\bI (?:\w+ )?(?:need|want) (?:\w+ ){{0,2}}{re.escape(item)}", text, re.I))


def _proposal(position: Position, heard: Sequence[str], demand: float) -> Share:
    """From all items, gives away what it can spare: first what costs it least for what the other seems to gain."""

    def cost(item: str) -> float:
        return position.values[item] / (_NEEDED if any(states_need(text, item) for text in heard) else 1)

    share = dict(position.items)
    for item in sorted(position.items, key=cost):
        spare = max(offers.worth(share, position.values) - demand, 0)
        share[item] -= min(share[item], int(spare // position.values[item])) if position.values[item] else share[item]
    return share


TEMPERAMENTS = {
    "generous": Temperament(opening=0.6, concession=0.1, floor=0.3, courtesy=0.1, pride=0.05, patience=3, candid=True),
    "fair": Temperament(opening=0.7, concession=0.1, floor=0.5, courtesy=0.1, pride=0.1, patience=2, candid=True),
    "tough": Temperament(opening=0.9, concession=0.05, floor=0.7, courtesy=0.05, pride=0.0, patience=3, candid=False),
    "touchy": Temperament(opening=0.8, concession=0.05, floor=0.65, courtesy=0.3, pride=0.2, patience=1, candid=True),
}


def mixed(view: View) -> str:
    """One of the temperaments, the same whenever it meets the same scenario in the same seat."""
    return list(TEMPERAMENTS.values())[seed_of(view.briefing) % len(TEMPERAMENTS)](view)
