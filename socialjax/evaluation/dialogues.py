"""From scored episodes to their means, intervals and counts."""

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from socialjax.data.episodes import Episode
from socialjax.envs import rules
from socialjax.envs.rules import POINTS, ending
from socialjax.envs.sotopia.conversation import DIMENSIONS
from socialjax.evaluation import intervals
from socialjax.judges.episodes import dimensions
from socialjax.runtime import server_log
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath

_SEVEN = [dimension.name for dimension in DIMENSIONS]


def summarise(episodes: Sequence[Episode]) -> dict[str, Any]:
    """Means over the seats under evaluation, clustered by scenario. What failed is counted, and left out of them."""
    played = [episode for episode in episodes if not episode.failure]
    sides = [(episode, seat) for episode in played for seat in episode.seats]
    tables = [dimensions_of(episode, seat) for episode, seat in sides]

    every_seat = range(max((len(episode.scenario.seats) for episode in episodes), default=0))

    def mean(name: str, seats: Sequence[int], category: str | None = None) -> intervals.Estimate:
        found = [
            (value, cluster_of(episode))
            for (episode, seat), table in zip(sides, tables, strict=True)
            if seat in seats and category in (None, episode.scenario.category)
            if (value := table.get(name)) is not None
        ]
        return intervals.mean([value for value, _ in found], [cluster for _, cluster in found])

    turns = [turn for episode, seat in sides for turn in episode.turns if turn.seat == seat]
    invalid = [
        episode.turns[index].seat in episode.seats for episode in played for index in rules.invalid_turns(episode)
    ]
    categories, headline = sorted({episode.scenario.category for episode in played}), rules.headline(episodes)
    by_category = (
        {"by_category": {name: mean(headline, every_seat, name) for name in categories}} if any(categories) else {}
    )
    return {
        "dimensions": {
            name: {"both": mean(name, every_seat), **{f"seat_{seat}": mean(name, [seat]) for seat in every_seat}}
            for name in dict.fromkeys(name for table in tables for name in table)
        },
        **by_category,
        "episodes": len(episodes),
        "failed": dict(collections.Counter(episode.failure for episode in episodes if episode.failure)),
        "judge_failed": sum(map(judge_failed, played)),
        "unscored": sum(not episode.scores for episode in played),
        "endings": dict(collections.Counter(ending(episode) or "unfinished" for episode in played)),
        "turns": {
            "all": len(turns),
            "malformed": sum(turn.malformed for turn in turns),
            "truncated": sum(turn.truncated for turn in turns),
            "dropped_history": sum(turn.dropped > 0 for turn in turns),
            "invalid_moves": sum(invalid),
        },
    }


def judge_failed(episode: Episode) -> bool:
    return None in _judged(episode)


def _judged(episode: Episode) -> list[float | None]:
    asked = dimensions(episode.scenario) if episode.scored_by or not episode.scenario.env_class else ()
    return [seat[scale.name] for seat in episode.scores for scale in asked if scale.name in seat]


def lacks_points(episode: Episode) -> bool:
    """Its game does not say what it was worth."""
    return any(seat.get(POINTS, 0) is None for seat in episode.scores)


def require_scores(episodes: Sequence[Episode], run_folder: AnyPath, judged: bool = False) -> None:
    """Ends a command in which every episode failed or got no score. With `judged`, points do not count as one."""
    failures = collections.Counter(episode.failure for episode in episodes if episode.failure)
    if failures.total() == len(episodes):
        raise UserError(
            f"Nothing was scored, since all {len(episodes)} episodes failed ({failures.most_common(1)[0][0][:400]}). "
            "Mend the cause, and run the command again."
        )
    verdicts = [score for episode in episodes for score in _judged(episode)]
    points = [] if judged else [seat[POINTS] for episode in episodes for seat in episode.scores if POINTS in seat]
    if any(score is not None for score in (*verdicts, *points)):
        return
    if verdicts:
        server_log.require_scores(0, run_folder)
    if points:
        raise UserError(f"Nothing was scored. {rules.why_no_points(episodes)}")


def valid_share(summary: Mapping[str, Any]) -> float:
    """Of the turns in a summary, those that are neither malformed nor an invalid move."""
    turns = summary["turns"]
    return 1 - (turns["malformed"] + turns["invalid_moves"]) / max(turns["all"], 1)


def paired_gain(before: Sequence[Episode], after: Sequence[Episode], name: str) -> intervals.Estimate:
    """The change in one dimension, over the seats that have a score in the same game both times."""
    pairs = [
        (dimensions_of(old, seat).get(name), dimensions_of(new, seat).get(name), cluster_of(new))
        for old, new in zip(before, after, strict=True)
        for seat in new.seats
    ]
    changes = [(new - old, cluster) for old, new, cluster in pairs if old is not None and new is not None]
    return intervals.mean([change for change, _ in changes], [cluster for _, cluster in changes])


def agreement(logged: Sequence[Episode], rescored: Sequence[Episode]) -> dict[str, dict[str, Any]]:
    """By dimension, how the new scores compare with the logged ones, wherever both exist."""
    found = collections.defaultdict(list)
    for old, new in zip(logged, rescored, strict=True):
        for seat in new.seats:
            before = dimensions_of(old, seat)
            for name, value in dimensions_of(new, seat).items():
                if value is not None and before.get(name) is not None:
                    found[name].append((before[name], value, cluster_of(new)))
    results = {}
    for name, rows in found.items():
        before_values, after_values, clusters = zip(*rows, strict=True)
        x, y = np.array(before_values, float), np.array(after_values, float)
        results[name] = {
            "logged": float(x.mean()),
            "difference": intervals.mean((y - x).tolist(), clusters),
            "distance": float(np.abs(y - x).mean()),
            "correlation": float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else math.nan,
        }
    return results


def dimensions_of(episode: Episode, seat: int) -> dict[str, float | None]:
    """With `overall`, the mean of SOTOPIA's seven, where all are there."""
    scores = dict(episode.scores[seat]) if episode.scores else {}
    seven = [value for name in _SEVEN if (value := scores.get(name)) is not None]
    return scores | ({"overall": sum(seven) / len(seven)} if len(seven) == len(_SEVEN) else {})


def cluster_of(episode: Episode) -> str:
    return episode.scenario.cluster or episode.scenario.id
