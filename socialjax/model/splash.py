"""Attention over packed trees as one fused TPU kernel, which stores no scores and skips the blocks that are hidden.

The kernel's mask is static, since a bucket fixes the layout of its trees. Padding varies, and goes in as segment ids.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Bool, Float, Int

from socialjax.model.padding import round_up
from socialjax.runtime.mesh import on_tpu, sharding

_LANES = 128  # a block's side is a multiple of this
_LARGEST_BLOCK = 512
_SHORTEST_TREE = 256  # below this, the scores are no larger than a few copies of the queries

Heads = Float[Array, "trees packed heads head_dim"]


class Level(NamedTuple):
    nodes: int  # in each tree
    time: int
    ancestors: tuple[int, ...]  # the levels above that it reads


@dataclasses.dataclass(frozen=True)
class TreeMask(splash.Mask):
    """Which slots of a packed tree see which. It is made a block at a time: whole, it may take hundreds of MB."""

    levels: tuple[Level, ...]
    slots: int  # those beyond the last level make a node apart

    @property
    def shape(self) -> tuple[int, int]:
        return self.slots, self.slots

    @functools.cached_property
    def _node_of_slot(self) -> Int[np.ndarray, "slots"]:
        lengths = [level.time for level in self.levels for _ in range(level.nodes)]
        return np.repeat(np.arange(len(lengths) + 1), [*lengths, self.slots - sum(lengths)])

    @functools.cached_property
    def _lineage(self) -> Bool[np.ndarray, "node itself_or_ancestor"]:
        starts = np.cumsum([0, *(level.nodes for level in self.levels)])
        lineage = np.eye(starts[-1] + 1, dtype=bool)
        for start, level in zip(starts, self.levels, strict=False):
            nodes = np.arange(level.nodes)
            for above in level.ancestors:
                lineage[start + nodes, starts[above] + nodes * self.levels[above].nodes // level.nodes] = True
        return lineage

    def __getitem__(self, block: tuple[slice, slice]) -> Bool[np.ndarray, "queries keys"]:
        queries, keys = (np.arange(*side.indices(self.slots), dtype=np.int32) for side in block)
        related = self._lineage[:, self._node_of_slot[keys]][self._node_of_slot[queries]]
        return related & (keys <= queries[:, None])  # ancestors are packed before their descendants


def serves(q: Heads, mesh: Mesh) -> bool:
    """Goes by the mesh, not the default backend, so that a CPU machine compiles the same program for a TPU.

    Not in float32, since the kernel leaves it to the TPU to round the inputs of its products.
    """
    _, packed, _, head_dim = q.shape
    return on_tpu(mesh) and q.dtype == jnp.bfloat16 and head_dim % 64 == 0 and packed >= _SHORTEST_TREE


def attend(
    q: Heads, k: Heads, v: Heads, mask: Bool[Array, "trees packed"], levels: Sequence[Level], mesh: Mesh
) -> Heads:
    """Padding sees only padding, itself included, so that no softmax is empty."""
    _, packed, _, head_dim = q.shape
    blocks = -(-packed // _LARGEST_BLOCK)
    block = round_up(-(-packed // blocks), _LANES)
    tree_mask = TreeMask(tuple(levels), round_up(packed, block))

    def fill(x: Array) -> Array:
        return jnp.pad(x, [(0, tree_mask.slots - packed)] + [(0, 0)] * (x.ndim - 1))

    def one_tree(q: Array, k: Array, v: Array, mask: Array) -> Array:
        kernel = splash.make_splash_mha_single_device(
            splash.MultiHeadMask([tree_mask] * q.shape[1]), block_sizes=_square(block), interpret=not on_tpu(mesh)
        )
        ids = fill(mask).astype(jnp.int32)
        out = kernel(*(fill(x).swapaxes(0, 1) for x in (q, k, v)), splash.SegmentIds(ids, ids))
        return out.swapaxes(0, 1)[:packed]

    # Query heads are split only where their keys' heads are, so that each group stays on one device.
    by_head = cast(NamedSharding, sharding(mesh, k.shape, ["fsdp", None, "tp"])).spec
    in_specs = (by_head, by_head, by_head, PartitionSpec(by_head[0]))
    all_trees = jax.shard_map(jax.vmap(one_tree), mesh=mesh, in_specs=in_specs, out_specs=by_head, check_vma=False)
    return all_trees((q.astype(jnp.float32) * head_dim**-0.5).astype(q.dtype), k, v, mask)


def _square(side: int) -> splash.BlockSizes:
    # The fused backward kernel is left off: it keeps a copy of the queries' gradient for each block of keys.
    return splash.BlockSizes(
        block_q=side, block_kv=side, block_q_dkv=side, block_kv_dkv=side, block_q_dq=side, block_kv_dq=side
    )
