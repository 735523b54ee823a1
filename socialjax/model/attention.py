"""Attention in which many rows share the keys and values of a common ancestor.

A prompt is stored once and read by all its samples from the same packed row, by one softmax over several segments.
On a TPU or a GPU, `TreeAttention` takes a fused kernel instead wherever that serves.

The splash and cuDNN kernels equal this path in Pallas's interpreter and behind a stand-in. Splash compiles for v5e and
v6e, and the paged kernel and cuDNN's have only been lowered. Do not merge two fused attentions through their
log-sum-exp outputs in training: those carry no gradient.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from socialjax.model import cudnn, splash
from socialjax.model.products import product

MASKED = -1e30  # finite, so that a row of nothing but padding gives no NaN

Heads = Float[Array, "rows time heads head_dim"]
Mask = Bool[Array, "rows #time slots"]


class KV(NamedTuple):
    keys: Float[Array, "rows kv_heads slots head_dim"]
    values: Float[Array, "rows kv_heads slots head_dim"]

    @classmethod
    def of(cls, k: Heads, v: Heads) -> "KV":
        return cls(k.swapaxes(1, 2), v.swapaxes(1, 2))


def attend(q: Heads, segments: Sequence[KV], masks: Sequence[Mask]) -> Heads:
    """A segment with n times fewer rows than `q` is read by n consecutive rows of `q`, without being copied."""
    rows, time, heads, head_dim = q.shape
    kv_heads = segments[0].keys.shape[1]
    q = q.swapaxes(1, 2).reshape(rows, kv_heads, -1, head_dim)

    # All queries of one ancestor and head make one matrix: on a CPU, only plain products of matrices are fast.
    def by_ancestor(x: Array, kv: KV) -> Float[Array, "ancestors kv_heads queries width"]:
        x = x.reshape(len(kv.keys), -1, *x.shape[1:]).swapaxes(1, 2)
        return x.reshape(len(x), kv_heads, -1, x.shape[-1])

    def by_row(x: Array) -> Float[Array, "rows kv_heads queries width"]:
        x = x.reshape(len(x), kv_heads, -1, q.shape[2], x.shape[-1]).swapaxes(1, 2)
        return x.reshape(-1, *q.shape[1:-1], x.shape[-1])

    scores = []
    for kv, mask in zip(segments, masks, strict=True):
        score = product("akqd,aksd->akqs", by_ancestor(q, kv), kv.keys)
        by_time = score.reshape(len(score), kv_heads, -1, time, score.shape[-1])
        scores.append(jnp.where(mask[:, None, None], by_time * head_dim**-0.5, MASKED).reshape(score.shape))
    peaks = [by_row(score.max(-1, keepdims=True)) for score in scores]
    peak = jax.lax.stop_gradient(functools.reduce(jnp.maximum, peaks))
    weights = [jnp.exp(score - by_ancestor(peak, kv)) for score, kv in zip(scores, segments, strict=True)]
    mixed = sum(
        by_row(product("akqs,aksd->akqd", w.astype(q.dtype), kv.values))
        for w, kv in zip(weights, segments, strict=True)
    )
    out = jnp.divide(mixed, sum(by_row(w.sum(-1, keepdims=True)) for w in weights))
    return out.astype(q.dtype).reshape(rows, heads, time, head_dim).swapaxes(1, 2)


def pack(levels: Sequence[Array], trees: int) -> Array:
    """Lays levels of shape [trees * nodes, time, ...] end to end, one row per tree."""
    return jnp.concatenate([level.reshape(trees, -1, *level.shape[2:]) for level in levels], axis=1)


@struct.dataclass
class TreeAttention:
    """Causal attention over packed trees: a node sees itself and its ancestors, never its siblings."""

    masks: tuple[Bool[Array, "trees*nodes time"], ...]  # one per level, roots first
    childless: tuple[int, ...] = struct.field(pytree_node=False, default=())  # levels that later ones pass over
    mesh: Mesh | None = struct.field(pytree_node=False, default=None)

    def ancestors(self, depth: int) -> list[int]:
        return [level for level in range(depth) if level not in self.childless]

    def positions(self) -> Int[Array, "trees packed"]:
        levels = []
        for depth, mask in enumerate(self.masks):
            lengths = [self.masks[level].sum(-1) for level in self.ancestors(depth)]
            start = sum(jnp.repeat(length, len(mask) // len(length))[:, None] for length in lengths)
            levels.append(start + mask.cumsum(-1) - 1)
        return pack(levels, len(self.masks[0]))

    def unpack(self, x: Array) -> list[Array]:
        levels, start = [], 0
        for mask in self.masks:
            end = start + mask.size // len(x)
            levels.append(x[:, start:end].reshape(*mask.shape, *x.shape[2:]))
            start = end
        return levels

    def __call__(self, q: Heads, k: Heads, v: Heads, _cache: None) -> tuple[Heads, None]:
        if self.mesh is not None and splash.serves(q, self.mesh):
            levels = [
                splash.Level(len(mask) // len(q), mask.shape[1], tuple(self.ancestors(depth)))
                for depth, mask in enumerate(self.masks)
            ]
            return splash.attend(q, k, v, pack(self.masks, len(q)), levels, self.mesh), None
        outputs, keys, values = [], self.unpack(k), self.unpack(v)
        segments = tuple(map(KV.of, keys, values))
        for depth, (queries, mask) in enumerate(zip(self.unpack(q), self.masks, strict=True)):
            above = self.ancestors(depth)
            # The kernel goes over a node's ancestors again, which a short node is not worth.
            is_long = 4 * mask.shape[1] >= sum(self.masks[level].shape[1] for level in above)
            if is_long and self.mesh is not None and cudnn.serves(q, self.mesh):
                lineage = [cudnn.Level(keys[level], values[level], self.masks[level]) for level in (*above, depth)]
                outputs.append(cudnn.attend_lineage(queries, lineage, self.mesh))
                continue
            causal = mask[:, None] & jnp.tri(mask.shape[1], dtype=bool)
            visible = [self.masks[level][:, None] for level in above] + [causal]
            outputs.append(attend(queries, [segments[level] for level in (*above, depth)], visible))
        return pack(outputs, len(q)), None
