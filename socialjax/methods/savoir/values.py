"""The outcomes of histories: their futures and the futures' scores, each saved as it arrives."""

import dataclasses
import functools
import statistics
from collections.abc import Callable, Sequence

from socialjax.agents.players import Player
from socialjax.agents.rollouts import play_against, seating
from socialjax.data.episodes import Episode, Scores, Turn
from socialjax.envs import rules
from socialjax.envs.rules import POINTS
from socialjax.methods.savoir.settings import CreditSettings
from socialjax.methods.savoir.utility import PARTNER_POINTS
from socialjax.runtime.files import read_lines
from socialjax.runtime.metrics import Progress
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.resumable import work_through
from socialjax.runtime.seeds import key_data
from socialjax.stages import Job
from socialjax.stages.roles import Roles

Futures = dict[str, list[Episode]]  # by the name of their history


@dataclasses.dataclass(frozen=True)
class Values:
    """Works a part of the data at a time, each with files of its own, so that memory does not grow with the data."""

    agent: Callable[[], Player]
    roles: Roles
    job: Job
    settings: CreditSettings

    def cost(self, histories: Sequence[Episode], part: int) -> tuple[int, int, int]:
        """The rollouts that `scores` still has to make, its judge calls at most, and the rollouts already saved."""
        named, rollouts = self._named(histories), self.settings.futures
        saved = {line["history"] for line in read_lines(self._folder(part) / "rollouts.jsonl")}
        going_on = {name for name, history in named.items() if rollouts and not rules.ending(history)}
        judged = [name for name, history in named.items() if rules.judged_dimensions(history.scenario)]
        calls = sum(rollouts if name in going_on else 1 for name in judged)
        return len(going_on - saved) * rollouts, calls, len(going_on & saved) * rollouts

    def scores(self, histories: Sequence[Episode], part: int, progress: Progress) -> list[list[Scores]]:
        """The agent's scores in each of each history's futures. A failed future has none.

        A history that has ended stands for all its futures. With no rollouts, any history is scored as it stands.
        """
        futures, settings = self._futures(self._named(histories), part, progress), self.settings
        distinct = list({episode.id: episode for own in futures.values() for episode in own}.values())
        scored = self.roles.scored(distinct, settings.utility.credited, self._folder(part), settings.batch_size)
        scores = {episode.id: _agents_scores(episode) for episode in scored}
        return [[scores[episode.id] for episode in futures[self._name(history)]] for history in histories]

    def _folder(self, part: int) -> AnyPath:
        return self.job.folder / "futures" / f"{part:04d}"

    def _name(self, history: Episode) -> str:
        """Equal histories share a name, and so their futures."""
        scenario = history.scenario
        text = repr((scenario, history.turns, history.seats)) + scenario.env_task + scenario.env_class
        return (
            key_data(text + (repr(scenario.dimensions) if scenario.dimensions else ""), self.settings.futures)
            .tobytes()
            .hex()
        )

    def _named(self, histories: Sequence[Episode]) -> dict[str, Episode]:
        named = zip(map(self._name, histories), histories, strict=True)
        return {name: dataclasses.replace(history, id=name) for name, history in named}

    def _futures(self, named: dict[str, Episode], part: int, progress: Progress) -> Futures:
        path, rollouts, size = self._folder(part) / "rollouts.jsonl", self.settings.futures, self.settings.batch_size
        done = {name: [end] * max(rollouts, 1) for name, end in named.items() if not rollouts or rules.ending(end)}
        done |= {name: _read(named[name], line) for line in read_lines(path) if (name := line["history"]) in named}
        pending = sorted((history for name, history in named.items() if name not in done), key=_likeness)
        agent = functools.cache(self.agent)

        def play(batch: Sequence[Episode]) -> list[list[Episode]]:
            partner = self.roles.opposite(agent(), self.job.settings.sampler)
            played = play_against(batch, agent(), partner, (self.job.seed, "futures"), rollouts, min(size, len(named)))
            progress.advance(len(batch) * rollouts)
            return played

        def as_line(name: str, futures: Sequence[Episode]) -> dict | None:
            turns = [[dataclasses.asdict(turn) for turn in own.turns[len(named[name].turns) :]] for own in futures]
            return None if any(future.failure for future in futures) else {"history": name, "futures": turns}

        return work_through({history.id: history for history in pending}, done, play, size, path, as_line, kind=seating)


def _likeness(history: Episode) -> tuple:
    """Histories with as many turns left end together, and those of like length waste no cache."""
    characters = len(rules.view(history, history.seats[0]).briefing) + sum(len(turn.text) for turn in history.turns)
    return seating(history), history.scenario.max_turns - len(history.turns), characters


def _read(history: Episode, line: dict) -> list[Episode]:
    futures = [[Turn(**turn | {"to": tuple(turn.get("to", ()))}) for turn in turns] for turns in line["futures"]]
    return [
        dataclasses.replace(history, id=f"{history.id}/{index}", turns=(*history.turns, *turns))
        for index, turns in enumerate(futures)
    ]


def _agents_scores(episode: Episode) -> Scores:
    """With the mean of the others' points."""
    if not episode.scores:
        return {}
    (seat,) = episode.seats
    others = [scores.get(POINTS) for other, scores in enumerate(episode.scores) if other != seat]
    known = [points for points in others if points is not None]
    return {**episode.scores[seat], PARTNER_POINTS: statistics.fmean(known or [0]) if known == others else None}
