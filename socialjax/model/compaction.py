"""Packed trees without their padding, for all that a model does token by token. Only attention sees the padding."""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int, Shaped

from socialjax.model.attention import Heads, TreeAttention


@struct.dataclass
class Compaction:
    """A one-to-one map between some slots of packed rows and of shorter ones. An index beyond a row's end is none."""

    origins: Int[Array, "trees compact"]  # where each slot stands in the packed row
    places: Int[Array, "trees packed"]  # where each slot stands in the compact row

    def compact(self, x: Shaped[Array, "trees packed *rest"]) -> Shaped[Array, "trees compact *rest"]:
        return _move(x, self.origins, self.places)

    def expand(self, x: Shaped[Array, "trees compact *rest"]) -> Shaped[Array, "trees packed *rest"]:
        return _move(x, self.places, self.origins)

    def first(self, slots: int) -> "Compaction":
        return Compaction(self.origins[:, :slots], self.places)


@struct.dataclass
class CompactAttention(TreeAttention):
    """Takes and gives compact rows."""

    compaction: Compaction = struct.field(kw_only=True)

    def positions(self) -> Int[Array, "trees compact"]:
        return self.compaction.compact(super().positions())

    def __call__(self, q: Heads, k: Heads, v: Heads, _cache: None) -> tuple[Heads, None]:
        expand = self.compaction.expand
        mixed, _ = super().__call__(expand(q), expand(k), expand(v), None)
        return self.compaction.compact(mixed), None


def _take(x: Shaped[Array, "rows old *rest"], index: Int[Array, "rows new"]) -> Shaped[Array, "rows new *rest"]:
    return jax.vmap(lambda row, own: jnp.take(row, own, axis=0, mode="fill", fill_value=0))(x, index)


@jax.custom_vjp
def _move(
    x: Shaped[Array, "rows old *rest"], index: Int[Array, "rows new"], _inverse: Int[Array, "rows old"]
) -> Shaped[Array, "rows new *rest"]:
    """A gather whose gradient is a gather too, where JAX's own would be a slower scatter."""
    return _take(x, index)


_move.defvjp(
    lambda x, index, inverse: (_take(x, index), inverse),
    lambda inverse, cotangent: (_take(cotangent, inverse), None, None),
)
