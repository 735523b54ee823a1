"""LHRL-VGR's arithmetic: the variance gate, repetition and both levels' advantages. NaN is a failed score."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from socialjax.rl.advantages import group_advantages
from socialjax.training.custom_rewards import worst_unless

_ROUNDING = 1e-4  # so that a variance of exactly the threshold stays below the gate in float32
_GRAM = 4


@jax.jit
def variance_gate(
    scores: Float[ArrayLike, "*groups response"], threshold: float
) -> tuple[Bool[Array, "*groups"], Float[Array, "*groups"]]:
    """Whether each group trains on the goal reward, and the population variance of its goal scores."""
    variance = jnp.nanvar(jnp.asarray(scores, jnp.float32), axis=-1)
    return variance > threshold + _ROUNDING, variance


def goal_share(gate: Bool[np.ndarray, "group"], response: str, mix: float) -> Float[np.ndarray, "group"]:
    """The goal reward's share in each group: as the gate says, unless `reward.response` overrules it."""
    fixed = {"goal": 1.0, "adherence": 0.0, "mix": mix}.get(response)
    return gate * 1.0 if fixed is None else np.full(len(gate), fixed)


def repetition(tokens: Sequence[int], free: Sequence[Sequence[int]], earlier: Sequence[Sequence[int]]) -> float:
    """The share of a response's 4-grams that stand in one of its `free` parts and in the agent's earlier turns."""

    def grams(turn: Sequence[int]) -> list[tuple[int, ...]]:
        return [tuple(turn[start : start + _GRAM]) for start in range(len(turn) - _GRAM + 1)]

    said, own = {gram for turn in earlier for gram in grams(turn)}, grams(tokens)
    repeated = sum(gram in said for part in free for gram in grams(part))
    return min(repeated / len(own), 1.0) if own else 0.0  # on its own, a part may split into more tokens


@jax.jit
def response_reward(
    goal: Float[ArrayLike, "*groups response"],
    adherence: Float[ArrayLike, "*groups response"],
    goal_share: Float[ArrayLike, "*groups"],
    novelty: Float[ArrayLike, "*groups response"],
) -> Float[Array, "*groups response"]:
    """The gate gives a `goal_share` of 0 or 1. A score with no share cannot fail the response."""
    share = jnp.asarray(goal_share, jnp.float32)[..., None]
    return (jnp.where(share > 0, share * goal, 0) + jnp.where(share < 1, (1 - share) * adherence, 0)) * novelty


def towards_goal(
    valid: Bool[np.ndarray, "context plan response"], earned: Float[np.ndarray, "context plan response"]
) -> Float[np.ndarray, "context plan response"]:
    """What each response earns for its plan. An invalid one is the worst of its whole context."""
    by_context = (values.reshape(len(valid), -1) for values in (valid, np.where(valid, earned, 0)))
    return worst_unless(*by_context).reshape(valid.shape)


class Levels(NamedTuple):
    plan_rewards: Float[Array, "context plan"]  # the weighted sum of the two, for the logs; NaN if neither is known
    plan_advantages: Float[Array, "context plan"]
    earned: Float[Array, "context plan"]  # the mean goal reward of a plan's responses
    response_advantages: Float[Array, "context plan response"]


@functools.partial(jax.jit, static_argnames="normalize")
def two_level_advantages(
    rewards: Float[ArrayLike, "context plan response"],
    goal: Float[ArrayLike, "context plan response"],
    completeness: Float[ArrayLike, "context plan"],
    completeness_weight: float,
    goal_weight: float,
    normalize: bool = True,
) -> Levels:
    """A response is compared with its plan's other responses, and a plan with its context's other plans."""
    advantages, earned = functools.partial(group_advantages, normalize=normalize), jnp.nanmean(goal, axis=-1)
    total = jnp.nan_to_num(completeness_weight * completeness) + jnp.nan_to_num(goal_weight * earned)
    return Levels(
        jnp.where(jnp.isnan(completeness) & jnp.isnan(earned), jnp.nan, total),
        completeness_weight * advantages(completeness) + goal_weight * advantages(earned),
        earned,
        advantages(rewards),
    )
