"""Attention in which many rows share the keys and values of a common ancestor.

A prompt is stored once and read by all its samples: from the same packed row in training (`TreeAttention`),
from a cache in sampling (`CacheAttention`). Both come down to `attend`, a single softmax over several segments.
On a TPU, `TreeAttention` takes a fused kernel instead wherever that serves.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from socialjax.model import splash
from socialjax.model.products import product

_MASKED = -1e30  # finite, so that a row of nothing but padding gives no NaN

Heads = Float[Array, "rows time heads head_dim"]
Mask = Bool[Array, "rows #time slots"]


class KV(NamedTuple):
    keys: Float[Array, "rows kv_heads slots head_dim"]
    values: Float[Array, "rows kv_heads slots head_dim"]

    @classmethod
    def of(cls, k: Heads, v: Heads) -> "KV":
        return cls(k.swapaxes(1, 2), v.swapaxes(1, 2))


class Remaining(NamedTuple):
    """Rows that are left of a larger batch. Each stays on its device, and counts from that device's first row."""

    origins: Int[Array, "shards left"]  # where each stood in the batch
    places: Int[Array, "shards all"]  # where each of the batch stands now; anywhere, if it has gone


def take_rows(x: Array, rows: Int[Array, "shards taken"]) -> Array:
    taken = jax.vmap(lambda own, index: own[index])(x.reshape(len(rows), len(x) // len(rows), *x.shape[1:]), rows)
    return taken.reshape(rows.size, *x.shape[1:])


def attend(q: Heads, segments: Sequence[KV], masks: Sequence[Mask], remaining: Remaining | None = None) -> Heads:
    """A segment with n times fewer rows than `q` is read by n consecutive rows of `q`, without being copied.

    With `remaining`, all segments but the last are still those of the whole batch.
    """
    rows, time, heads, head_dim = q.shape
    kv_heads = segments[0].keys.shape[1]
    q = q.swapaxes(1, 2).reshape(rows, kv_heads, -1, head_dim)

    # All queries of one ancestor and head make one matrix: on a CPU, only plain products of matrices are fast.
    def by_ancestor(x: Array, kv: KV) -> Float[Array, "ancestors kv_heads queries width"]:
        x = take_rows(x, remaining.places) if remaining and kv is not segments[-1] else x
        x = x.reshape(len(kv.keys), -1, *x.shape[1:]).swapaxes(1, 2)
        return x.reshape(len(x), kv_heads, -1, x.shape[-1])

    def by_row(x: Array, kv: KV) -> Float[Array, "rows kv_heads queries width"]:
        x = x.reshape(len(x), kv_heads, -1, q.shape[2], x.shape[-1]).swapaxes(1, 2)
        x = x.reshape(-1, *q.shape[1:-1], x.shape[-1])
        return take_rows(x, remaining.origins) if remaining and kv is not segments[-1] else x

    scores = []
    for kv, mask in zip(segments, masks, strict=True):
        score = _scores(by_ancestor(q, kv), kv.keys, decoding=time == 1)
        by_time = score.reshape(len(score), kv_heads, -1, time, score.shape[-1])
        scores.append(jnp.where(mask[:, None, None], by_time * head_dim**-0.5, _MASKED).reshape(score.shape))
    peaks = [by_row(score.max(-1, keepdims=True), kv) for score, kv in zip(scores, segments, strict=True)]
    peak = jax.lax.stop_gradient(functools.reduce(jnp.maximum, peaks))
    weights = [jnp.exp(score - by_ancestor(peak, kv)) for score, kv in zip(scores, segments, strict=True)]
    pairs = list(zip(weights, segments, strict=True))
    mixed = sum(by_row(product("akqs,aksd->akqd", w.astype(q.dtype), kv.values), kv) for w, kv in pairs)
    out = jnp.divide(mixed, sum(by_row(w.sum(-1, keepdims=True), kv) for w, kv in pairs))
    return out.astype(q.dtype).reshape(rows, heads, time, head_dim).swapaxes(1, 2)


def _scores(
    q: Float[Array, "ancestors kv_heads queries head_dim"], keys: Array, decoding: bool
) -> Float[Array, "ancestors kv_heads queries slots"]:
    def plain(q: Array, keys: Array) -> Array:
        return product("akqd,aksd->akqs", q, keys)

    def keys_first(q: Array, keys: Array) -> Array:
        # XLA's CPU kernel repacks its second operand, which must not be the cache. The barriers keep the order.
        columns = jax.lax.optimization_barrier(q.swapaxes(2, 3))
        return jax.lax.optimization_barrier(product("aksd,akdq->aksq", keys, columns)).swapaxes(2, 3)

    return jax.lax.platform_dependent(q, keys, cpu=keys_first, default=plain) if decoding else plain(q, keys)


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

    def __call__(self, q: Heads, k: Heads, v: Heads, _cache: None) -> tuple[Heads, tuple[KV, ...]]:
        segments = tuple(map(KV.of, self.unpack(k), self.unpack(v)))
        if self.mesh is not None and splash.serves(q, self.mesh):
            levels = [
                splash.Level(len(mask) // len(q), mask.shape[1], tuple(self.ancestors(depth)))
                for depth, mask in enumerate(self.masks)
            ]
            return splash.attend(q, k, v, pack(self.masks, len(q)), levels, self.mesh), segments
        outputs = []
        for depth, (queries, mask) in enumerate(zip(self.unpack(q), self.masks, strict=True)):
            causal = mask[:, None] & jnp.tri(mask.shape[1], dtype=bool)
            above = self.ancestors(depth)
            visible = [self.masks[level][:, None] for level in above] + [causal]
            outputs.append(attend(queries, [segments[level] for level in (*above, depth)], visible))
        return pack(outputs, len(q)), segments


@struct.dataclass
class CacheAttention:
    """Writes new tokens at `cursor` of the last cache segment, and reads all segments."""

    masks: tuple[Bool[Array, "rows slots"], ...]  # the filled slots of each segment, the new tokens included
    cursor: Int[Array, "*rows"]  # one for all rows, or one each
    remaining: Remaining | None = None

    def __call__(self, q: Heads, k: Heads, v: Heads, cache: tuple[KV, ...]) -> tuple[Heads, tuple[KV, ...]]:
        slots = self.cursor[..., None] + jnp.arange(q.shape[1])

        def write(old: Array, new: Array) -> Array:
            if not self.cursor.ndim:
                return jax.lax.dynamic_update_slice_in_dim(old, new, self.cursor, axis=2)
            return jax.vmap(lambda row, at, values: row.at[:, at].set(values, mode="drop"))(old, slots, new)

        cache = (*cache[:-1], jax.tree.map(write, cache[-1], KV.of(k, v)))
        causal = jnp.arange(self.masks[-1].shape[1]) <= slots[..., None]
        visible = [mask[:, None] for mask in self.masks]
        return attend(q, cache, [*visible[:-1], visible[-1] & causal], self.remaining), cache
