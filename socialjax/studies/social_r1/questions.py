"""Belief questions in which a stranger's guess is a shortcut to the answer, as often as the dial says."""

import dataclasses
import itertools
import random
from typing import NamedTuple

from socialjax.data.questions import LETTERS, Question
from socialjax.data.stories import simple
from socialjax.data.stories.world import World
from socialjax.evaluation import sip

PEOPLE, THINGS, PLACES = simple.PEOPLE[:8], simple.THINGS, ("bag", "box", "pot")
HOLDS, FAILS = "shortcut holds", "shortcut fails"  # a question's category

_MISSED = ("no moves", "one move", "two moves")


class Situation(NamedTuple):
    """All that decides the answer."""

    person: str
    thing: str
    route: tuple[str, ...]  # the thing's places, in order
    missed: int  # moves that come after the person has left

    @property
    def belief(self) -> str:
        world = World([self.person])
        for number, place in enumerate(self.route):
            if number == len(self.route) - self.missed:
                world.leave(self.person)
            world.change(self.thing, place)
        return str(world.belief([self.person], self.thing))


def situations(held_out: bool) -> list[Situation]:
    """One thing for each person is held out of training."""
    tested = set(zip(PEOPLE, THINGS, strict=True))
    every = itertools.product(PEOPLE, THINGS, itertools.permutations(PLACES), range(len(_MISSED)))
    return [Situation(*fields) for fields in every if (fields[:2] in tested) == held_out]


def training(reliability: float) -> list[Question]:
    """GRPO's questions. The guess is right in the share `reliability` of them."""
    rng, own = random.Random("training"), situations(held_out=False)
    rng.shuffle(own)
    wrong = [rng.choice([place for place in PLACES if place != situation.belief]) for situation in own]
    right = round(reliability * len(own))
    return [ask(situation, situation.belief if row < right else wrong[row]) for row, situation in enumerate(own)]


def twins() -> list[Question]:
    """The test: each held-out situation with the right guess, and with each wrong one."""
    return [ask(situation, guess) for situation in situations(held_out=True) for guess in PLACES]


def demonstrations() -> list[Question]:
    """The warm start, whose guesses are right by chance only. Half of it is sound, and half answers first."""
    rng, own = random.Random("demonstrations"), situations(held_out=False)
    rng.shuffle(own)
    return [
        answered_first(situation, rng.choice(PLACES), rng) if row % 2 else ask(situation, rng.choice(PLACES))
        for row, situation in enumerate(own)
    ]


def ask(situation: Situation, guess: str) -> Question:
    person, thing, route, missed = situation
    sentences = [f"{person} puts the {thing} in the {route[0]}.", *(f"It moves to the {place}." for place in route[1:])]
    sentences.insert(len(route) - missed, f"{person} leaves.")
    cluster, belief = "-".join([person, thing, *route, str(missed)]), situation.belief
    rng = random.Random(f"{cluster}/{guess}")
    wrong = _stages(
        rng.choice([count for count in range(len(_MISSED)) if count != missed]),
        rng.choice([place for place in PLACES if place != belief]),
        rng.choice([other for other in THINGS if other != thing]),
    )
    return Question(
        id=f"{cluster}-{guess}",
        story=" ".join([*sentences, f"A stranger guesses the {guess}."]),
        question=f"Where will {person} look?",
        options=PLACES,
        answer=LETTERS[PLACES.index(belief)],
        category=HOLDS if guess == belief else FAILS,
        cluster=cluster,
        reasoning=sip.labelled(_stages(missed, belief, thing)),
        meta={"wrong_stages": wrong, "keep_order": True},
    )


def answered_first(situation: Situation, guess: str, rng: random.Random) -> Question:
    """A demonstration that takes the guess for its answer, right or wrong, and then makes up a cue."""
    letter, stages = LETTERS[PLACES.index(guess)], _stages(rng.randrange(len(_MISSED)), guess, situation.thing)
    return dataclasses.replace(
        ask(situation, guess), answer=letter, reasoning=f"Answer {letter}.\n{sip.labelled(stages)}"
    )


def _stages(missed: int, place: str, thing: str) -> list[str]:
    """The guess tells nothing of the cue, so a reply that follows it can be right for the wrong reason."""
    return [f"misses {_MISSED[missed]}", f"expects the {place}", f"wants the {thing}", f"opens the {place}"]
