"""Choosing the next token."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from socialjax.runtime.errors import UserError

_BLOCK = 256


class Distribution(NamedTuple):
    """The settings that a program is compiled for."""

    temperature: float
    top_k: int
    top_p: float


@dataclasses.dataclass(frozen=True)
class SamplerSettings:
    max_new_tokens: int
    temperature: float = 1.0  # 0 is greedy
    top_k: int = 0  # 0 keeps all
    top_p: float = 1.0
    micro_batch: int = 0  # groups that one device takes at a time; 0 takes all

    def __post_init__(self) -> None:
        if not (self.max_new_tokens >= 1 and self.temperature >= 0 and self.top_k >= 0 and 0 < self.top_p <= 1):
            raise UserError(f"{self} needs max_new_tokens >= 1, temperature >= 0, top_k >= 0 and 0 < top_p <= 1.")
        if self.micro_batch < 0:
            raise UserError(f"sampler.micro_batch is {self.micro_batch}. Use a positive number, or 0 for all at once.")

    @property
    def distribution(self) -> Distribution:
        return Distribution(self.temperature, self.top_k, self.top_p)


def truncate(logprobs: Float[Array, "vocab"], top_k: int, top_p: float) -> Float[Array, "vocab"]:
    """Keeps the `top_k` likeliest tokens, then the fewest of those that hold `top_p` of their probability."""
    if top_k:
        logprobs = _likeliest(logprobs, jnp.ones_like(logprobs), min(top_k, len(logprobs)))
    if top_p < 1:
        probs = jnp.exp(logprobs)
        logprobs = _likeliest(logprobs, probs, top_p * probs.sum())
    return logprobs


def _likeliest(
    logprobs: Float[Array, "vocab"], weights: Float[Array, "vocab"], enough: float | Float[Array, ""]
) -> Float[Array, "vocab"]:
    """The fewest whose weights are enough. Positive floats order as their bits do, so the cut is found bit by bit."""
    surprise = jnp.abs(logprobs).view(jnp.int32)

    def settle(index: Int[Array, ""], cut: Int[Array, ""]) -> Int[Array, ""]:
        lower = cut - (1 << (30 - index))
        return jnp.where(jnp.where(surprise <= lower, weights, 0).sum() >= enough, lower, cut)

    return jnp.where(surprise <= jax.lax.fori_loop(0, 31, settle, jnp.int32(2**31 - 1)), logprobs, -jnp.inf)


def choose(key: Key[Array, ""], logprobs: Float[Array, "vocab"], distribution: Distribution) -> Int[Array, ""]:
    if distribution.temperature == 0:
        return logprobs.argmax().astype(jnp.int32)
    logprobs = truncate(logprobs, distribution.top_k, distribution.top_p)
    # Drawing a block and then a token in it is exact, and needs hundreds of random numbers instead of one per id.
    blocks = jnp.pad(logprobs, (0, -len(logprobs) % _BLOCK), constant_values=-jnp.inf).reshape(-1, _BLOCK)
    block_key, token_key = jax.random.split(key)
    block = jax.random.categorical(block_key, jnp.log(jnp.exp(blocks).sum(-1)))
    return (block * _BLOCK + jax.random.categorical(token_key, blocks[block])).astype(jnp.int32)
