"""The rules of a game, as pure functions of a state. A state is a value, so forks and replays cost nothing."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from socialjax.data import actions
from socialjax.data.episodes import Dimension, Scenario, Turn
from socialjax.envs import plans
from socialjax.envs.views import Message, Script, View, as_messages
from socialjax.runtime.text import encodable

Task = Any  # anything that JSON could hold, or a dataclass of such things
State = Any
Score = float | None | Mapping[str, float | None]  # a seat's points, or its `points` among other named scores
Moves = Mapping[str, str | Sequence[str]]  # by strategy: the text that carries it out, or several

_SEEDS = {"train": range(2000), "test": range(10_000, 10_500)}


class Transcript(NamedTuple):
    """The state of a game that keeps none of its own."""

    task: Task
    turns: tuple[Turn, ...] = ()


def texts_by_strategy(moves: Moves) -> dict[str, Sequence[str]]:
    return {strategy: [texts] if isinstance(texts, str) else texts for strategy, texts in moves.items()}


def all_texts(moves: Moves) -> list[str]:
    return [text for texts in texts_by_strategy(moves).values() for text in texts]


class Environment:
    """A subclass writes `brief` and `score`, and whichever other method its game departs from."""

    seats = 2
    max_turns = 100
    dimensions: Sequence[Dimension] = ()  # for a judge to score, beside `score` or in its place
    phrases: Sequence[str] = plans.PHRASES  # each is one token of a model that is trained from scratch
    scripts: Mapping[str, Script] = {}  # players of its own, by their names after `script:`

    def tasks(self, split: str) -> Sequence[Task]:
        """Those of `train` or of `test`, which must have none in common. By default they are seeds."""
        return _SEEDS[split]

    def start(self, task: Task) -> State:
        return Transcript(task)

    def to_act(self, state: State) -> int | None:
        """A seat, or None at the end. By default they take turns until `max_turns`."""
        return len(state.turns) % self.seats if len(state.turns) < self.max_turns else None

    def brief(self, task: Task, seat: int) -> str:
        """What a seat is told before the first turn."""
        return ""

    def audience(self, state: State, text: str) -> Collection[int] | None:
        """The seats that hear the turn which is about to be taken. None is everybody."""
        return None

    def observe(self, state: State, seat: int) -> Sequence[Message]:
        """The only way that text reaches a seat: a system message, and then those of `user` and `assistant`."""
        names = [f"Player {other}" for other in range(self.seats)]
        return as_messages(self.brief(state.task, seat), state.turns, seat, names)

    def step(self, state: State, text: str) -> State:
        """A new state. `text` is the reply without its thinking, and is empty if nothing was left."""
        seat = self.to_act(state)
        assert seat is not None
        return state._replace(turns=(*state.turns, self.read_turn(state, seat, text)))

    def is_valid(self, state: State) -> bool:
        """Whether the turn that led to `state` was a legal move. An illegal one is never imitated or rewarded."""
        return True

    def score(self, state: State) -> Sequence[Score]:
        """For each seat, or for none if only a judge scores the game."""
        return ()

    def ending(self, state: State) -> str | None:
        """Why the game is over, in a word or two."""
        return "finished" if self.to_act(state) is None else None

    def read_turn(self, state: State, seat: int, reply: str, truncated: bool = False) -> Turn:
        public, private = actions.split_private(encodable(reply))
        return self._with_audience(
            state, Turn(seat, "speak" if public else "none", public, private, not public, truncated)
        )

    def _with_audience(self, state: State, turn: Turn) -> Turn:
        audience = self.audience(state, turn.text)
        return turn if audience is None else dataclasses.replace(turn, to=tuple(sorted(audience)) or (turn.seat,))

    def check_trainable(self, scenario: Scenario, source: str) -> None:
        """Refuses a scenario of `source` whose outcomes could not all be scored."""

    # The rest lets a game be trained on without a teacher, a partner or a judge. All of it follows from `moves`.

    def moves(self, state: State) -> Moves:
        """Things that the seat to act could say, good and bad, under strategies of a few words."""
        return {}

    def all_scripts(self) -> Mapping[str, Script]:
        """With the teacher `varied`, which writes its plans, and the partner `mixed`, if there are moves to draw."""

        def play(view: View, with_plan: bool) -> str:
            rng = view.random()
            strategy, texts = rng.choice(list(texts_by_strategy(self.moves(view.state)).items()))
            text = rng.choice(texts)
            return plans.write_plan(plans.Plan("It is my turn.", strategy)) + text if with_plan else text

        drawing = {"varied": functools.partial(play, with_plan=True), "mixed": functools.partial(play, with_plan=False)}
        return self.scripts if type(self).moves is Environment.moves else {**drawing, **self.scripts}

    def completeness(self, view: View, strategy: str) -> float:
        """From 0 to 1, how fully a strategy says what to do now."""
        return float(strategy in self.moves(view.state))

    def adherence(self, view: View, strategy: str, turn: Turn) -> float:
        """From 0 to 1, how faithfully a turn carries out a strategy."""
        return float(turn.text in texts_by_strategy(self.moves(view.state)).get(strategy, ()))

    def free_text(self, view: View, turn: Turn) -> Sequence[str]:
        """The parts of a turn whose wording the game does not fix. Only these can count as repetition."""
        return [] if turn.text in all_texts(self.moves(view.state)) else [actions.write_turn(turn)]

    def point_range(self, state: State, seat: int) -> tuple[float, float] | None:
        """The fewest and the most points that a seat can get. None leaves them to be read off played games."""
        return None
