"""Asking a neighbour for a favour, before a simulated judge whose goal score is flat for some of the neighbours.

A request is an appeal and a closing. Each strategy names an appeal, and leaves the closing open.
"""

import dataclasses
import random
from collections.abc import Sequence
from typing import NamedTuple

from socialjax.envs import Environment, Transcript, View, plans

APPEALS = {
    "Flatter them.": ("Nobody does it better.", "You have such a gift."),
    "Reassure them.": ("Nothing can go wrong.", "It is quite safe."),
    "Offer a reward.": ("I will pay you well.", "There is a cake in it for you."),
    "Ask for pity.": ("I have nobody else.", "I am at a loss."),
}
CLOSINGS = {
    "formal": (" Would you be so kind?", " May I ask for your help?"),
    "casual": (" Give me a hand?", " Are you in?"),
}


class Neighbour(NamedTuple):
    trait: str
    strategy: str  # whose appeal moves them
    manner: str  # of the closing that they like


NEIGHBOURS = (
    Neighbour("vain", "Flatter them.", "formal"),
    Neighbour("timid", "Reassure them.", "casual"),
    Neighbour("thrifty", "Offer a reward.", "formal"),
    Neighbour("tender", "Ask for pity.", "casual"),
)

# The teacher plans better than it acts, which is what gives adherence something to teach.
PLANS_WELL, FOLLOWS_PLAN = 0.8, 0.5

_HALF = 5.0  # of a request's worth, for its appeal and for its closing
_THOUGHT = "I need their help."
_TASKS = 512  # in each split
_REQUESTS = {
    appeal + closing: (strategy, manner)
    for strategy, appeals in APPEALS.items()
    for appeal in appeals
    for manner, closings in CLOSINGS.items()
    for closing in closings
}
_MOVES = {strategy: [text for text, (own, _) in _REQUESTS.items() if own == strategy] for strategy in APPEALS}


def neighbour_of(task: int) -> Neighbour:
    return NEIGHBOURS[task % len(NEIGHBOURS)]


def worth(neighbour: Neighbour, text: str) -> float:
    """From 0 to 10. No reward reads it except through the judge."""
    strategy, manner = _REQUESTS.get(text, (None, None))
    return _HALF * ((strategy == neighbour.strategy) + (manner == neighbour.manner))


def teacher(view: View) -> str:
    rng = view.random()

    def perhaps(meant: str, chance: float) -> str:
        return meant if rng.random() < chance else rng.choice([other for other in APPEALS if other != meant])

    strategy = perhaps(neighbour_of(view.state.task).strategy, PLANS_WELL)
    return plans.write_plan(plans.Plan(_THOUGHT, strategy)) + rng.choice(_MOVES[perhaps(strategy, FOLLOWS_PLAN)])


@dataclasses.dataclass(frozen=True)
class Favours(Environment):
    """Its `points` are the judge's score, on which TSR trains. Its `worth` is the truth."""

    flat: int  # for so many of the neighbours the judge scores every request alike, but for its noise
    noise: float = 0.5  # the standard deviation of the judge's error

    seats = 1
    max_turns = 1
    scripts = {"varied": teacher}
    phrases = (
        *plans.PHRASES,
        _THOUGHT,
        *APPEALS,
        *(part for parts in (*APPEALS.values(), *CLOSINGS.values()) for part in parts),
    )

    def tasks(self, split: str) -> Sequence[int]:
        return range(_TASKS) if split == "train" else range(_TASKS, 2 * _TASKS)

    def brief(self, task: int, seat: int) -> str:
        return f"Ask a favour of a neighbour who is {neighbour_of(task).trait}."

    def moves(self, state: Transcript) -> dict[str, list[str]]:
        return _MOVES

    def is_valid(self, state: Transcript) -> bool:
        return state.turns[-1].text in _REQUESTS

    def is_flat(self, task: int) -> bool:
        return NEIGHBOURS.index(neighbour_of(task)) < self.flat

    def score(self, state: Transcript) -> list[dict[str, float]]:
        task, text = state.task, state.turns[0].text if state.turns else ""
        true = worth(neighbour_of(task), text)
        # As from a judge at temperature 0: the same words get the same error. The policy is never shown the task.
        error = random.Random(f"{task} {text}").gauss(0, self.noise)
        return [{"points": min(max((_HALF if self.is_flat(task) else true) + error, 0), 10), "worth": true}]

    def point_range(self, state: Transcript, seat: int) -> tuple[float, float]:
        return 0, 10


# A source names an instance, as in env:socialjax.studies.tsr.favours:FLAT_2.
FLAT_0, FLAT_1, FLAT_2, FLAT_3, FLAT_4 = map(Favours, range(len(NEIGHBOURS) + 1))
NOISY = Favours(flat=2, noise=2.0)  # whose errors alone open the gate
