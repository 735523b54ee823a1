"""The scenarios of a run, and the moments of its episodes at which an agent speaks."""

import collections
import dataclasses
import logging
from collections.abc import Sequence
from typing import NamedTuple

from ml_collections import ConfigDict

from socialjax.data import mixtures
from socialjax.data.episodes import Episode, Turn
from socialjax.envs import held_out, rules
from socialjax.envs.sources import load_episodes
from socialjax.runtime.errors import UserError
from socialjax.runtime.seeds import seed_of

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Tasks:
    train: Sequence[Episode]  # in a fixed random order; logged episodes, or scenarios that nobody has played
    validation: Sequence[Episode]
    test: Sequence[Episode]

    @classmethod
    def from_config(cls, config: ConfigDict) -> "Tasks":
        data, parts = config.data, mixtures.parts(config.data.train)
        test = load_episodes(data.eval)
        _require_points(test, data.eval)
        sources = [_trainable(part.source, test, data.eval) for part in parts]
        if len({bool(episode.turns) for episodes in sources for episode in episodes}) != 1 or not all(sources):
            raise UserError(f"{data.train} must hold either episodes that did not fail or scenarios, and not both.")
        if len(parts) > 1:
            sources = [[_renamed(episode, f"{n}/{episode.id}") for episode in own] for n, own in enumerate(sources)]
        splits = [
            _hold_out(shortened(episodes, data.max_turns), round(config.eval.validation_size * part.share))
            for episodes, part in zip(sources, parts, strict=True)
        ]
        validation = [task for _, held in splits for task in held]
        test = load_episodes(data.eval, limit=config.eval.limit)
        train = _blended([rest for rest, _ in splits], [part.share for part in parts], validation)
        return cls(train, validation, shortened([Episode(task.id, task.scenario) for task in test], data.max_turns))

    @property
    def logged(self) -> bool:
        return bool(self.train[0].turns)

    def starts(self, count: int, has_partner: bool) -> list[Episode]:
        """`count` games, going round the training scenarios. Against a partner the seats alternate."""
        starts = []
        for index in range(count):
            round_, task = index // len(self.train), self.train[index % len(self.train)]
            seats = ((index % len(self.train) + round_) % len(task.scenario.seats),) if has_partner else ()
            starts.append(Episode(f"{task.id}/round{round_}", task.scenario, seats=seats))
        return starts


class Moment(NamedTuple):
    history: Episode  # with the speaker's seat alone under evaluation
    turn: Turn  # what was said next


def moments(episodes: Sequence[Episode]) -> list[Moment]:
    """Every turn of the seats under evaluation."""
    return [
        Moment(Episode(f"{episode.id}/{index}", episode.scenario, episode.turns[:index], seats=(turn.seat,)), turn)
        for episode in episodes
        for index, turn in enumerate(episode.turns)
        if turn.seat in episode.seats
    ]


def valid_moments(episodes: Sequence[Episode]) -> list[Moment]:
    if found := [moment for moment in moments(episodes) if rules.last_turn_is_valid(moment.history.then(moment.turn))]:
        return found
    raise UserError("The episodes hold no valid turn to learn from. Use other episodes, or a better teacher.model.")


def shortened(episodes: Sequence[Episode], max_turns: int | None) -> list[Episode]:
    """Under a turn limit. A longer log keeps its last turns, where it is decided, from a turn of seat 0.

    A log that ran beyond its scenario's own limit has that limit raised, or the rules would end it before its outcome.
    So has that of a game which cannot be entered midway.
    """
    lengths = [len(episode.turns) for episode in episodes if not rules.keeps_own_state(episode.scenario)]
    if max_turns and (cut := sum(length > max_turns for length in lengths)):
        log.info("%d logged episodes keep only their last %d turns (data.max_turns).", cut, max_turns)

    def shorten(episode: Episode) -> Episode:
        limit = max(episode.scenario.max_turns, len(episode.turns))
        limit = min(limit, max_turns or limit)
        if rules.keeps_own_state(episode.scenario):
            limit = max(limit, len(episode.turns))
        turns = episode.turns[-limit:]
        if len(episode.turns) > limit and turns[0].seat:
            turns = turns[len(episode.scenario.seats) - turns[0].seat :]
        if len(episode.scenario.seats) > 2:  # whoever has left stays away
            gone = tuple(turn for turn in episode.turns[: len(episode.turns) - len(turns)] if turn.kind == "leave")
            turns, limit = gone + turns, limit + len(gone)
        scenario = dataclasses.replace(episode.scenario, max_turns=limit)
        # Whoever goes on from a log is briefed as in training, however its first players were.
        return dataclasses.replace(episode, scenario=scenario, turns=turns, relationship_told=True)

    return list(map(shorten, episodes))


def _trainable(source: str, test: Sequence[Episode], test_source: str) -> list[Episode]:
    if source.partition(":")[0] == "sotopia":
        raise UserError(f"{source} is for evaluation only: training would spoil its scores. Use sotopia-pi.")
    episodes = load_episodes(source, split="train")
    held_out.check_trainable(episodes, source)
    held_out.check_apart(episodes, source, test, test_source)
    _require_points(episodes, source)
    return [episode for episode in episodes if not episode.failure]


def _require_points(episodes: Sequence[Episode], source: str) -> None:
    for episode in episodes:
        rules.environment_of(episode.scenario).check_trainable(episode.scenario, source)


def _blended(sources: Sequence[list[Episode]], shares: Sequence[float], validation: Sequence[Episode]) -> list[Episode]:
    """In a fixed random order. Where a task comes up again, it has another id, and so is played otherwise."""
    held = set(map(_game, validation))  # one source may hold another's
    tasks = mixtures.blend([[task for task in own if _game(task) not in held] or own for own in sources], shares)
    times: collections.Counter[str] = collections.Counter()
    for index, task in enumerate(tasks):
        tasks[index] = _renamed(task, f"{task.id}/again{times[task.id]}") if times[task.id] else task
        times[task.id] += 1
    return sorted(tasks, key=lambda task: seed_of(task.id))


def _renamed(episode: Episode, id_: str) -> Episode:
    return dataclasses.replace(episode, id=id_)


def _game(episode: Episode) -> str:
    return episode.scenario.cluster or episode.scenario.content


def _hold_out(tasks: Sequence[Episode], size: int) -> tuple[list[Episode], list[Episode]]:
    """(rest, held out): `size` tasks and at most a fifth, whose scenarios are not among the rest."""
    clusters = collections.defaultdict(list)
    for task in tasks:
        clusters[_game(task)].append(task)
    rest: list[Episode] = []
    held: list[Episode] = []
    for name in sorted(clusters, key=seed_of):
        fits = len(held) < size and len(held) + len(clusters[name]) <= len(tasks) // 5
        (held if fits else rest).extend(clusters[name])
    return rest, held[:size]
