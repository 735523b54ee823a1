"""Choosing the next token."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key

from socialjax.runtime.errors import UserError

_BLOCK = 256


@dataclasses.dataclass(frozen=True)
class SamplerSettings:
    max_new_tokens: int
    temperature: float = 1.0  # 0 is greedy
    top_k: int = 0  # 0 keeps all
    top_p: float = 1.0
    micro_batch: int = 0  # groups that one device takes at a time in `generate`; 0 takes all

    def __post_init__(self) -> None:
        if not (self.max_new_tokens >= 1 and self.temperature >= 0 and self.top_k >= 0 and 0 < self.top_p <= 1):
            raise UserError(f"{self} needs max_new_tokens >= 1, temperature >= 0, top_k >= 0 and 0 < top_p <= 1.")
        if self.micro_batch < 0:
            raise UserError(f"sampler.micro_batch is {self.micro_batch}. Use a positive number, or 0 for all at once.")


def truncate(logprobs: Float[Array, "vocab"], top_k: int, top_p: float) -> Float[Array, "vocab"]:
    """Keeps the `top_k` likeliest tokens, then the fewest of those that hold `top_p` of their probability."""
    if not top_k and top_p == 1:
        return logprobs
    ranked, _ = jax.lax.top_k(logprobs, min(top_k or len(logprobs), len(logprobs)))
    if top_p < 1:
        probs = jax.nn.softmax(ranked)
        ranked = jnp.where(probs.cumsum() - probs < top_p, ranked, jnp.inf)
    return jnp.where(logprobs >= ranked.min(), logprobs, -jnp.inf)


def choose(key: Key[Array, ""], logprobs: Float[Array, "vocab"], settings: SamplerSettings) -> Int[Array, ""]:
    if settings.temperature == 0:
        return logprobs.argmax().astype(jnp.int32)
    logprobs = truncate(logprobs, settings.top_k, settings.top_p)
    # Drawing a block and then a token in it is exact, and needs hundreds of random numbers instead of one per id.
    blocks = jnp.pad(logprobs, (0, -len(logprobs) % _BLOCK), constant_values=-jnp.inf).reshape(-1, _BLOCK)
    block_key, token_key = jax.random.split(key)
    block = jax.random.categorical(block_key, jnp.log(jnp.exp(blocks).sum(-1)))
    return (block * _BLOCK + jax.random.categorical(token_key, blocks[block])).astype(jnp.int32)
