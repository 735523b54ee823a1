"""What SAVOIR estimates in the game of the favour, computed without sampling. The futures are the teacher's."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from socialjax.data.episodes import Episode
from socialjax.studies.savoir.favour import PRIZE, chance_to_raise, goodwill, verdicts


def expected_prize(turns: int, said: Sequence[str]) -> float:
    """If the teacher says the rest of a dialogue of so many turns."""
    found = verdicts(said)
    return 0 if False in found else PRIZE * _chance_to_satisfy(turns, turns - len(said), found.count(None))


def expected_points(turns: int, task: int, said: Sequence[str]) -> float:
    return expected_prize(turns, said) + goodwill(task, said)


@functools.cache
def _chance_to_satisfy(turns: int, turns_left: int, subjects: int) -> float:
    """Each of so many subjects comes up (by inclusion and exclusion), and half the time its first promise is good."""
    comes_up, missing = chance_to_raise(turns), range(subjects + 1)
    return sum((-1) ** k * math.comb(subjects, k) * (1 - k * comes_up) ** turns_left for k in missing) / 2**subjects


@functools.lru_cache(maxsize=1024)  # the variants of a study credit the same dialogues
def shapley_values(task: int, said: tuple[str, ...]) -> Float[np.ndarray, "utterance"]:
    """Of a whole dialogue, from all its coalitions. It shares no code with the estimators that it checks."""
    count = len(said)
    histories: list[tuple[str, ...]] = [()]  # bit i of a history's index says whether it keeps utterance i
    for text in said:
        histories += [(*history, text) for history in histories]
    worth = np.array([expected_points(count, task, history) for history in histories])
    indices, sizes = np.arange(len(histories)), np.array(list(map(len, histories)))
    weights = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    values = []
    for bit in 1 << np.arange(count):
        without = indices[indices & bit == 0]
        values.append(weights[sizes[without]] @ (worth[without | bit] - worth[without]))
    return np.array(values)


def expected_gain(episode: Episode, _seat: int) -> float:
    """A reward that is v(S) - v(no utterance). With it, a history as it stands is worth what endless futures give."""
    turns, task = episode.scenario.max_turns, int(episode.scenario.env_task)
    return expected_points(turns, task, [turn.text for turn in episode.turns]) - expected_points(turns, task, ())


def prize_after_turn(episode: Episode, _seat: int, step: int) -> float:  # noqa: ARG001
    """A perfect reward model. A reward that takes `step` is added in GRPO, and has no part in the credits."""
    return expected_prize(episode.scenario.max_turns, [turn.text for turn in episode.turns])
