"""Playing and judging a set of dialogues, resumably."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

from socialjax.agents.players import Player
from socialjax.agents.rollouts import seating, stream
from socialjax.data.episodes import Episode, Scores, to_json
from socialjax.envs.files.native import read_record
from socialjax.envs.rules import ending, view
from socialjax.judges import Judge
from socialjax.judges.episodes import judge_episodes, judges_case, rubric_of
from socialjax.runtime import hosts, stopping
from socialjax.runtime.files import append_lines, read_lines, write_lines
from socialjax.runtime.metrics import Progress
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.resumable import work_through
from socialjax.runtime.seeds import key_data


def games(tasks: Sequence[Episode], has_partner: bool) -> list[Episode]:
    """Each scenario from its start: once in self-play, and against a partner once in each seat."""
    if not has_partner:
        return [Episode(task.id, task.scenario) for task in tasks]
    seated = [
        Episode(f"{task.id}/seat{seat}", task.scenario, seats=(seat,)) for task in tasks for seat in task.scenario.seats
    ]
    return sorted(seated, key=lambda game: game.seats)


def play_all(
    player: Callable[[bool], Player],
    starts: Sequence[Episode],
    seed: int,
    batch_size: int,
    path: AnyPath | None,
    stage: str = "eval",
) -> list[Episode]:
    """`player` is told whether the seat is under evaluation. Episodes in `path` stay, and failed ones are retried."""
    saved = _saved(_aside(path)) | _saved(path) if path else {}
    if path:
        write_lines(path, map(to_json, _saved(path).values()))  # each once, however often it was tried
    # One that has no ending was closed by a reading of its turns that no longer holds.
    done = {
        start.id: saved[start.id].of(start.scenario)
        for start in starts
        if start.id in saved and saved[start.id].scenario == start.scenario
        if ending(saved[start.id]) not in (None, "failed")
    }
    in_order = sorted(starts, key=lambda start: (seating(start), _length(start)))  # like lengths save cache
    pending = [start for start in in_order if start.id not in done]
    progress = Progress("turns", sum(start.scenario.max_turns for start in pending))
    rows = min(batch_size, len(starts))
    taken: dict[str, int] = {}
    unsaved: list[Episode] = []

    def on_turn(episodes: Sequence[Episode]) -> None:
        if new := sum(len(episode.turns) - taken.get(episode.id, 0) for episode in episodes):
            progress.advance(new)
        taken.update((episode.id, len(episode.turns)) for episode in episodes)

    def stops() -> bool:
        return path is not None and stopping.is_due()

    def save_ended() -> None:
        if path and unsaved:
            with stopping.deferred():  # until the dialogues under way have ended too
                append_lines(path, map(to_json, unsaved))
        unsaved.clear()

    def on_end(ended: Mapping[int, Episode]) -> None:
        done.update((episode.id, episode) for episode in ended.values())
        progress.skip(sum(episode.scenario.max_turns - len(episode.turns) for episode in ended.values()))
        unsaved.extend(ended.values())
        if len(unsaved) >= rows:  # and no sooner, since a bucket writes the whole file each time
            save_ended()

    for table, alike in itertools.groupby(pending, seating):
        players = list(map(player, table.evaluated))
        steady = len(starts) > rows  # after a resume other episodes share the batch, and must come out the same
        try:
            stream(list(alike), players, (seed, stage), rows, on_end, steady=steady, is_closing=stops, on_turn=on_turn)
        except BaseException:
            if hosts.count() == 1:  # several would wait for each other
                save_ended()
            raise
        save_ended()
        if path:
            stopping.stop_if_asked()
    if path:  # in an order that neither a resume nor a server's timing changes
        lines = {line["id"]: line for line in read_lines(path)}
        own = [lines.pop(start.id) for start in in_order if start.id in lines]
        write_lines(path, [*lines.values(), *own])
    return [done[start.id] for start in starts]


def _length(start: Episode) -> int:
    return len(view(start, 0).briefing)


def save(episodes: Sequence[Episode], path: AnyPath) -> None:
    """The file gets these episodes alone. Those of an earlier, higher limit are set aside, for when it is raised."""
    asked, aside = {episode.id for episode in episodes}, _saved(_aside(path))
    if surplus := {id_: episode for id_, episode in _saved(path).items() if id_ not in asked}:
        write_lines(_aside(path), map(to_json, (aside | surplus).values()))
    write_lines(path, map(to_json, episodes))


def _aside(path: AnyPath) -> AnyPath:
    return path.parent / "aside" / path.name


def _saved(path: AnyPath) -> dict[str, Episode]:
    episodes = (read_record(line, "") for line in read_lines(path))
    return {episode.id: episode for episode in episodes}


def judge_all(
    open_judge: Callable[[], Judge], episodes: Sequence[Episode], batch_size: int, path: AnyPath
) -> dict[str, tuple[Scores, ...]]:
    """Scores by episode id. `path` keeps this one judge's; its failures are retried, and failed episodes skipped."""
    asked = sorted((episode for episode in episodes if not episode.failure), key=lambda e: len(repr(judges_case(e))))
    digests = {e.id: key_data(repr(rubric_of(e)), repr(judges_case(e))).tobytes().hex() for e in asked}
    judge = functools.cache(open_judge)
    scores = work_through(
        {digests[episode.id]: episode for episode in asked},
        {line["digest"]: tuple(line["scores"]) for line in read_lines(path)},
        lambda batch: judge_episodes(judge(), batch),
        batch_size,
        path,
        lambda digest, row: None if any(None in seat.values() for seat in row) else {"digest": digest, "scores": row},
        label="judge",
    )
    return {id_: scores[digest] for id_, digest in digests.items()}
