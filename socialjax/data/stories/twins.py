"""Short belief stories that are asked about twice, so that the answer needs both who is away and when.

Everybody sees the key in the bag. Anna leaves. Anna comes back. Ben leaves. Leo moves the key to the box.
    Ben comes back. Where will Anna look for the key?    A. bag  B. box

Items 2k and 2k + 1 ask about each of the two. There are about 18,000 stories, so a long split repeats some. Only Anna
and Ben are asked about, because a model from scratch must learn to match each name.
"""

import random

from socialjax.data.questions import LETTERS, SIP_STAGES, Question
from socialjax.data.stories.simple import PEOPLE, PLACES, THINGS, split_of
from socialjax.data.stories.world import World

# Only two, since a model from scratch must learn of each name that it is the same in the story and in the question.
ASKED_ABOUT, MOVERS = PEOPLE[:2], PEOPLE[2:]

# One after the other steps out, and the move falls into the first absence or the second. So the absentee and the
# witness do the same deeds, and each is as often the first and the last to act.
_MISSES = (("absentee", "leaves"), ("mover", "moves"), ("absentee", "comes back"))
_MISSES_NOTHING = (("witness", "leaves"), ("witness", "comes back"))
PLOTS = (_MISSES + _MISSES_NOTHING, _MISSES_NOTHING + _MISSES)


def generate(split: str, index: int, easy: bool = False) -> Question:
    """Items 2k and 2k + 1 ask about the absentee and the witness of one story. `easy` is as in `simple.generate`."""
    rng = random.Random(f"twin-stories/{split}/{index // 2}")
    while split_of((question := _draw(rng, split, index, easy)).story) != split:
        pass
    return question


def _draw(rng: random.Random, split: str, index: int, easy: bool) -> Question:
    pair = index // 2
    absentee, witness = rng.sample(ASKED_ABOUT, 2)
    cast = {"absentee": absentee, "witness": witness, "mover": rng.choice(MOVERS)}
    thing, unwanted = rng.sample(THINGS, 2)
    first, second, _ = places = rng.sample(PLACES, 3)

    world = World(cast.values())
    world.change(thing, first)
    sentences = [f"Everybody sees the {thing} in the {first}."]
    for role, deed in PLOTS[pair % len(PLOTS)]:
        if deed == "moves":
            world.change(thing, second)
            deed = f"moves the {thing} to the {second}"
        elif deed == "leaves":
            world.leave(cast[role])
        else:
            world.enter(cast[role])
        sentences.append(f"{cast[role]} {deed}.")

    asked = witness if index % 2 else absentee
    belief = world.belief([asked], thing)
    assert belief is not None

    def stages(away: str, place: str, wanted: str) -> list[str]:
        return [
            f"{away} is away for the move.",
            f"{asked} {'knows' if place == second else 'thinks'} it is in the {place}.",
            f"{asked} wants the {wanted}.",
            f"{asked} will look in the {place}.",
        ]

    options = [first, second] if easy else [places[(pair + letter) % 3] for letter in range(3)]
    sound = stages(absentee, belief, thing)
    return Question(
        id=f"twin-stories-{split}-{index}",
        story=" ".join(sentences),
        question=f"Where will {asked} look for the {thing}?",
        options=tuple(options),
        answer=LETTERS[options.index(belief)],
        category="true belief" if belief == second else "false belief",
        reasoning="\n".join(f"{label}: {text}" for label, text in zip(SIP_STAGES, sound, strict=True)),
        meta={
            "wrong_stages": stages(witness, first if belief == second else second, unwanted),
            "twin": f"twin-stories-{split}-{index ^ 1}",
            **({"keep_order": True} if easy else {}),
        },
    )
