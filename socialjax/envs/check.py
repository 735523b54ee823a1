"""Whether an environment keeps to the protocol, and above all whether it replays the same way twice."""

import copy
import itertools
import numbers
import random
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from socialjax.data.episodes import MAX_SEATS, MAX_TURNS, Scenario
from socialjax.envs.environment import Environment, State, Task, all_texts, texts_by_strategy
from socialjax.envs.sotopia.conversation import Conversation
from socialjax.runtime.errors import UserError

_GAMES, _TURNS = 8, 30  # at most, but for the first game, which is played to its end
_NAME = re.compile(r"[a-z][a-z0-9_]*")
_WORDS = ("Hello.", "1", "", "Yes, 5 for you.")  # for a game that lists no moves


class _Seen(NamedTuple):
    """All that socialjax asks of a state. Each field has its method's name."""

    to_act: int | None
    observe: list[Any]
    is_valid: bool
    score: list[dict[str, str]]


def check_environment(environment: Environment) -> set[str]:
    """Plays a few games and replays them, and returns the names of their scores. An error names the method at fault."""
    if isinstance(environment, Conversation):
        for name in ("start", "step"):
            if getattr(type(environment), name) is not getattr(Conversation, name):
                _refuse(environment, f"{name} would not be used: a Conversation's state is its turns. Write read_turn.")
    _check_names(environment, [dimension.name for dimension in environment.dimensions])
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
        (task, *_play(environment, task, random.Random(seed), _TURNS if seed else MAX_TURNS))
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
    return {name for *_, seen in games for scores in seen[-1].score for name in scores}


def _play(
    environment: Environment, task: Task, rng: random.Random, turns: int
) -> tuple[list[str], list[State], list[_Seen]]:
    texts: list[str] = []
    states = [environment.start(task)]
    seen = [_look(environment, task, states[0], 0)]
    while seen[-1].to_act is not None and len(texts) < min(environment.max_turns, turns):
        moves = environment.moves(states[-1]) if len(texts) < _TURNS else {"": rng.choice(texts)}  # listing may be slow
        if not _are_moves(moves):
            example = '{"Bid low.": "I bid 1.", "Bid high.": ["I bid 8.", "I bid 9."]}'
            _refuse(environment, f"moves must return texts by their strategies, as in {example}.")
        if len(texts) < _TURNS and moves != environment.moves(states[-1]):
            _refuse(environment, "moves gives other moves the second time. The scripts draw among them.")
        reply = rng.choice([*all_texts(moves), ""] if moves else _WORDS)
        texts.append(environment.read_turn(states[-1], seen[-1].to_act, reply).text)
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
    scores: Sequence[Any] = []
    if seat is None or turns >= environment.max_turns:
        check_scores(environment, scores := environment.score(state), len(seats))
    shown = [{name: repr(value) for name, value in _named(score).items()} for score in scores]  # NaN equals no NaN
    return _Seen(seat, observed, not turns or environment.is_valid(state), shown)


def _are_moves(moves: Any) -> bool:
    return isinstance(moves, Mapping) and all(
        isinstance(texts, Sequence) and texts and all(isinstance(text, str) for text in (strategy, *texts))
        for strategy, texts in texts_by_strategy(moves).items()
    )


def _are_messages(messages: Any) -> bool:
    if not isinstance(messages, Sequence) or not all(isinstance(message, Mapping) for message in messages):
        return False
    roles, texts = ([message.get(field) for message in messages] for field in ("role", "content"))
    later = roles[1:] if roles[:1] == ["system"] else roles
    return set(later) <= {"user", "assistant"} and all(isinstance(text, str) for text in texts) and any(texts)


def check_scores(environment: Environment, scores: Any, seats: int) -> None:
    judged = bool(environment.dimensions)
    is_list = isinstance(scores, Sequence) and len(scores) in ((0, seats) if judged else (seats,))
    named = list(map(_named, scores)) if is_list else []
    are_numbers = all(value is None or isinstance(value, numbers.Real) for own in named for value in own.values())
    if not (is_list and are_numbers and all(judged or "points" in own for own in named)):
        _refuse(
            environment,
            f"score returned {repr(scores)[:80]}. Return a list with a number for each of the {seats} seats, or "
            'with a dict that holds "points" for each.',
        )
    _check_names(environment, [name for own in named for name in own])


def _named(score: Any) -> Mapping[str, Any]:
    return score if isinstance(score, Mapping) else {"points": score}


def _check_names(environment: Environment, names: Sequence[str]) -> None:
    for name in names:
        if not _NAME.fullmatch(str(name)):
            _refuse(environment, f"a score is called {name!r}. Use small letters, digits and underscores.")


def _difference(first: _Seen, second: _Seen) -> str | None:
    return next((name for name, ours, theirs in zip(_Seen._fields, first, second, strict=True) if ours != theirs), None)


def _refuse(environment: Environment, problem: str) -> NoReturn:
    raise UserError(f"In the environment {getattr(environment, 'name', type(environment).__name__)}, {problem}")
