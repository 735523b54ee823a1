"""Attention in which many rows share the keys and values of a common ancestor.

A prompt is stored once and read by all its samples: from the same packed row in training (`TreeAttention`),
from a cache in sampling (`CacheAttention`). Both come down to `attend`, a single softmax over several segments.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

_MASKED = -1e30  # finite, so that a row of nothing but padding gives no NaN

Heads = Float[Array, "rows time heads head_dim"]
Mask = Bool[Array, "rows #time slots"]


class KV(NamedTuple):
    keys: Float[Array, "rows kv_heads slots head_dim"]
    values: Float[Array, "rows kv_heads slots head_dim"]

    @classmethod
    def of(cls, k: Heads, v: Heads) -> "KV":
        return cls(k.swapaxes(1, 2), v.swapaxes(1, 2))


def product(spec: str, x: Array, y: Array, dtype: DTypeLike = jnp.float32) -> Array:
    """An einsum for which float32 means float32: by default an accelerator would round its inputs."""
    precision = "highest" if x.dtype == jnp.float32 else None
    return jnp.einsum(spec, x, y, precision=precision, preferred_element_type=dtype)


def attend(q: Heads, segments: Sequence[KV], masks: Sequence[Mask]) -> Heads:
    """A segment with n times fewer rows than `q` is read by n consecutive rows of `q`, without being copied."""
    rows, time, heads, head_dim = q.shape
    kv_heads = segments[0].keys.shape[1]
    q = q.reshape(rows, time, kv_heads, -1, head_dim).transpose(0, 2, 3, 1, 4)

    def by_ancestor(x: Array, kv: KV) -> Array:
        return x.reshape(len(kv.keys), -1, *x.shape[1:])

    scores = []
    for kv, mask in zip(segments, masks, strict=True):
        score = product("ankgtd,aksd->ankgts", by_ancestor(q, kv), kv.keys)
        score = jnp.where(mask[:, None, None, None], score * head_dim**-0.5, _MASKED)
        scores.append(score.reshape(*q.shape[:-1], -1))
    peak = jax.lax.stop_gradient(functools.reduce(jnp.maximum, [s.max(-1, keepdims=True) for s in scores]))
    weights = [jnp.exp(score - peak) for score in scores]
    mixed = sum(
        product("ankgts,aksd->ankgtd", by_ancestor(w.astype(q.dtype), kv), kv.values).reshape(q.shape)
        for w, kv in zip(weights, segments, strict=True)
    )
    out = jnp.divide(mixed, sum(w.sum(-1, keepdims=True) for w in weights))
    return out.astype(q.dtype).transpose(0, 3, 1, 2, 4).reshape(rows, time, heads, head_dim)


def pack(levels: Sequence[Array], trees: int) -> Array:
    """Lays levels of shape [trees * nodes, time, ...] end to end, one row per tree."""
    return jnp.concatenate([level.reshape(trees, -1, *level.shape[2:]) for level in levels], axis=1)


@struct.dataclass
class TreeAttention:
    """Causal attention over packed trees: a node sees itself and its ancestors, never its siblings."""

    masks: tuple[Bool[Array, "trees*nodes time"], ...]  # one per level, roots first

    def positions(self) -> Int[Array, "trees packed"]:
        levels, start = [], jnp.zeros(len(self.masks[0]), jnp.int32)
        for mask in self.masks:
            start = jnp.repeat(start, len(mask) // len(start))
            levels.append(start[:, None] + mask.cumsum(-1) - 1)
            start += mask.sum(-1)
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
        outputs = []
        for depth, (queries, mask) in enumerate(zip(self.unpack(q), self.masks, strict=True)):
            causal = mask[:, None] & jnp.tri(mask.shape[1], dtype=bool)
            visible = [ancestor[:, None] for ancestor in self.masks[:depth]] + [causal]
            outputs.append(attend(queries, segments[: depth + 1], visible))
        return pack(outputs, len(q)), segments


@struct.dataclass
class CacheAttention:
    """Writes new tokens at `cursor` of the last cache segment, and reads all segments."""

    masks: tuple[Bool[Array, "rows slots"], ...]  # the filled slots of each segment, the new tokens included
    cursor: Int[Array, "*rows"]  # one for all rows, or one each

    def __call__(self, q: Heads, k: Heads, v: Heads, cache: tuple[KV, ...]) -> tuple[Heads, tuple[KV, ...]]:
        slots = self.cursor[..., None] + jnp.arange(q.shape[1])

        def write(old: Array, new: Array) -> Array:
            if not self.cursor.ndim:
                return jax.lax.dynamic_update_slice_in_dim(old, new, self.cursor, axis=2)
            return jax.vmap(lambda row, at, values: row.at[:, at].set(values, mode="drop"))(old, slots, new)

        cache = (*cache[:-1], jax.tree.map(write, cache[-1], KV.of(k, v)))
        causal = jnp.arange(self.masks[-1].shape[1]) <= slots[..., None]
        visible = [mask[:, None] for mask in self.masks]
        return attend(q, cache, [*visible[:-1], visible[-1] & causal]), cache
