"""The utility of an outcome, a weighted sum of its scores, and the scale from 0 to 10 that credits are put on."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from socialjax.data.cells import warn_once
from socialjax.data.episodes import Episode, Scores
from socialjax.envs import rules
from socialjax.envs.rules import POINTS
from socialjax.envs.sotopia.conversation import DIMENSIONS
from socialjax.runtime.errors import UserError
from socialjax.training.custom_rewards import UNNAMED, CustomRewards, check_weights

PARTNER_POINTS = "partner_points"
OWN_SCORES = (POINTS, PARTNER_POINTS, *(dimension.name for dimension in DIMENSIONS))

_ROUNDING = 1e-4  # values closer than this are equal, or rounding would be stretched from 0 to 10

PerUtterance = Float[np.ndarray, "utterance"]


@dataclasses.dataclass(frozen=True)
class Utility:
    """The weighted sum of the game's points, the judge's scores and the user's rewards."""

    weights: Mapping[str, float]
    rewards: CustomRewards

    def terms(self, episode: Episode) -> dict[str, float]:
        """A judge's dimension of the user's own has the weight 1, unless it is given another."""
        names = [dimension.name for dimension in rules.judged_dimensions(episode.scenario)]
        own = rules.score_names(episode.scenario)
        names += [POINTS, PARTNER_POINTS] if POINTS in own else []
        names += [name for name in sorted(own) if name in self.weights]  # a game's further scores count only if asked
        weights = {name: self.weights.get(name, 1.0) for name in names} | dict(self.credited.weights)
        return {name: weight for name, weight in weights.items() if weight}

    @functools.cached_property
    def credited(self) -> CustomRewards:
        return self.rewards.knowing_the_step(False)

    def __call__(self, episode: Episode, scores: Scores) -> float:
        """NaN where a score that counts is missing."""
        values = [(weight, scores.get(name)) for name, weight in self.terms(episode).items()]
        return sum(math.nan if value is None else weight * value for weight, value in values)

    def check(self, episodes: Sequence[Episode]) -> None:
        known = {*OWN_SCORES, UNNAMED, *self.rewards.functions}
        for episode in episodes:
            own, scales = set(rules.score_names(episode.scenario)), episode.scenario.dimensions
            known |= own | {scale.name for scale in scales}
            if taken := sorted(own.intersection(OWN_SCORES) - {POINTS}):
                raise UserError(f"The game has a score called {taken[0]!r}, which has a weight already. Rename it.")
            if scales != DIMENSIONS and (unused := [s.name for s in scales if self.weights.get(s.name) == 0]):
                warn_once(f"The dimension {unused[0]!r} does not count, since reward.weights.{unused[0]} is 0.")
            if not self.terms(episode):
                names = ", ".join(dataclasses.replace(self, weights=dict.fromkeys(OWN_SCORES, 1.0)).terms(episode))
                raise UserError(
                    f"Every outcome of {episode.id} would be worth 0. Set reward.weights for one of: {names}."
                )
        check_weights(self.weights, known)

    def describe(self, episodes: Sequence[Episode]) -> str:
        sums = {
            " + ".join(f"{weight:g} {name}" for name, weight in self.terms(episode).items()) for episode in episodes
        }
        return " or ".join(sorted(sums))


def rescale(values: Sequence[PerUtterance]) -> list[PerUtterance]:
    """From 0 at the least of all `values` to 10 at the greatest, and 5 where all are equal. NaN stays."""
    low, width = _span(values)
    return [10 * (own - low) / width if width else own * 0 + 5 for own in values]


def rescale_errors(values: Sequence[PerUtterance], errors: Sequence[PerUtterance]) -> list[PerUtterance]:
    """The errors of `values` on the scale that `rescale` puts them on. Equal values have no scale, and give NaN."""
    _, width = _span(values)
    return [10 * own / (width or math.nan) for own in errors]


def _span(values: Sequence[PerUtterance]) -> tuple[float, float]:
    valid = [x for own in values for x in own if np.isfinite(x)]
    low, high = min(valid, default=0), max(valid, default=0)
    return low, high - low if high - low > _ROUNDING * max(1, abs(low), abs(high)) else 0
