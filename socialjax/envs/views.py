"""What a seat sees. Players get a `View` and never the episode."""

import dataclasses
import random
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from socialjax.data.actions import write_turn
from socialjax.data.episodes import Turn

if TYPE_CHECKING:
    from socialjax.envs.environment import Environment

Message = Mapping[str, str]  # with a `role` and a `content`

_OPENING = "You begin."
_AGAIN = "It is your turn again."
_OMITTED = "(Earlier turns are left out.)"


@dataclasses.dataclass(frozen=True)
class View:
    identity: tuple[int | str, ...]  # from which this turn's randomness follows
    seat: int
    briefing: str
    heard: Sequence[Message]  # what the seat has observed since, its own turns included
    # For reading the reply, and for the game's own scripts. No prompt is made from these.
    environment: "Environment" = dataclasses.field(repr=False)
    state: Any = dataclasses.field(repr=False)

    def messages(self, dropped: int = 0) -> list[Message]:
        """The briefing and all but the oldest `dropped` messages, in the strict alternation that templates demand."""
        messages: list[Message] = [{"role": "system", "content": self.briefing}]
        heard = self.heard[dropped:]
        if not heard or heard[0]["role"] == "assistant":
            messages.append({"role": "user", "content": _OMITTED if dropped else _OPENING})
        for message in heard:
            if messages[-1]["role"] == message["role"]:
                message = {**message, "content": f"{messages.pop()['content']}\n{message['content']}"}
            messages.append(message)
        return messages if messages[-1]["role"] == "user" else [*messages, {"role": "user", "content": _AGAIN}]

    def read_turn(self, reply: str, truncated: bool = False) -> Turn:
        return self.environment.read_turn(self.state, self.seat, reply, truncated)

    def random(self) -> random.Random:
        """The same whenever this turn is played again."""
        return random.Random(repr(self.identity))


Script = Callable[[View], str]


def as_messages(briefing: str, turns: Sequence[Turn], seat: int, names: Sequence[str]) -> list[Message]:
    """The turns that `seat` has heard. Among more than two, each is one line under its speaker's name."""
    messages: list[Message] = [{"role": "system", "content": briefing}]
    for index, turn in enumerate(turns):
        if turn.seat == seat and messages[-1]["role"] == "assistant" and turns[index - 1].seat != seat:
            messages.append({"role": "user", "content": _AGAIN})  # as it has heard nothing since its last turn
        if turn.to and seat not in (turn.seat, *turn.to):
            if turn.kind != "leave":
                continue
            turn = Turn(turn.seat, "leave")  # everybody sees who goes
        text = write_turn(turn)
        if turn.seat != seat and len(names) > 2:
            text = f"{names[turn.seat]}: {' '.join(text.split())}"  # so that it cannot pass for another's line
        messages.append({"role": "assistant" if turn.seat == seat else "user", "content": text})
    return messages
