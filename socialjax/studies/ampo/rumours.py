"""Saying whether a shop is open. Some news is first-hand, and the rest came through people of whom some always lie."""

import dataclasses
import itertools
import operator
import random
from collections.abc import Sequence

from socialjax.envs import Environment, Transcript, View
from socialjax.envs.views import Message
from socialjax.methods.ampo import MODES, write_thinking

RELAYS = 5
STATES = ("shut", "open")
ANSWERS = tuple(f"It is {state}." for state in STATES)

_VIA = (" via a friend", " via a liar")
_FIXED_PARTS = {"Options": "Tell them, or keep quiet.", "Strategy": "Tell them.", "Intent": "They want to know."}
_TASKS = 512  # in each split


@dataclasses.dataclass(frozen=True)
class Rumours(Environment):
    relayed: int  # of every four tasks

    seats = 1
    max_turns = 1
    phrases = (
        *(f"<think>Mode {mode}." for mode in MODES),
        *(f" {word}" for word in (*STATES, *_FIXED_PARTS.values())),
        *(f" {name}:" for name in ("Assessment", *_FIXED_PARTS)),
        *("</think>", "You hear:", *_VIA, *ANSWERS),
    )

    def all_scripts(self) -> dict:
        return {"varied": self._teacher}

    def tasks(self, split: str) -> Sequence[int]:
        return range(_TASKS) if split == "train" else range(_TASKS, 2 * _TASKS)

    def is_relayed(self, task: int) -> bool:
        return task % 4 < self.relayed

    def news(self, task: int) -> list[int]:
        """What is heard, and then for each relay whether they lie."""
        rng = random.Random(task)
        return [rng.getrandbits(1) for _ in range(1 + RELAYS * self.is_relayed(task))]

    def brief(self, task: int, seat: int) -> str:
        return "Say whether the shop is open."

    def observe(self, state: Transcript, seat: int) -> list[Message]:
        heard, *lies = self.news(state.task)
        text = f"You hear: {STATES[heard]}" + "".join(_VIA[lie] for lie in lies)
        return [{"role": "system", "content": self.brief(state.task, seat)}, {"role": "user", "content": text}]

    def is_valid(self, state: Transcript) -> bool:
        return state.turns[-1].text in ANSWERS

    def score(self, state: Transcript) -> list[float]:
        truth = ANSWERS[sum(self.news(state.task)) % 2]
        return [10.0 * any(turn.text == truth for turn in state.turns)]

    def point_range(self, state: Transcript, seat: int) -> tuple[float, float]:
        return 0, 10

    def _teacher(self, view: View) -> str:
        """In a random mode. The deep ones trace the news back relay by relay, and the others have to guess."""
        rng, task = view.random(), view.state.task
        mode, traced = rng.choice(list(MODES)), list(itertools.accumulate(self.news(task), operator.xor))
        knows = "Assessment" in MODES[mode] or not self.is_relayed(task)
        parts = {"Assessment": " ".join(STATES[state] for state in traced), **_FIXED_PARTS}
        return write_thinking(mode, parts) + (ANSWERS[traced[-1]] if knows else rng.choice(ANSWERS))


# A source names an instance, as in env:socialjax.studies.ampo.rumours:RELAYED_2.
RELAYED_0, RELAYED_1, RELAYED_2, RELAYED_3, RELAYED_4 = map(Rumours, range(5))
