"""The few shapes that the engine compiles for. All counts are those of one shard of the batch."""

import jax.numpy as jnp

from socialjax.model.decoder import Decoder
from socialjax.model.paged import PAGE_TOKENS
from socialjax.runtime.mesh import batch_shards, on_cpu

_BATCHES = (512, 384, 256, 192, 128, 96, 80, 64, 56, 48, 40, 32, 24, 16, 8)
_LEAST_WEIGHTS_TIMES_TOKENS = 5e10  # that a smaller batch must be able to save, since it is a program to compile
_LEAST_CACHE_BYTES = 1 << 24
_LEAST_TABLE_TOKENS = 2048


def slots(model: Decoder, requests: int, samples: int, micro_batch: int) -> int:
    """For so many requests of so many samples each."""
    return min(-(-requests // batch_shards(model.mesh)), micro_batch or requests) * samples


def batches(model: Decoder, slots: int, max_new_tokens: int) -> list[int]:
    """The sizes that a batch shrinks through once no request waits."""
    sizes = [slots]
    most = 0.5 if model.unrolled else 0.9  # of the size before; a scan compiles ten times as fast
    for size in _BATCHES:
        saved = model.arch.layer_weights * (sizes[-1] - size) * max_new_tokens
        if size <= most * sizes[-1] and saved >= _LEAST_WEIGHTS_TIMES_TOKENS:
            sizes.append(size)
    return sizes


def pieces(model: Decoder) -> tuple[int, int]:
    """How many stretches of prompts are read at a time, and their length: enough that the weights are not the cost."""
    return (16, PAGE_TOKENS) if on_cpu(model.mesh) else (16, 8 * PAGE_TOKENS)


def table_width(model: Decoder, tokens: int) -> int:
    return _power_of_two(-(-max(tokens, min(_LEAST_TABLE_TOKENS, model.arch.max_positions)) // PAGE_TOKENS))


def cache_pages(model: Decoder, needed: int) -> int:
    """A cache starts at a quarter of the weights' size and doubles. Beyond their size it has two steps a doubling."""
    arch = model.arch
    values_per_page = 2 * arch.layers * arch.kv_heads * arch.head_dim * PAGE_TOKENS
    least = max(arch.layer_weights // 4, _LEAST_CACHE_BYTES // jnp.dtype(model.dtype).itemsize) // values_per_page
    pages = _power_of_two(max(needed, min(least, 2048)))
    between = pages * 3 // 4
    return between if max(needed, least) <= between and between * values_per_page > arch.layer_weights else pages


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
