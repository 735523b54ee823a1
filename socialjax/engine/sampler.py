"""The sampler: one state and pure operations on it.

For a group of replies: `prefill` a prompt once, `fork` it, `decode`; to go on in several ways, `branch` it first.
For a dialogue: `extend` and `decode` in turn.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, UInt32

from socialjax.engine.choice import SamplerSettings, choose
from socialjax.model import partition
from socialjax.model.attention import KV, CacheAttention, Remaining, take_rows
from socialjax.model.decoder import Decoder, Variables, in_compute_dtype, split_layers, unstack
from socialjax.runtime.mesh import batch_shards, constrain

_CHUNK_TOKENS = 256  # of all rows together: about where reading the weights stops being the cost


@struct.dataclass
class SamplerState:
    """The cache is a chain of segments. Each row writes to the last; the others are shared with its relatives."""

    cache: list[tuple[KV, ...]]  # by layer, then by segment
    masks: tuple[Bool[Array, "rows slots"], ...]  # the filled slots of each segment
    cursor: Int[Array, "*rows"]  # the next free slot of the last segment: one for all rows, or one each
    pending: Int[Array, "rows"]  # each row's last token, which the model has not read yet
    position: Int[Array, "rows"]  # where the pending token stands in its text
    remaining: Remaining | None = None  # once rows have been dropped


class Generated(NamedTuple):
    tokens: Int[Array, "rows new"]
    logprobs: Float[Array, "rows new"]  # with the temperature, without top-k and top-p
    lengths: Int[Array, "rows"]  # up to and including the end token
    ended: Bool[Array, "rows"]  # false where the row ran out of tokens


@functools.partial(jax.jit, static_argnames="model")
def prefill(
    model: Decoder,
    variables: Variables,
    tokens: Int[Array, "rows time"],
    mask: Bool[Array, "rows time"],
    pending: Int[Array, "rows"],
) -> SamplerState:
    """Reads prompts, given as their last token (`pending`) and all those before it."""
    _, cache = model.bind(variables).read_trees([tokens], [mask])
    layers = jax.tree.map(lambda x: constrain(x, model.mesh, "fsdp", "tp"), split_layers(cache))
    return SamplerState(layers, (mask,), jnp.int32(tokens.shape[1]), pending, mask.sum(-1))


def fork(model: Decoder, state: SamplerState, copies: int, room: int) -> SamplerState:
    """Turns each row into `copies` rows that share all it has read, each with `room` slots of its own."""
    rows = len(state.pending) * copies
    empty = jnp.zeros((rows, model.arch.kv_heads, room, model.arch.head_dim), model.dtype)
    empty = constrain(empty, model.mesh, "fsdp", "tp")
    return SamplerState(
        cache=[(*segments, KV(empty, empty)) for segments in state.cache],
        masks=(*state.masks, jnp.zeros((rows, room), bool)),
        cursor=jnp.int32(0),
        pending=jnp.repeat(state.pending, copies),
        position=jnp.repeat(state.position, copies),
    )


def own_part(state: SamplerState) -> SamplerState:
    """Without the shared segments, which decoding leaves as they are."""
    return dataclasses.replace(state, cache=[segments[-1:] for segments in state.cache], masks=state.masks[-1:])


def rejoin(shared: SamplerState, own: SamplerState) -> SamplerState:
    cache = [(*first, *last) for first, last in zip(shared.cache, own.cache, strict=True)]
    return dataclasses.replace(own, cache=cache, masks=(*shared.masks, *own.masks))


def cache_rows(model: Decoder, cache: list[tuple[KV, ...]], rows: Int[Array, "shards taken"]) -> list[tuple[KV, ...]]:
    return jax.tree.map(lambda x: constrain(take_rows(x, rows), model.mesh, "fsdp", "tp"), cache)


@functools.partial(jax.jit, static_argnames="model")
def keep_rows(model: Decoder, own: SamplerState, rows: Int[Array, "shards left"], remaining: Remaining) -> SamplerState:
    """Drops all other rows of an `own_part`."""
    cache = cache_rows(model, own.cache, rows)
    masks, pending, position = jax.tree.map(
        lambda x: constrain(take_rows(x, rows), model.mesh, "fsdp"), (own.masks, own.pending, own.position)
    )
    return SamplerState(cache, masks, own.cursor, pending, position, remaining)


@functools.partial(jax.jit, static_argnames="model")
def branch(
    model: Decoder,
    variables: Variables,
    state: SamplerState,
    stems: Int[Array, "rows*copies time"],
    mask: Bool[Array, "rows*copies time"],
) -> SamplerState:
    """Forks each row into several, and lets each of those read a stem of its own. No stem is empty."""
    model, variables = for_decoding(model, variables)
    state = fork(model, state, copies=len(stems) // len(state.pending), room=stems.shape[1])
    masks, lengths = (*state.masks[:-1], mask), mask.sum(-1)
    tokens = jnp.concatenate([state.pending[:, None], stems[:, :-1]], axis=1)
    positions = state.position[:, None] + jnp.arange(stems.shape[1])
    _, cache = model.bind(variables).read(tokens, positions, CacheAttention(masks, state.cursor), state.cache)
    pending = stems[jnp.arange(len(stems)), jnp.maximum(lengths - 1, 0)]
    return SamplerState(cache, masks, jnp.int32(stems.shape[1]), pending, state.position + lengths)


def extend(
    model: Decoder,
    variables: Variables,
    cache: list[tuple[KV, ...]],
    tokens: Int[Array, "rows slots"],
    reused: Int[Array, "rows"],
    lengths: Int[Array, "rows"],
) -> SamplerState:
    """Rewinds a cache of one segment to each row's first `reused` tokens, and reads on until its last one is pending.

    A token's slot is its position. Reading goes a chunk at a time, so any amount of new text takes the same program.
    """
    model, variables = for_decoding(model, variables)
    rows, slots = tokens.shape
    chunk, last = min(max(_CHUNK_TOKENS // rows, 16), slots), jnp.maximum(lengths - 1, 0)
    masks = (jnp.arange(slots) < last[:, None],)

    def read(index: Int[Array, ""], cache: list[tuple[KV, ...]]) -> list[tuple[KV, ...]]:
        cursor = reused + index * chunk  # what a row reads beyond its end stays masked
        positions = cursor[:, None] + jnp.arange(chunk)
        piece = jnp.take_along_axis(tokens, positions, axis=1, mode="clip")
        return model.bind(variables).read(piece, positions, CacheAttention(masks, cursor), cache)[1]

    cache = jax.lax.fori_loop(0, -(-(last - reused).max() // chunk), read, cache)
    return SamplerState(cache, masks, last, tokens[jnp.arange(rows), last], last)


def for_decoding(model: Decoder, variables: Variables) -> tuple[Decoder, Variables]:
    """The unrolled model and its weights, unless they are that already."""
    if model.unrolled:
        return model, variables
    return model.clone(unrolled=True), partition.for_decoding(unstack(in_compute_dtype(model, variables)), model.mesh)


def decode(
    model: Decoder,
    variables: Variables,
    state: SamplerState,
    keys: UInt32[Array, "rows 2"],
    budgets: Int[Array, "rows"],
    settings: SamplerSettings,
    end_ids: tuple[int, ...],
    pause_at: int = 0,
) -> tuple[SamplerState, Generated]:
    """Samples until each row has ended or has its budget of tokens, or no device has over `pause_at` rows going on.

    A token's randomness is its row's key and its position alone.
    """
    model, variables = for_decoding(model, variables)
    keys = jax.random.wrap_key_data(keys, impl="threefry2x32")
    Carry = tuple[Int[Array, ""], SamplerState, Generated]

    def going_on(out: Generated) -> Bool[Array, "rows"]:
        return ~out.ended & (out.lengths < budgets)

    def step(carry: Carry) -> Carry:
        index, state, out = carry
        running = going_on(out)
        at_cursor = jnp.arange(state.masks[-1].shape[1]) == state.cursor[..., None]
        masks = (*state.masks[:-1], state.masks[-1] | (at_cursor & running[:, None]))
        attention = CacheAttention(masks, state.cursor, state.remaining)
        decoder = model.bind(variables)
        hidden, cache = decoder.read(state.pending[:, None], state.position[:, None], attention, state.cache)
        logprobs = decoder.log_softmax(hidden, settings.temperature or 1.0)[:, 0]
        token_keys = jax.vmap(jax.random.fold_in)(keys, state.position)
        token = jax.vmap(functools.partial(choose, settings=settings))(token_keys, logprobs)
        out = Generated(
            tokens=out.tokens.at[:, index].set(token),
            logprobs=out.logprobs.at[:, index].set(jnp.take_along_axis(logprobs, token[:, None], axis=1)[:, 0]),
            lengths=out.lengths + running,
            ended=out.ended | (running & jnp.isin(token, jnp.array(end_ids, jnp.int32))),
        )
        pending = jnp.where(running, token, state.pending)
        state = SamplerState(cache, masks, state.cursor + 1, pending, state.position + running, state.remaining)
        return index + 1, state, out

    def unfinished(carry: Carry) -> Bool[Array, ""]:
        rows = going_on(carry[2])
        return rows.reshape(batch_shards(model.mesh), -1).sum(-1).max() > pause_at if pause_at else rows.any()

    shape, zeros = (len(budgets), settings.max_new_tokens), jnp.zeros(len(budgets), jnp.int32)
    nothing = Generated(jnp.zeros(shape, jnp.int32), jnp.zeros(shape), zeros, zeros.astype(bool))
    _, state, out = jax.lax.while_loop(unfinished, step, (jnp.int32(0), state, nothing))
    return state, out
