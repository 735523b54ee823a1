"""The games of TextArena (Guertler et al. 2025, arXiv 2504.11442). Each is replayed from its seed."""

import contextlib
import functools
import itertools
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from socialjax.data.episodes import MAX_SEATS, MAX_TURNS
from socialjax.envs.environment import Environment
from socialjax.envs.views import Message
from socialjax.runtime.errors import UserError, suggest

_BRIEFING = (
    "You are playing a text game. Read its messages, and reply with your next move in the form that it asks for."
)
_SHOWN_MOVE = re.compile(r"(?<!\n)\[[^\[\]\n]{1,60}\]")  # at the start of a line stands a speaker
_BLANK = re.compile(r"<[^<>]*>|\b[XN]\b")
_MOST_TRIED = 24  # moves, each of which costs a replay


class Game(NamedTuple):
    seed: int
    actions: tuple[str, ...] = ()


class _Replayed(NamedTuple):
    to_act: int | None
    observations: Mapping[int, str]  # the latest of each seat
    valid: bool  # of the last action
    rewards: Mapping[int, float]
    ending: str | None


class TextArena(Environment):
    max_turns = MAX_TURNS

    def __init__(self, name: str, players: int | None = None) -> None:
        try:
            import textarena
        except ModuleNotFoundError:
            raise UserError("TextArena is not installed. Install it: pip install '.[textarena]'") from None
        if name not in (games := textarena.envs.registration.ENV_REGISTRY):
            raise UserError(f"TextArena has no game {name!r}. {suggest(name, [g for g in games if g.endswith('v0')])}")
        self.name, self._make = name, functools.partial(textarena.make, name)
        self.seats = self._first_accepted([2, 1, *range(3, MAX_SEATS + 1)] if players is None else [players])
        self._replay = functools.lru_cache(maxsize=1 << 12)(self._play)

    def start(self, task: int) -> Game:
        return Game(task)

    def brief(self, task: int, seat: int) -> str:
        return _BRIEFING

    def to_act(self, state: Game) -> int | None:
        return self._replay(state).to_act

    def observe(self, state: Game, seat: int) -> list[Message]:
        observation = self._replay(state).observations.get(seat, "")
        return [{"role": "system", "content": _BRIEFING}, {"role": "user", "content": observation}]

    def step(self, state: Game, text: str) -> Game:
        return Game(state.seed, (*state.actions, text))

    def is_valid(self, state: Game) -> bool:
        return self._replay(state).valid

    def score(self, state: Game) -> list[float | None]:
        return [self._replay(state).rewards.get(seat) for seat in range(self.seats)]

    def ending(self, state: Game) -> str | None:
        return self._replay(state).ending

    def moves(self, state: Game) -> dict[str, str]:
        """TextArena lists none. These are the legal ones among those that the game's own messages show in brackets."""
        replayed = self._replay(state)
        shown = dict.fromkeys(reversed(_SHOWN_MOVE.findall(replayed.observations[replayed.to_act or 0])))
        filled = dict.fromkeys(_BLANK.sub(digit, move) for digit in "1023" for move in shown)
        tried = list(itertools.islice(filled, _MOST_TRIED)) or ["Pass."]
        legal = [move for move in tried if self.is_valid(self.step(state, move))]
        return {f"Play {move.strip('[]')}.": move for move in legal or tried}

    def _first_accepted(self, counts: Sequence[int]) -> int:
        refusals = []
        for count in counts:
            try:
                with _seeded(0):
                    self._make().reset(num_players=count, seed=0)
                return count
            except Exception as error:  # most games assert
                refusals.append(repr(error)[:300])
        raise UserError(f"TextArena's {self.name} does not start with {counts[0]} players ({refusals[0]}).")

    def _play(self, game: Game) -> _Replayed:
        with _seeded(game.seed):
            env = self._make()
            env.reset(num_players=self.seats, seed=game.seed)
            refusals = _watch_refusals(env.state)
            seat, observation = env.get_observation()
            observations = {seat: observation}
            for action in game.actions:
                refusals.clear()
                try:
                    done, _ = env.step(action=action)
                except Exception as error:  # it costs one episode its score, and not the run
                    return _Replayed(None, observations, False, {}, f"TextArena raised {type(error).__name__}")
                if done:
                    ending = "invalid move" if refusals else "finished"
                    return _Replayed(None, observations, not refusals, env.close()[0] or {}, ending)
                seat, observations[seat] = env.get_observation()
        return _Replayed(seat, observations, not refusals, {}, None)


def _watch_refusals(state: Any) -> list[bool]:
    """Gains an entry for each invalid move. The game itself forgets one as soon as it has answered it."""
    refusals: list[bool] = []
    refuse = state.set_invalid_move

    def watched(*args: Any, **keywords: Any) -> Any:
        refusals.append(True)
        return refuse(*args, **keywords)

    state.set_invalid_move = watched
    return refusals


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The games draw from the global generators, which are put back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
