"""The outcomes of histories: futures from the rollout engine and their scores, each saved as it arrives."""

import dataclasses
from collections.abc import Callable, Sequence

from socialjax.data.episodes import Episode, Scores, Turn
from socialjax.dialogue import negotiation
from socialjax.dialogue.players import Player
from socialjax.dialogue.rollouts import play_against
from socialjax.dialogue.rules import ending
from socialjax.dialogue.views import view
from socialjax.evaluation import dialogues
from socialjax.methods.common.roles import Roles
from socialjax.methods.common.settings import Settings
from socialjax.runtime.files import append_lines, read_lines
from socialjax.runtime.metrics import Progress
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.seeds import key_data
from socialjax.training.seats import judged_file

Futures = dict[str, list[Episode]]  # by the name of their history


def name_of(history: Episode, rollouts: int) -> str:
    """Equal histories share a name, and so their futures."""
    return key_data(repr((history.scenario, history.turns, history.seats)), rollouts).tobytes().hex()


@dataclasses.dataclass(frozen=True)
class Values:
    """Works a part of the data at a time, each with files of its own, so that memory does not grow with the data."""

    agent: Callable[[], Player]
    roles: Roles
    settings: Settings
    folder: AnyPath
    seed: int
    batch_size: int  # histories at a time

    def cost(self, histories: Sequence[Episode], rollouts: int, part: int) -> tuple[int, int, int]:
        """The rollouts that `scores` still has to make, its judge calls at most, and the rollouts already saved."""
        named = _named(histories, rollouts)
        saved = {line["history"] for line in read_lines(self.directory(part) / "rollouts.jsonl")}
        going_on = {name for name, history in named.items() if rollouts and not ending(history)}
        calls = sum(rollouts if name in going_on else 1 for name, one in named.items() if not one.scenario.items)
        return len(going_on - saved) * rollouts, calls, len(going_on & saved) * rollouts

    def scores(self, histories: Sequence[Episode], rollouts: int, part: int, progress: Progress) -> list[list[Scores]]:
        """The agent's scores in each of each history's futures. A failed future has none.

        A history that has ended stands for all its futures. With no rollouts, any history is scored as it stands.
        """
        futures = self._futures(_named(histories, rollouts), rollouts, part, progress)
        unique = {episode.id: episode for own in futures.values() for episode in own}
        judged = {}
        if asked := [episode for episode in unique.values() if not episode.scenario.items]:
            assert self.settings.judge
            file = judged_file(self.directory(part), self.settings.judge)
            judged = dialogues.judge_all(lambda: self.roles.judge, asked, self.batch_size, file)
        scores = {id_: _scores(episode, judged.get(id_, ())) for id_, episode in unique.items()}
        return [[scores[episode.id] for episode in futures[name_of(history, rollouts)]] for history in histories]

    def directory(self, part: int) -> AnyPath:
        return self.folder / "futures" / f"{part:04d}"

    def _futures(self, named: dict[str, Episode], rollouts: int, part: int, progress: Progress) -> Futures:
        path = self.directory(part) / "rollouts.jsonl"
        saved = read_lines(path)
        futures = {name: [one] * max(rollouts, 1) for name, one in named.items() if not rollouts or ending(one)}
        futures |= {line["history"]: _read(named[line["history"]], line) for line in saved if line["history"] in named}
        pending = sorted((history for name, history in named.items() if name not in futures), key=_likeness)
        if not pending:
            return futures
        agent = self.agent()
        partner = self.roles.partner(agent, self.settings.sampler)
        for seats in sorted({history.seats for history in pending}):
            same = [history for history in pending if history.seats == seats]
            for start in range(0, len(same), self.batch_size):
                batch, rows = same[start : start + self.batch_size], min(self.batch_size, len(named))
                played = play_against(batch, agent, partner, (self.seed, "futures"), rollouts, rows)
                new = {history.id: own for history, own in zip(batch, played, strict=True)}
                sound = [history for history in batch if not any(one.failure for one in new[history.id])]
                append_lines(path, (_write(history, new[history.id]) for history in sound))
                futures |= new
                progress.advance(len(batch) * rollouts)
        return futures


def _named(histories: Sequence[Episode], rollouts: int) -> dict[str, Episode]:
    names = (name_of(history, rollouts) for history in histories)
    return {name: dataclasses.replace(history, id=name) for name, history in zip(names, histories, strict=True)}


def _likeness(history: Episode) -> tuple[int, int]:
    """Histories with as many turns left end together, and those of like length waste no cache."""
    seen = view(history, history.seats[0])
    return seen.turns_left, len(seen.briefing) + sum(len(turn.text) for turn in seen.turns)


def _write(history: Episode, futures: Sequence[Episode]) -> dict:
    turns = [[dataclasses.asdict(turn) for turn in future.turns[len(history.turns) :]] for future in futures]
    return {"history": history.id, "futures": turns}


def _read(history: Episode, line: dict) -> list[Episode]:
    return [
        dataclasses.replace(
            history, id=f"{history.id}/{index}", turns=(*history.turns, *(Turn(**one) for one in turns))
        )
        for index, turns in enumerate(line["futures"])
    ]


def _scores(episode: Episode, judged: Sequence[Scores]) -> Scores:
    (seat,) = episode.seats
    if episode.failure:
        return {}
    if not episode.scenario.items:
        return judged[seat]
    points = negotiation.points(episode.scenario, episode.turns)
    return {"points": points[seat], "partner_points": points[1 - seat]}
