"""Arithmetic by formula, since the compiler's own count takes a loop for one pass."""

from collections.abc import Sequence

from socialjax.model.architecture import Architecture
from socialjax.model.policy import Network

Levels = Sequence[tuple[int, int]]  # the rows and the length of each level of a batch of trees, roots first


def forward(
    arch: Architecture, levels: Levels, *, logits: int = 0, context: int = 0, childless: Sequence[int] = ()
) -> float:
    """The matrix products for tokens that follow `context` others, `logits` of which reach the output layer."""
    total = 2.0 * logits * arch.width * arch.vocab
    for depth, (rows, length) in enumerate(levels):
        attention = 2 * arch.layers * arch.heads * arch.head_dim * (context + length / 2)
        total += 2 * rows * length * (arch.layer_weights + attention)
        context += 0 if depth in childless else length
    return total


def passes(network: Network) -> int:
    """An update in forward passes: the pass itself, the activations' gradients, the weights', and the recomputation."""
    return 2 + ("params" in network.trainable) + network.model.remat
