"""Whether an environment keeps to the protocol, and above all whether it replays the same way twice."""

import copy
import itertools
import math
import numbers
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from socialjax.data.episodes import MAX_SEATS, MAX_TURNS, Scenario
from socialjax.envs.environment import Environment, State, Task
from socialjax.envs.sotopia.conversation import Conversation
from socialjax.runtime.errors import UserError

_GAMES, _TURNS = 8, 30  # at most
_WORDS = ("Hello.", "1", "", "Yes, 5 for you.")  # for a game that lists no moves


class _Seen(NamedTuple):
    """All that socialjax asks of a state. Each field has its method's name."""

    to_act: int | None
    observe: list[Any]
    is_valid: bool
    score: str


def check_environment(environment: Environment) -> None:
    """Plays a few games and replays them. Raises a `UserError` that names the method at fault."""
    for name, most in (("seats", MAX_SEATS), ("max_turns", MAX_TURNS)):
        if getattr(environment, name) not in range(1, most + 1):
            _refuse(environment, f"{name} must be a whole number from 1 to {most:,}.")
    for split in ("train", "test"):
        tasks, again = environment.tasks(split), environment.tasks(split)
        if not isinstance(tasks, Sequence) or not tasks:
            _refuse(environment, f"tasks({split!r}) must return a list with at least one task.")
        if list(tasks[:1000]) != list(again[:1000]):
            _refuse(environment, f"tasks({split!r}) gives other tasks the second time. Draw them from a fixed seed.")
        if isinstance(environment, Conversation) and not isinstance(tasks[0], Scenario):
            _refuse(environment, "tasks must return Scenario objects, as it is a Conversation.")
    games = [
        (task, *_play(environment, task, random.Random(seed)))
        for seed, task in zip(range(_GAMES), itertools.cycle(tasks))
    ]
    # Only after all of them, so that whatever one game leaves behind in the environment shows in another.
    for task, texts, states, seen in games:
        replayed = itertools.accumulate(texts, environment.step, initial=environment.start(task))
        for turns, (again, state, before) in enumerate(zip(replayed, states, seen, strict=True)):
            if method := _difference(before, _look(environment, task, again, turns)):
                _refuse(
                    environment,
                    f"{method} gives something else when the turns {texts[:turns]} are played a second time. "
                    "Draw all randomness from a seed in the task, and keep all that changes in the state.",
                )
            if method := _difference(before, _look(environment, task, state, turns)):
                _refuse(environment, f"step changes the state that it is given, as {method} shows. Return a new one.")


def _play(environment: Environment, task: Task, rng: random.Random) -> tuple[list[str], list[State], list[_Seen]]:
    texts: list[str] = []
    states = [environment.start(task)]
    seen = [_look(environment, task, states[0], 0)]
    while seen[-1].to_act is not None and len(texts) < min(environment.max_turns, _TURNS):
        moves = environment.moves(states[-1])
        if not isinstance(moves, Mapping) or not all(isinstance(text, str) for text in (*moves, *moves.values())):
            _refuse(environment, 'moves must return texts by their strategies, as in {"Bid low.": "I bid 1."}.')
        if moves != environment.moves(states[-1]):
            _refuse(environment, "moves gives other moves the second time. The scripts draw among them.")
        texts.append(rng.choice([*moves.values(), ""] if moves else _WORDS))
        states.append(environment.step(states[-1], texts[-1]))
        seen.append(_look(environment, task, states[-1], len(texts)))
    if not texts:
        _refuse(environment, "to_act must return a seat at the start.")
    return texts, states, seen


def _look(environment: Environment, task: Task, state: State, turns: int) -> _Seen:
    seats = task.seats if isinstance(environment, Conversation) else range(environment.seats)
    if (seat := environment.to_act(state)) is not None and seat not in seats:
        _refuse(
            environment, f"to_act returned {seat!r}, and there are {len(seats)} seats. Set `seats`, and count from 0."
        )
    observed = [copy.deepcopy(environment.observe(state, other)) for other in seats]
    if seat is not None and not _are_messages(observed[seat]):
        _refuse(
            environment,
            'observe must return [{"role": ..., "content": ...}, ...] with some text, in the roles system (first), '
            "user and assistant. Write that method, or brief.",
        )
    scores = environment.score(state) if seat is None or turns >= environment.max_turns else None
    if scores is not None and not _are_scores(scores, len(seats), judged=bool(environment.dimensions)):
        _refuse(
            environment,
            f"score returned {repr(scores)[:80]}. Return a list with a number for each of the {len(seats)} seats, or "
            'with a dict that holds "points" for each.',
        )
    return _Seen(seat, observed, not turns or environment.is_valid(state), repr(scores))


def _are_messages(messages: Any) -> bool:
    if not isinstance(messages, Sequence) or not all(isinstance(message, Mapping) for message in messages):
        return False
    roles, texts = ([message.get(field) for message in messages] for field in ("role", "content"))
    later = roles[1:] if roles[:1] == ["system"] else roles
    return set(later) <= {"user", "assistant"} and all(isinstance(text, str) for text in texts) and any(texts)


def _are_scores(scores: Any, seats: int, judged: bool) -> bool:
    if not isinstance(scores, Sequence) or len(scores) not in ((0, seats) if judged else (seats,)):
        return False
    named = [score if isinstance(score, Mapping) else {"points": score} for score in scores]
    values = [math.nan if value is None else value for score in named for value in score.values()]
    return all(isinstance(value, numbers.Real) for value in values) and all(judged or "points" in own for own in named)


def _difference(first: _Seen, second: _Seen) -> str | None:
    return next((name for name, ours, theirs in zip(_Seen._fields, first, second, strict=True) if ours != theirs), None)


def _refuse(environment: Environment, problem: str) -> NoReturn:
    raise UserError(f"In the environment {getattr(environment, 'name', type(environment).__name__)}, {problem}")
