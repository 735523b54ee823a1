"""Decoding groups in a batch that shrinks as its rows end."""

import functools

import jax
import numpy as np
from jaxtyping import Array, Int, UInt32

from socialjax.engine import sampler
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.sampler import Generated, SamplerState
from socialjax.model.attention import Remaining
from socialjax.model.decoder import Decoder, Variables
from socialjax.runtime.mesh import batch_shards, fetch, put_batch

# Each size is a program to compile, so a step down must drop a quarter of the rows and at least this much work.
_SIZES = (8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_LEAST_WEIGHTS_TIMES_TOKENS = 5e10


def worth_a_program(model: Decoder, saved_tokens: int) -> bool:
    return model.arch.layer_weights * saved_tokens >= _LEAST_WEIGHTS_TIMES_TOKENS


def next_size(model: Decoder, rows: int, settings: SamplerSettings) -> int:
    """The rows on each device that a batch of so many shrinks to, or 0 if it stays as it is."""
    held = rows // batch_shards(model.mesh)
    sizes = (size for size in _SIZES if worth_a_program(model, (held - size) * settings.max_new_tokens))
    return max((size for size in sizes if size <= 0.75 * held), default=0)


def decode_groups(
    model: Decoder,
    variables: Variables,
    prompts: SamplerState,
    keys: UInt32[np.ndarray, "rows 2"],
    budgets: Int[np.ndarray, "rows"],
    settings: SamplerSettings,
    end_ids: tuple[int, ...],
) -> Generated:
    """Equally many rows go on from each prompt, each for its budget of tokens at most."""
    shards, shape = batch_shards(model.mesh), (len(keys), settings.max_new_tokens)
    tokens, logprobs = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    lengths, ended = np.zeros(len(keys), np.int32), np.zeros(len(keys), bool)
    rows, own, left = np.arange(len(keys)), None, budgets.astype(np.int32)
    while True:
        batch = put_batch((keys[rows], left[rows]), model.mesh)
        own, new = sample_groups(model, variables, prompts, own, *batch, settings, end_ids)
        for row, written, scores, length, has_ended in zip(rows, *fetch(new), strict=True):
            span = slice(lengths[row], lengths[row] + length)
            tokens[row, span], logprobs[row, span], lengths[row] = written[:length], scores[:length], span.stop
            ended[row] |= has_ended
            left[row] = 0 if has_ended else left[row] - length
        if not left.any():
            return Generated(tokens, logprobs, lengths, ended)  # type: ignore[arg-type]
        done = (left[rows] == 0).reshape(shards, -1)
        going_on = np.argsort(done, stable=True)[:, : next_size(model, len(rows), settings)].astype(np.int32)
        rows = np.take_along_axis(rows.reshape(shards, -1), going_on, axis=1).ravel()
        own = sampler.keep_rows(model, own, *put_batch((going_on, _remaining(rows, len(keys), shards)), model.mesh))


def _remaining(rows: Int[np.ndarray, "left"], total: int, shards: int) -> Remaining:
    places = np.zeros(total, np.int32)
    places[rows] = np.arange(len(rows)) % (len(rows) // shards)
    origins = (rows % (total // shards)).astype(np.int32)
    return Remaining(origins.reshape(shards, -1), places.reshape(shards, -1))  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnames=("model", "settings", "end_ids"), donate_argnames="own")
def sample_groups(
    model: Decoder,
    variables: Variables,
    prompts: SamplerState,
    own: SamplerState | None,
    keys: UInt32[Array, "rows 2"],
    budgets: Int[Array, "rows"],
    settings: SamplerSettings,
    end_ids: tuple[int, ...],
) -> tuple[SamplerState | None, Generated]:
    """Starts from the prompts, or goes on from the rows' `own` part, until the batch can shrink."""
    if own is None:
        state = sampler.fork(model, prompts, copies=len(keys) // len(prompts.pending), room=settings.max_new_tokens)
    else:
        state = sampler.rejoin(prompts, own)
    pause_at = next_size(model, len(keys), settings)
    state, out = sampler.decode(model, variables, state, keys, budgets, settings, end_ids, pause_at)
    return sampler.own_part(state) if pause_at or own is not None else None, out
