"""A program's working memory by formula: the bytes on each chip that it needs beyond its arguments.

It counts the large arrays that exist at one time. How the compiler fuses, pads and prefetches can move it either way.
"""

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from socialjax.model.decoder import Decoder
from socialjax.model.paged import PAGE_TOKENS, block_pages
from socialjax.model.policy import Network
from socialjax.plan import shapes
from socialjax.rl.trees import LOGIT_CHUNK, Trees
from socialjax.runtime.mesh import batch_shards

_FLOAT = 4  # bytes of scores, logits and gradients, whatever the model's dtype


def forward(model: Decoder, trees: Trees) -> float:
    """Layers run one at a time, and logits exist for one chunk of each tree."""
    logits = _logits(model, len(trees.tokens[0]) * min(LOGIT_CHUNK, trees.targets.size // len(trees.tokens[0])))
    return _gathered(model) + max(_layer(model, _tokens(trees)) + _tree_scores(model, trees), 2 * logits)


def gradient(network: Network, trees: Trees) -> float:
    """What every layer keeps for the backward pass, one layer's recomputation and its cotangents, and the result."""
    model, arch = network.model, network.model.arch
    products = 2 * arch.width + ((arch.heads + 2 * arch.kv_heads) * arch.head_dim + 2 * arch.mlp_width) / _tp(model)
    kept = arch.layers * (arch.width / _tp(model) if model.remat else products) * _size(model)
    table = arch.vocab * arch.width * _FLOAT / _tp(model) if "params" in network.trainable else 0
    passes = 2 * forward(model, trees) - _gathered(model)
    return kept * _tokens(trees) / batch_shards(model.mesh) + passes + table + shapes.bytes_per_chip(network.trainable)


def optimiser_step(grads: PyTree) -> float:
    """It works in place, an array at a time."""
    return max(map(shapes.bytes_per_chip, jax.tree.leaves(grads)))


def paged(model: Decoder, rows: int, time: int) -> float:
    """One layer, and one block of each row's keys and values with its scores."""
    arch, block = model.arch, block_pages(model.mesh) * PAGE_TOKENS
    gathered = 2 * rows / batch_shards(model.mesh) * block * arch.kv_heads * arch.head_dim / _tp(model) * _size(model)
    return _layer(model, rows * time) + _scores(model, rows * time, block) + gathered


def decoding(model: Decoder, rows: int) -> float:
    """The logits, their log-softmax, the noise and its sum with them."""
    return paged(model, rows, 1) + 4 * _logits(model, rows)


def layout(model: Decoder) -> float:
    """The copy of the weights that decodes, which is split over `tp` alone."""
    arch = model.arch
    return (arch.layer_weights + arch.vocab * arch.width * (2 - arch.tied_head)) * _size(model) / _tp(model)


def _gathered(model: Decoder) -> float:
    """The output layer, one layer in use and the next on its way, gathered over `fsdp`."""
    arch = model.arch
    return (arch.vocab * arch.width + 2 * arch.layer_weights / arch.layers) * _size(model) / _tp(model)


def _layer(model: Decoder, tokens: int) -> float:
    arch = model.arch
    split = 2 * (arch.heads + arch.kv_heads) * arch.head_dim + 3 * arch.mlp_width
    return tokens / batch_shards(model.mesh) * (4 * arch.width + split / _tp(model)) * _size(model)


def _tree_scores(model: Decoder, trees: Trees) -> float:
    if _fused(model):
        return 0
    lengths = [level.shape[1] for level in trees.tokens]
    return sum(_scores(model, level.size, sum(lengths[: depth + 1])) for depth, level in enumerate(trees.tokens))


def _scores(model: Decoder, queries: int, keys: int) -> float:
    """The scores and their exponentials."""
    return 2 * queries / batch_shards(model.mesh) * keys * model.arch.heads / _tp(model) * _FLOAT


def _logits(model: Decoder, tokens: int) -> float:
    return tokens / batch_shards(model.mesh) * model.arch.vocab / _tp(model) * _FLOAT


def _fused(model: Decoder) -> bool:
    """Whether attention takes the kernel that stores no scores."""
    return model.dtype == jnp.bfloat16 and model.arch.head_dim % 64 == 0


def _tokens(trees: Trees) -> int:
    return sum(level.size for level in trees.tokens)


def _size(model: Decoder) -> int:
    return jnp.dtype(model.dtype).itemsize


def _tp(model: Decoder) -> int:
    return model.mesh.shape["tp"] if model.mesh else 1
