"""Credit for each utterance: the paper's, its two ablations, and Sotopia-RL's two baselines."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from socialjax.data.actions import write_turn
from socialjax.data.episodes import FORMAT_VERSION, Episode, Scores
from socialjax.methods.savoir import direct
from socialjax.methods.savoir.histories import history, utterances
from socialjax.methods.savoir.settings import CreditSettings
from socialjax.methods.savoir.utility import PerUtterance, rescale, rescale_errors
from socialjax.methods.savoir.values import Values
from socialjax.runtime.metrics import Progress
from socialjax.runtime.seeds import seed_of
from socialjax.shapley import estimators
from socialjax.training.reward_model import Credited

log = logging.getLogger(__name__)

_PART = 512  # sides whose futures are in memory at one time

_Estimate = tuple[PerUtterance, PerUtterance]  # figures and their standard errors


class Attribution(NamedTuple):
    """One side of one episode."""

    episode: Episode
    seat: int
    values: PerUtterance  # in units of utility; NaN where too many rollouts or judge calls failed
    stderr: PerUtterance  # NaN where the method gives none
    credits: PerUtterance  # from 0 to 10
    credit_stderr: PerUtterance  # `stderr` on that scale
    first_turn: int = 0  # where `episode` begins in the log that it was cut from

    def credited(self) -> list[Credited]:
        pairs = zip(utterances(self.episode, self.seat), self.credits.tolist(), strict=True)
        return [Credited(self.episode, turn, credit) for turn, credit in pairs if np.isfinite(credit)]

    def to_json(self) -> dict[str, Any]:
        figures = {"value": self.values, "stderr": self.stderr, "credit": self.credits}
        if (self.stderr > 0).any():
            figures["credit_stderr"] = self.credit_stderr
        rows = [
            {"turn": self.first_turn + turn, "text": write_turn(self.episode.turns[turn])}
            | {name: float(figure[index]) for name, figure in figures.items()}
            for index, turn in enumerate(utterances(self.episode, self.seat))
        ]
        return {"format_version": FORMAT_VERSION, "episode": self.episode.id, "seat": self.seat, "utterances": rows}


class _Game(NamedTuple):
    episode: Episode
    seat: int
    coalitions: Bool[np.ndarray, "coalition utterance"]


def attribute(episodes: Sequence[Episode], values: Values, settings: CreditSettings) -> list[Attribution]:
    """For each seat under evaluation that spoke."""
    games = [
        _Game(episode, seat, _coalitions(count, seed_of(values.job.seed, "coalitions", episode.id, seat), settings))
        for episode in episodes
        for seat in episode.seats
        if (count := len(utterances(episode, seat)))
    ]
    parts = [games[start : start + _PART] for start in range(0, len(games), _PART)]
    progress = _announce(parts, values, settings)
    outcomes: list[list[list[Scores]]] = []
    found: list[_Estimate] = []
    for index, part in enumerate(parts):
        scores = iter(values.scores(_histories(part), index, progress))
        by_game = [[next(scores) for _ in game.coalitions] for game in part]
        if settings.method == "direct":
            outcomes += by_game
        else:
            found += _values(part, by_game, settings)
    if settings.method == "direct":
        sides = [(game.episode, game.seat, scores[0][0]) for game, scores in zip(games, outcomes, strict=True)]
        found = [
            (ratings, np.full(len(ratings), np.nan)) for ratings in direct.attribute(sides, values, settings.utility)
        ]
    if failed := sum(np.isnan(value).any() for value, _ in found):
        log.warning("%d of %d sides lack credits, as rollouts or judge calls failed.", failed, len(games))
    if settings.method == "direct":
        credits = found
    elif settings.method == "uniform" or settings.rescale == "data":
        credits = _on_one_scale(found)
    else:
        credits = [_on_one_scale([side])[0] for side in found]
    return [Attribution(*game[:2], *own, *credit) for game, own, credit in zip(games, found, credits, strict=True)]


def _on_one_scale(sides: Sequence[_Estimate]) -> list[_Estimate]:
    values, errors = [value for value, _ in sides], [error for _, error in sides]
    return list(zip(rescale(values), rescale_errors(values, errors), strict=True))


def _coalitions(count: int, seed: int, settings: CreditSettings) -> Bool[np.ndarray, "coalition utterance"]:
    if settings.method == "expected_utility":
        return np.tri(count + 1, count, -1, dtype=bool)  # every beginning of the dialogue
    if settings.method in ("uniform", "direct"):
        return np.ones((1, count), bool)
    return estimators.choose_coalitions(
        count, settings.budget or estimators.paper_budget(count), seed, settings.estimator
    )


def _histories(games: Sequence[_Game]) -> list[Episode]:
    return [history(game.episode, game.seat, coalition) for game in games for coalition in game.coalitions]


def _announce(parts: Sequence[Sequence[_Game]], values: Values, settings: CreditSettings) -> Progress:
    games = [game for part in parts for game in part]
    costs = [values.cost(_histories(part), index) for index, part in enumerate(parts)]
    rollouts, calls, saved = np.sum([(0, 0, 0), *costs], axis=0).tolist()
    log.info(
        "Credit by %s, with the utility %s.", settings.method, settings.utility.describe([g.episode for g in games])
    )
    log.info(
        "%d sides of dialogues in %d coalitions: %d rollouts to make (%d are saved) and at most %d judge calls.",
        *(len(games), sum(len(game.coalitions) for game in games), rollouts, saved),
        calls + len(games) * (settings.method == "direct"),
    )
    return Progress("rollouts", rollouts)


def _values(
    games: Sequence[_Game], scores: Sequence[Sequence[Sequence[Scores]]], settings: CreditSettings
) -> list[_Estimate]:
    """Each game's values and their standard errors."""
    utilities = [
        np.array([[settings.utility(game.episode, scores) for scores in futures] for futures in own])
        for game, own in zip(games, scores, strict=True)
    ]
    if settings.method == "expected_utility":
        return list(map(_increments, utilities))
    if settings.method == "uniform":
        counts = [game.coalitions.shape[1] for game in games]
        return [(np.full(n, outcome[0, 0]), np.full(n, np.nan)) for n, outcome in zip(counts, utilities, strict=True)]
    results = estimators.estimate([game.coalitions for game in games], utilities, settings.estimator)
    # A single future says nothing of how much futures vary.
    return [(result.values, result.stderr * np.nan if settings.futures == 1 else result.stderr) for result in results]


def _increments(utilities: Float[np.ndarray, "utterance+1 future"]) -> _Estimate:
    """v(history through the utterance) - v(history before it)."""
    valid = np.ma.masked_invalid(utilities)
    variances = (valid.var(1, ddof=1) / valid.count(1)).filled(np.nan)
    return np.diff(valid.mean(1).filled(np.nan)), np.sqrt(variances[1:] + variances[:-1])
