"""Attention over a KV cache of pages. A row reads only the pages that it has, and rows share pages by naming them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from socialjax.model import cudnn, paged_kernel
from socialjax.model.attention import MASKED, Heads
from socialjax.model.paged_kernel import Pool
from socialjax.model.products import product
from socialjax.runtime.mesh import constrain, on_cpu

PAGE_TOKENS = 16
SPARE_PAGE = 0  # takes what padding writes

Queries = Float[Array, "shards kv_heads rows queries head_dim"]
Index = tuple[Int[Array, "shards ..."], ...]  # into the dimensions after shards and heads


class Pages(NamedTuple):
    """The cache of one layer or of several. Each shard of the batch numbers its own pages."""

    keys: Pool
    values: Pool


NextLayer = tuple[Pages, Int[Array, ""]]  # with the layer whose turn it is


class Groups(NamedTuple):
    """Rows that begin with the same pages read them together. Indices count within a shard."""

    members: Int[Array, "shards groups size"]
    shared_pages: Int[Array, "shards groups"]
    places: Int[Array, "shards rows"]  # of each row in `members`, flattened


class Softmax(NamedTuple):
    """Of the keys seen so far."""

    peak: Float[Array, "shards kv_heads rows queries 1"]
    total: Float[Array, "shards kv_heads rows queries 1"]
    mixed: Queries

    @classmethod
    def empty(cls, q: Queries) -> "Softmax":
        zeros = jnp.zeros((*q.shape[:-1], 1))
        return cls(zeros + MASKED, zeros, jnp.zeros(q.shape))


@struct.dataclass
class PagedAttention:
    """Writes each new token where its position falls in its row's pages, and then attends causally."""

    table: Int[Array, "rows width"]  # each row's pages, in order
    positions: Int[Array, "rows time"]
    mask: Bool[Array, "rows time"]  # false on padding
    groups: Groups | None = None
    mesh: Mesh | None = struct.field(pytree_node=False, default=None)

    def __call__(self, q: Heads, k: Heads, v: Heads, cache: NextLayer) -> tuple[Heads, NextLayer]:
        pages, layer = cache
        pages = Pages(self._write(pages.keys, layer, k), self._write(pages.values, layer, v))
        return self._attend(q, (pages, layer)), (pages, layer + 1)

    def _attend(self, q: Heads, cache: NextLayer) -> Heads:
        ends = jnp.where(self.mask, self.positions + 1, 0)
        if self.mesh is not None and paged_kernel.serves(q, cache[0].keys, self.table, self.mesh):
            return paged_kernel.attend(q, *cache[0], self.table, ends[:, 0], self.mesh)
        if self.mesh is not None and q.shape[1] == 1 and cudnn.serves(q, self.mesh):
            return cudnn.attend_pages(q, *cache, self.table, ends[:, 0], self.mesh)
        (rows, time, heads, head_dim), (shards, kv_heads) = q.shape, cache[0].keys.shape[:2]
        queries = jnp.moveaxis(q.reshape(shards, -1, time, kv_heads, heads // kv_heads, head_dim), 3, 1)
        queries = queries.reshape(shards, kv_heads, rows // shards, -1, head_dim)
        table = self.table.reshape(shards, rows // shards, -1)
        ends = jnp.repeat(ends, heads // kv_heads, axis=1).reshape(shards, rows // shards, -1)
        first, softmax = self._shared(queries, cache, table)
        softmax = self._accumulate(softmax, queries, cache, table, first, ends)
        out = (softmax.mixed / softmax.total).reshape(shards, kv_heads, -1, time, heads // kv_heads, head_dim)
        return jnp.moveaxis(out, 1, 3).reshape(q.shape).astype(q.dtype)

    def _write(self, pool: Pool, layer: Int[Array, ""], new: Heads) -> Pool:
        shards, kv_heads, *_, head_dim = pool.shape
        pages = jnp.take_along_axis(self.table, self.positions // PAGE_TOKENS, axis=1, mode="clip")
        pages = jnp.where(self.mask, pages, SPARE_PAGE).reshape(shards, -1)
        offsets = (self.positions % PAGE_TOKENS).reshape(shards, -1)
        new = new.reshape(shards, -1, kv_heads, head_dim).swapaxes(1, 2)
        return constrain(put(pool, (jnp.full_like(pages, layer), pages, offsets), new), self.mesh, "fsdp", "tp")

    def _shared(
        self, q: Queries, cache: NextLayer, table: Int[Array, "shards rows width"]
    ) -> tuple[Int[Array, "shards rows"], Softmax]:
        """How many pages each row shares with its group, and its softmax over them."""
        if self.groups is None:
            return jnp.zeros(table.shape[:2], jnp.int32), Softmax.empty(q)
        members, shared_pages, places = self.groups
        together = take(q, (members,)).reshape(*q.shape[:2], members.shape[1], -1, q.shape[-1])
        tables = jnp.take_along_axis(table, members[..., :1], axis=1, mode="clip")
        first, ends = jnp.zeros_like(shared_pages), shared_pages[..., None] * PAGE_TOKENS
        softmax = self._accumulate(Softmax.empty(together), together, cache, tables, first, ends)
        by_row = jax.tree.map(lambda x: take(x.reshape(*q.shape[:2], -1, q.shape[3], x.shape[-1]), (places,)), softmax)
        return jnp.take_along_axis(shared_pages, places // members.shape[2], axis=1, mode="clip"), by_row

    def _accumulate(
        self,
        softmax: Softmax,
        q: Queries,
        cache: NextLayer,
        table: Int[Array, "shards rows width"],
        first: Int[Array, "shards rows"],
        ends: Int[Array, "shards rows #queries"],
    ) -> Softmax:
        """Takes in the tokens from page `first` up to `ends`, a block at a time, so the cost follows the longest."""
        block = block_pages(self.mesh)
        left = ends - first[..., None] * PAGE_TOKENS

        def add(index: Int[Array, ""], old: Softmax) -> Softmax:
            pages = first[..., None] + index * block + jnp.arange(block)
            pages = jnp.take_along_axis(table, pages, axis=2, mode="clip")
            where = jnp.full_like(pages, cache[1]), pages
            keys, values = (take(pool, where).reshape(*q.shape[:3], -1, q.shape[-1]) for pool in cache[0])
            visible = index * block * PAGE_TOKENS + jnp.arange(block * PAGE_TOKENS) < left[:, None, ..., None]
            scores = jnp.where(visible, product("shrqd,shrkd->shrqk", q, keys) * q.shape[-1] ** -0.5, MASKED)
            peak = jnp.maximum(old.peak, scores.max(-1, keepdims=True))
            weights, decay = jnp.exp(scores - peak), jnp.exp(old.peak - peak)
            mixed = product("shrqk,shrkd->shrqd", weights.astype(q.dtype), values)
            return Softmax(peak, old.total * decay + weights.sum(-1, keepdims=True), old.mixed * decay + mixed)

        return jax.lax.fori_loop(0, -(-left.max() // (block * PAGE_TOKENS)), add, softmax)


def block_pages(mesh: Mesh | None) -> int:
    return 4 if on_cpu(mesh) else 16


def take(x: Float[Array, "shards heads items ..."], index: Index) -> Array:
    """Mapped over shards and heads, so that no device needs another's part."""
    return jax.vmap(jax.vmap(lambda own, at: own.at[at].get(mode="clip"), (0, None)))(x, index)


def put(x: Float[Array, "shards heads items ..."], index: Index, new: Array) -> Array:
    return jax.vmap(jax.vmap(lambda own, at, values: own.at[at].set(values, mode="drop"), (0, None, 0)))(x, index, new)
