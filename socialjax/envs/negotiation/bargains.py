"""Generated negotiation scenarios in a small vocabulary, and how an offer is written."""

import random
import zlib
from collections.abc import Mapping

from socialjax.data.episodes import Character, Scenario
from socialjax.data.stories.simple import PEOPLE

OFFER, ACCEPT = "Offer: I get", "Accept."
SIZES = {"train": 10_000, "validation": 500, "test": 1_000}

_GOODS = ("bread", "cheese", "fish", "milk", "rice", "salt", "tea", "wood")
_POINTS = (1, 2, 5)


def write_offer(share: Mapping[str, int]) -> str:
    return f"{OFFER} {', '.join(f'{count} {item}' for item, count in share.items())}."


def generate(split: str, index: int) -> Scenario:
    """The goods and their values decide the split, so no game is in two, whoever plays it."""
    rng = random.Random(f"negotiation/{split}/{index}")
    while True:
        items = {item: rng.randint(1, 3) for item in rng.sample(_GOODS, 3)}
        values = [dict(zip(items, rng.sample(_POINTS, 3), strict=True)) for _ in range(2)]
        game = sorted((item, count, *sorted(table[item] for table in values)) for item, count in items.items())
        if {0: "validation", 1: "test"}.get(zlib.crc32(repr(game).encode()) % 10, "train") == split:
            break
    first, second = (
        Character(name, "Get many points.", values=table)
        for name, table in zip(rng.sample(PEOPLE, 2), values, strict=True)
    )
    return Scenario(f"negotiation-{split}-{index}", "Two traders meet.", (first, second), max_turns=8, items=items)
