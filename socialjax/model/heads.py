"""Reward heads: scores for a text, from a decoder's hidden states. Their weights are the collection "head"."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from socialjax.model.decoder import Hidden


class Heads(nn.Module):
    """An MLP on the state at the text's end, and on how each token agrees with the state that preceded it.

    The second is the language model's own evidence for or against a word. From the last state alone, a head would
    have to learn "this word, but that story" as an exclusive-or, which takes far more pairs.
    """

    count: int
    width: int = 256

    @nn.compact
    def __call__(
        self, hidden: Hidden, next_embeddings: Hidden, mask: Bool[Array, "rows time"]
    ) -> Float[Array, "rows heads"]:
        hidden, lengths = hidden.astype(jnp.float32), mask.sum(-1)
        last = hidden[jnp.arange(len(hidden)), lengths - 1]
        agreement = jnp.where(mask[..., None], hidden * next_embeddings, 0).sum(1) / jnp.maximum(lengths, 1)[:, None]
        features = jnp.concatenate([nn.RMSNorm(use_scale=False)(x) for x in (last, agreement)], axis=-1)
        inner = nn.gelu(nn.Dense(self.width, name="inner")(features))
        return nn.Dense(self.count, kernel_init=nn.initializers.normal(0.02), name="outer")(inner)
