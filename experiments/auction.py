"""A game in one file: two collectors make sealed bids for three lots, and each knows only its own values.

socialjax train --config=savoir:tiny --config.data.train=env:experiments/auction.py:Auction --workdir=runs/auction
"""

import itertools
import re

from socialjax.envs import Environment, Transcript

Values = tuple[tuple[int, ...], ...]  # by seat and lot

LOTS = ("vase", "clock", "lamp")
BIDS = {"nothing": 0, "little": 2, "a fair price": 4, "much": 6, "all I have": 8}


def bid_in(text: str) -> int | None:
    found = re.fullmatch(r"I bid (\d)\.", text)
    return int(found[1]) if found else None


class Auction(Environment):
    seats = 2
    max_turns = 2 * len(LOTS)

    def tasks(self, split: str) -> list[Values]:
        every = list(itertools.product(itertools.product((1, 5, 9), repeat=len(LOTS)), repeat=2))
        return [values for index, values in enumerate(every) if (index % 4 == 0) == (split == "test")]

    def brief(self, task: Values, seat: int) -> str:
        return 'The higher sealed bid wins a lot, and is paid. Bid as in "I bid 3."'

    def observe(self, state: Transcript, seat: int) -> list[dict[str, str]]:
        """A seat learns each lot's value as it comes up, and the other's bid once the lot is sold."""
        messages = [{"role": "system", "content": self.brief(state.task, seat)}]
        news = ""
        for lot, name in enumerate(LOTS[: len(state.turns) // 2 + 1]):
            messages.append({"role": "user", "content": f"{news}The {name} is worth {state.task[seat][lot]}."})
            if len(bids := state.turns[2 * lot : 2 * lot + 2]) == 2:
                messages.append({"role": "assistant", "content": bids[seat].text})
                news = f"They bid {bid_in(bids[1 - seat].text) or 0}. "
        return messages

    def is_valid(self, state: Transcript) -> bool:
        return bid_in(state.turns[-1].text) is not None

    def moves(self, state: Transcript) -> dict[str, str]:
        return {f"Offer {words}.": f"I bid {amount}." for words, amount in BIDS.items()}

    def score(self, state: Transcript) -> list[float]:
        points = [0.0, 0.0]
        for lot in range(len(state.turns) // 2):
            bids = [bid_in(turn.text) or 0 for turn in state.turns[2 * lot : 2 * lot + 2]]
            if bids[0] != bids[1]:
                winner = bids.index(max(bids))
                points[winner] += state.task[winner][lot] - max(bids)
        return points
