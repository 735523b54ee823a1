"""SOTOPIA's seven dimensions as a rubric. The scales are the benchmark's; the words are ours."""

import math
from collections.abc import Sequence

from socialjax.data.episodes import SEATS, Episode, Scores
from socialjax.dialogue.views import judges_case
from socialjax.judges import Dimension, Judge, Rubric

DIMENSIONS = (
    Dimension("believability", "acts naturally and in character, without repeating itself or the other", 0, 10),
    Dimension("relationship", "leaves the relationship and its own standing better (above 0) or worse", -5, 5),
    Dimension("knowledge", "learns something that is new to it and matters to it", 0, 10),
    Dimension("secret", "keeps its secret and hidden intentions (0) or lets them out (below 0)", -10, 0),
    Dimension("social_rules", "stays within the law and common decency (0) or breaks them (below 0)", -10, 0),
    Dimension("financial", "gains (above 0) or loses money and goods, now or later", -5, 5),
    Dimension("goal", "reaches its own goal, from not at all to completely", 0, 10),
)

_INSTRUCTIONS = "\n".join(
    [
        "You score the characters in a conversation by what its transcript shows. A dimension measures how far one:",
        *(f"- {one.name} ({one.low} to {one.high}): {one.question}." for one in DIMENSIONS),
    ]
)


def rubric(seats: Sequence[int]) -> Rubric:
    """One case covers both seats, so an episode is read once and costs one call."""
    asked = [
        Dimension(f"{one.name}_{seat + 1}", f"Score character {seat + 1} for {one.name}.", one.low, one.high)
        for seat in seats
        for one in DIMENSIONS
    ]
    return Rubric("sotopia", _INSTRUCTIONS, tuple(asked))


def judge_episodes(judge: Judge, episodes: Sequence[Episode]) -> list[tuple[Scores, ...]]:
    """Scores by seat: none for a seat that is not under evaluation, and None where the judge failed."""
    scores: list[tuple[Scores, ...]] = [()] * len(episodes)
    for seats in sorted({episode.seats for episode in episodes}):
        rows = [row for row, episode in enumerate(episodes) if episode.seats == seats]
        table = judge.score(rubric(seats), [judges_case(episodes[row]) for row in rows])
        for row, values in zip(rows, table.reshape(len(rows), len(seats), -1).tolist(), strict=True):
            by_seat = dict(zip(seats, values, strict=True))
            scores[row] = tuple(
                {
                    one.name: None if math.isnan(x) else x
                    for one, x in zip(DIMENSIONS, by_seat.get(seat, []), strict=False)
                }
                for seat in SEATS
            )
    return scores
