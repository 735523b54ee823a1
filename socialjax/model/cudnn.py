"""Attention as cuDNN's fused kernel for NVIDIA GPUs, which stores no scores.

The kernel skips work only for a causal mask and for lengths, so each row first gets the keys that it sees, end to end.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float, Int

from socialjax.runtime.mesh import sharding

Heads = Float[Array, "rows time heads head_dim"]
Pool = Float[Array, "shards kv_heads layers pages page_tokens head_dim"]

_FEWEST_PAGES = 16

_kernel = functools.partial(jax.nn.dot_product_attention, implementation="cudnn")


class Level(NamedTuple):
    keys: Float[Array, "nodes time kv_heads head_dim"]
    values: Float[Array, "nodes time kv_heads head_dim"]
    mask: Bool[Array, "nodes time"]


def serves(q: Heads, mesh: Mesh) -> bool:
    """The kernel has no float32, and needs Ampere or later."""
    device, head_dim = mesh.devices.flat[0], q.shape[-1]
    is_recent = device.platform == "gpu" and "NVIDIA" in device.device_kind and float(device.compute_capability) >= 8
    return is_recent and q.dtype == jnp.bfloat16 and head_dim % 8 == 0 and head_dim <= 128


def attend_lineage(q: Heads, lineage: Sequence[Level], mesh: Mesh) -> Heads:
    """Of one level of trees. `lineage` holds its ancestors, roots first, and then the level itself."""

    def on_device(q: Heads, lineage: Sequence[Level]) -> Heads:
        def in_a_row(*levels: Array) -> Array:
            return jnp.concatenate([jnp.repeat(level, len(q) // len(level), axis=0) for level in levels], axis=1)

        keys, values, mask = jax.tree.map(in_a_row, *lineage)
        order = jnp.argsort(~mask, axis=1, stable=True)  # with all padding at the end, the causal mask hides it
        above = mask.shape[1] - q.shape[1]
        queries = jnp.pad(q, ((0, 0), (above, 0), (0, 0), (0, 0)))
        mixed = _kernel(*(_reordered(x, order) for x in (queries, keys, values)), is_causal=True)
        return _reordered(mixed, jnp.argsort(order, axis=1)[:, above:])

    by_head = _spec(mesh, lineage[0].keys.shape, ["fsdp", None, "tp"])
    in_specs = by_head, [Level(by_head, by_head, PartitionSpec(by_head[0]))] * len(lineage)  # type: ignore[arg-type]
    return jax.shard_map(on_device, mesh=mesh, in_specs=in_specs, out_specs=by_head, check_vma=False)(q, list(lineage))


def attend_pages(
    q: Heads,
    pools: tuple[Pool, Pool],
    layer: Int[Array, ""],
    table: Int[Array, "rows width"],
    lengths: Int[Array, "rows"],
    mesh: Mesh,
) -> Heads:
    """Of one new token a row. It gathers the least power of two of pages that holds the longest row."""
    width, page_tokens = table.shape[1], pools[0].shape[-2]
    sizes = sorted({min(_FEWEST_PAGES << doublings, width) for doublings in range(width.bit_length())})

    def on_device(q: Heads, keys: Pool, values: Pool, layer: Array, table: Array, lengths: Array) -> Heads:
        rows, kv_heads, head_dim = len(q), keys.shape[1], q.shape[-1]
        # The heads that share keys take the place of time, so that those are read once.
        queries = q.reshape(rows, kv_heads, -1, head_dim).swapaxes(1, 2)

        def over(pages: int) -> Callable[[], Heads]:
            def gathered(pool: Pool) -> Heads:
                found = pool[0].at[:, layer, table[:, :pages]].get(mode="clip")
                return jnp.moveaxis(found.reshape(kv_heads, rows, -1, head_dim), 0, 2)

            return lambda: _kernel(queries, gathered(keys), gathered(values), key_value_seq_lengths=lengths)

        too_small = (jnp.array(sizes) * page_tokens < lengths.max()).sum()
        return jax.lax.switch(too_small, list(map(over, sizes))).swapaxes(1, 2).reshape(q.shape)

    of_pool = _spec(mesh, pools[0].shape, ["fsdp", "tp"])
    by_row, by_head = PartitionSpec(of_pool[0]), PartitionSpec(of_pool[0], None, of_pool[1])
    in_specs = (by_head, of_pool, of_pool, PartitionSpec(), by_row, by_row)
    everywhere = jax.shard_map(on_device, mesh=mesh, in_specs=in_specs, out_specs=by_head, check_vma=False)
    return everywhere(q, *pools, layer, table, jnp.maximum(lengths, 1))  # padding reads one token, or it would be NaN


def _reordered(x: Heads, order: Int[Array, "rows new_time"]) -> Heads:
    return jax.vmap(lambda row, own: row.at[own].get(unique_indices=True, mode="promise_in_bounds"))(x, order)


def _spec(mesh: Mesh, shape: Sequence[int], axes: Sequence[str | None]) -> PartitionSpec:
    return cast(NamedSharding, sharding(mesh, shape, axes)).spec
