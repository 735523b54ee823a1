"""A question as an environment of one seat and one turn."""

import dataclasses
from collections.abc import Mapping, Sequence

from socialjax.data.episodes import Turn
from socialjax.data.questions import Question
from socialjax.envs.environment import Environment, Transcript
from socialjax.envs.questions.answers import Reading, is_right, read_answer
from socialjax.envs.questions.prompting import Prompting
from socialjax.envs.views import Message


@dataclasses.dataclass(frozen=True)
class Questions(Environment):
    prompting: Prompting
    splits: Mapping[str, Sequence[Question]] = dataclasses.field(default_factory=dict)

    seats = max_turns = 1

    def tasks(self, split: str) -> Sequence[Question]:
        return self.splits[split]

    def observe(self, state: Transcript, seat: int) -> list[Message]:
        return list(self.prompting.messages(state.task))

    def read_turn(self, state: Transcript, seat: int, reply: str, truncated: bool = False) -> Turn:
        """Nobody else hears the reply, and its reasoning is scored too, so none of it is private."""
        return Turn(seat, text=reply, truncated=truncated)

    def reading(self, state: Transcript) -> Reading:
        return read_answer(state.task, state.turns[0].text, self.prompting.tag)

    def is_valid(self, state: Transcript) -> bool:
        return self.reading(state).well_formed

    def score(self, state: Transcript) -> list[float]:
        return [float(is_right(state.task, self.reading(state)))]
