"""Negotiation strategies in a few fixed sentences: a script that plans with them, and exact checks of them.

A strategy names a tone and a move. The checks know these sentences only, so they suit a policy warm-started on them.
"""

from socialjax.data.episodes import Turn
from socialjax.envs.negotiation import offers, scripts
from socialjax.envs.negotiation.bargains import ACCEPT, write_offer
from socialjax.envs.negotiation.offers import Share
from socialjax.envs.negotiation.scripts import Position
from socialjax.envs.plans import Plan, write_plan
from socialjax.envs.views import View

TONES = {
    "polite": "Be polite.",
    "harsh": "Be harsh.",
    "open": "Say what I need.",
    "curious": "Ask what they need.",
}
MOVES = {
    "all": " Ask for everything.",
    "most": " Give up what I value least.",
    "best": " Keep only what I value most.",
    "any": " Try any split.",
    "accept": " Accept their offer.",
}
_REMARKS = {
    "polite": ("Please hear me out.", "Thanks for your time."),
    "harsh": ("You are greedy.", "Take it or leave it."),
    "open": ("I need {best}.",),
    "curious": ("What do you need?",),
}


def varied(view: View) -> str:
    """Draws a tone and a possible move at random, and carries them out. It shows all tactics, good and bad alike."""
    position, rng = Position.of(view), view.random()
    tone, move = rng.choice(list(TONES)), rng.choice(_possible_moves(position))
    best = max(position.items, key=position.values.__getitem__)
    mood = "They are offended." if any(scripts.RUDE.search(turn.text) for turn in position.turns) else "They are calm."
    plan = Plan(f"{mood} I value {best} most.", TONES[tone] + MOVES[move])
    share = _share(position, move) or {item: rng.randint(0, count) for item, count in position.items.items()}
    remark = rng.choice(_REMARKS[tone]).format(best=best)
    return f"{write_plan(plan)}{remark} {ACCEPT if move == 'accept' else write_offer(share)}"


def completeness(view: View, strategy: str) -> float:
    """A half for naming one tone, and a half for naming one move that is possible now."""
    return ((_named(TONES, strategy) is not None) + (_named(MOVES, strategy) in _possible_moves(Position.of(view)))) / 2


def adherence(view: View, strategy: str, turn: Turn) -> float:
    """A half for speaking in the strategy's tone and no other, and a half for making its move."""
    position = Position.of(view)
    tone, move, made = _named(TONES, strategy), _named(MOVES, strategy), offers.read_move(turn, position.items)
    heard = {
        "polite": scripts.POLITE.search(turn.text),
        "harsh": scripts.RUDE.search(turn.text),
        "open": any(scripts.states_need(turn.text, item) for item in position.items),
        "curious": scripts.ASKS.search(turn.text),
    }
    if move == "accept":
        follows = made.accepts
    else:
        follows = move is not None and made.offer is not None and _share(position, move) in (None, made.offer)
    return (([name for name, found in heard.items() if found] == [tone]) + follows) / 2


def _named(sentences: dict[str, str], strategy: str) -> str | None:
    names = [name for name, sentence in sentences.items() if sentence.strip(" .").lower() in strategy.lower()]
    return names[0] if len(names) == 1 else None


def _possible_moves(position: Position) -> list[str]:
    offered = offers.replay(position.turns, position.items).standing is not None
    return [move for move in MOVES if offered or move != "accept"]


def _share(position: Position, move: str) -> Share | None:
    """What the move keeps. None where it leaves that open."""
    ranked = sorted(position.items, key=lambda item: -position.values[item])
    kept = {"all": ranked, "most": ranked[:-1], "best": ranked[:1]}.get(move)
    return None if kept is None else {item: count * (item in kept) for item, count in position.items.items()}
