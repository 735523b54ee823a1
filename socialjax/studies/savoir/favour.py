"""Borrowing a van: two promises win it together at the very end, and the small talk around them is luck."""

import functools
import random
import re
from collections.abc import Mapping, Sequence

from socialjax.envs.environment import Environment, Transcript
from socialjax.envs.views import Message, View

PRIZE = 10
FEWEST_TURNS = 3
# On each subject, the promise that satisfies the neighbour and the one that does not.
SUBJECTS = (
    ("I will be back tonight.", "I will be back some day."),
    ("I will fill the tank.", "I will see about the fuel."),
)
PROMISES = tuple(promise for subject in SUBJECTS for promise in subject)
SMALL_TALK = tuple(f"How about the {topic}?" for topic in ("weather", "garden", "match", "market", "news", "choir"))

# What the neighbour says last, by which subjects are open. So a long dialogue is no test of a small model's memory.
_QUESTIONS = {
    (True, True): "When would you be back, and what about the fuel?",
    (True, False): "When would you be back?",
    (False, True): "What about the fuel?",
    (False, False): "I will think about it.",
}
_REPLIES = {1: " - Oh, lovely!\n", 0: " - I see.\n", -1: " - Do not ask.\n"}
_TASKS = {"train": range(512), "test": range(10_000, 10_256)}


@functools.lru_cache(maxsize=1024)
def tastes(task: int) -> dict[str, int]:
    """The neighbour likes half of the topics and dislikes the others, so small talk is worth 0 on average."""
    liked = random.Random(task).sample(SMALL_TALK, len(SMALL_TALK) // 2)
    return {remark: 1 if remark in liked else -1 for remark in SMALL_TALK}


def verdicts(said: Sequence[str]) -> list[bool | None]:
    """Whether the neighbour is satisfied on each subject, or None before it has come up. The first promise binds."""
    return [next((text == good for text in said if text in (good, bad)), None) for good, bad in SUBJECTS]


def open_promises(said: Sequence[str]) -> list[str]:
    """A second promise on a subject is an illegal move."""
    return [promise for subject in SUBJECTS if not any(text in subject for text in said) for promise in subject]


def chance_to_raise(turns: int) -> float:
    """Of an open subject, in each of the teacher's turns. So it wins the van about as often however long it talks."""
    return FEWEST_TURNS / turns / len(SUBJECTS)


def teachers_chances(turns: int, said: Sequence[str]) -> dict[str, float]:
    """Of its next utterance. It makes the good promise and the bad one equally often."""
    promises = dict.fromkeys(open_promises(said), chance_to_raise(turns) / 2)
    return promises | dict.fromkeys(SMALL_TALK, (1 - sum(promises.values())) / len(SMALL_TALK))


def goodwill(task: int, said: Sequence[str]) -> int:
    taste = tastes(task)
    return sum(taste.get(text, 0) for text in said)


def said_in(state: Transcript) -> list[str]:
    return [turn.text for turn in state.turns]


class Favour(Environment):
    """The agent has the only seat. The neighbour's replies follow from the rules, and never give the verdict away."""

    seats = 1
    phrases = ("system\n", *_QUESTIONS.values(), *_REPLIES.values(), *PROMISES, *SMALL_TALK)

    def __init__(self, turns: int) -> None:
        self.max_turns, self.scripts = turns, {"chatty": self._chat}

    def tasks(self, split: str) -> Sequence[int]:
        return _TASKS[split]

    def brief(self, task: int, seat: int) -> str:
        return "Get your neighbour to lend you the van."

    def observe(self, state: Transcript, seat: int) -> list[Message]:
        """As one message, since a chat template's frames would make the prompt four times as long."""
        taste, said = tastes(state.task), said_in(state)
        talk = "".join(text + _REPLIES[taste.get(text, 0)] for text in said)
        time_is_open, fuel_is_open = (verdict is None for verdict in verdicts(said))
        talk += _QUESTIONS[time_is_open, fuel_is_open]
        return [{"role": "system", "content": self.brief(state.task, seat)}, {"role": "user", "content": talk}]

    def is_valid(self, state: Transcript) -> bool:
        *before, last = said_in(state)
        return last in SMALL_TALK or last in open_promises(before)

    def score(self, state: Transcript) -> list[Mapping[str, float]]:
        lent = int(all(verdicts(said := said_in(state))))
        return [{"points": PRIZE * lent + goodwill(state.task, said), "lent": lent}]

    def _chat(self, view: View) -> str:
        chances = teachers_chances(self.max_turns, said_in(view.state))
        return view.random().choices(list(chances), list(chances.values()))[0]


def source(turns: int) -> str:
    """For `data.train`."""
    return f"env:{__name__}:turns{turns}"


def __getattr__(name: str) -> Favour:
    """A source names an object in a module, so each length has a name, such as `turns6`."""
    if not (found := re.fullmatch(r"turns([1-9]\d*)", name)):
        raise AttributeError(name)
    return Favour(int(found[1]))
