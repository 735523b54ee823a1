"""R = format * (w_outcome * outcome + tau(step) * (w_structure * structure + w_content * content)) * length^w_length

A user's own terms are added inside the bracket. Each of ours lies in [0, 1], and a weight of 0 turns it off.

The length factor is exp(-repetition_slope * (r - free_repetition)) where r, the share of repeated token 4-grams, is
above the free share, times exp(-d / falloff) at d tokens outside `min_tokens` to `max_tokens`. Text outside the
reasoning, beyond 200 characters, does not count towards the minimum. A negative bracket is not scaled by it.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jaxtyping import Float

from socialjax.evaluation.answer_judging import are_right
from socialjax.judges import Judge
from socialjax.runtime.errors import UserError
from socialjax.stages import Sample
from socialjax.training.custom_rewards import CustomRewards

Scores = Float[np.ndarray, "samples"]

PROCESS_TERMS = ("structure", "content")
_FRAME_CHARACTERS = 200  # enough for the tags and an answer


Term = Callable[[Sequence[Sample]], Sequence[float] | Scores]  # NaN where it failed


@dataclasses.dataclass(frozen=True)
class LengthWindow:
    min_tokens: int
    max_tokens: int
    falloff: float  # tokens outside the window that divide the reward by e
    free_repetition: float  # the share of repeated 4-grams that costs nothing
    repetition_slope: float

    def __post_init__(self) -> None:
        if not (0 <= self.min_tokens <= self.max_tokens and self.falloff > 0 and self.repetition_slope >= 0):
            raise UserError("reward.length needs 0 <= min_tokens <= max_tokens, falloff > 0 and repetition_slope >= 0.")

    def distance(self, length: float) -> float:
        return max(self.min_tokens - length, length - self.max_tokens, 0)

    def reward(self, tokens: Sequence[int], filler: float = 0) -> float:
        """`filler` is the share of the reply that does not count towards the minimum length."""
        distance = max(self.distance(len(tokens)), self.min_tokens - len(tokens) * (1 - filler))
        excess = max(repetition(tokens) - self.free_repetition, 0)
        return math.exp(-self.repetition_slope * excess - distance / self.falloff)


@dataclasses.dataclass(frozen=True)
class Curriculum:
    """tau: the outcome dominates first, and the process rewards grow linearly."""

    start: float
    end: float
    steps: int  # its own horizon, so that adding steps continues a run

    def __call__(self, step: int) -> float:
        return self.start + (self.end - self.start) * min((step - 1) / self.steps, 1) if self.steps > 0 else self.end


def repetition(tokens: Sequence[int], n: int = 4) -> float:
    """The share of n-grams that have occurred before."""
    grams = [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]
    return 1 - len(set(grams)) / len(grams) if grams else 0.0


def _filler(sample: Sample) -> float:
    """Without this, an empty reasoning could reach the length window by chatter after its answer."""
    return max(len(sample.text) - len(sample.reasoning) - _FRAME_CHARACTERS, 0) / max(len(sample.text), 1)


def outcome(samples: Sequence[Sample], judge: Judge | None = None) -> Scores:
    """A judge decides on open answers that match no accepted one."""
    return np.array(
        are_right([sample.question for sample in samples], [sample.reading for sample in samples], judge), float
    )


def score_terms(
    samples: Sequence[Sample],
    window: LengthWindow,
    others: Mapping[str, Term],
    custom: CustomRewards = CustomRewards({}, {}),  # noqa: B008
    step: int = 0,
) -> dict[str, Scores]:
    """The last two may be costly, so they see only well-formed samples. They are NaN for the rest."""
    well_formed = np.array([sample.well_formed for sample in samples])
    terms = {
        "format": well_formed.astype(float),
        "outcome": outcome(samples),
        "length": np.array([window.reward(sample.tokens, _filler(sample)) for sample in samples]),
    }
    asked = [sample for sample in samples if sample.well_formed]
    found = custom([(sample,) for sample in asked], step) | {
        n: term(asked) if asked else [] for n, term in others.items()
    }
    for name, values in found.items():
        terms[name] = np.full(len(samples), np.nan)
        terms[name][well_formed] = values
    return terms


def in_force(weights: Mapping[str, float], tau: float) -> dict[str, float]:
    return {name: weight * (tau if name in PROCESS_TERMS else 1) for name, weight in weights.items()}


def combine(terms: Mapping[str, Scores], weights: Mapping[str, float], tau: float) -> Scores:
    bracket, weights = np.zeros_like(terms["format"]), in_force(weights, tau)
    for name in sorted(terms.keys() - {"format", "length"}):
        # Skipped rather than multiplied by 0, which would keep a failure's NaN.
        if weight := weights[name]:
            bracket += weight * terms[name]
    # A penalty is not scaled, or a bad length would lessen it.
    return np.where(terms["format"], np.minimum(bracket * terms["length"] ** weights["length"], bracket), 0)
