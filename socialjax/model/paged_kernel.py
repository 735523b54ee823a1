"""Attention of one new token a row as Pallas's paged kernel for TPUs, which reads the pages where they lie."""

import math
from typing import cast

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu.paged_attention import paged_attention
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int

from socialjax.model.attention import Heads
from socialjax.runtime.mesh import batch_shards, on_tpu, sharding

Pool = Float[Array, "shards kv_heads layers pages page_tokens head_dim"]

_LANES = 128
_BLOCK_PAGES = 16
_LARGEST_TABLE = 1 << 16  # entries on a device, which must fit its scalar memory


def serves(q: Heads, keys: Pool, table: Int[Array, "rows width"], mesh: Mesh) -> bool:
    """Not in float32, since the kernel leaves it to the TPU to round the inputs of its products."""
    _, time, _, head_dim = q.shape
    fits = table.size <= _LARGEST_TABLE * batch_shards(mesh) and keys.shape[2] == 1
    return on_tpu(mesh) and time == 1 and q.dtype == jnp.bfloat16 and head_dim % _LANES == 0 and fits


def attend(
    q: Heads,
    keys: Pool,
    values: Pool,
    table: Int[Array, "rows width"],
    lengths: Int[Array, "rows"],
    mesh: Mesh,
) -> Heads:
    """Padding reads one token, so that no softmax is empty."""

    def on_device(q: Array, keys: Array, values: Array, table: Array, lengths: Array) -> Array:
        block = math.gcd(_BLOCK_PAGES, table.shape[1])
        return paged_attention(q, keys[0, :, 0], values[0, :, 0], lengths, table, pages_per_compute_block=block)

    by_head = cast(NamedSharding, sharding(mesh, keys.shape, ["fsdp", "tp"])).spec
    by_row = PartitionSpec(by_head[0])
    in_specs = (by_head, by_head, by_head, by_row, by_row)
    everywhere = jax.shard_map(on_device, mesh=mesh, in_specs=in_specs, out_specs=by_head, check_vma=False)
    scaled = (q[:, 0].astype(jnp.float32) * q.shape[-1] ** -0.5).astype(q.dtype)
    return everywhere(scaled, keys, values, table, jnp.maximum(lengths, 1)).astype(q.dtype)[:, None]
