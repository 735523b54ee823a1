"""Completions for prompts that grow from turn to turn: each row keeps its KV cache and reads only what is new."""

import functools
import os
from collections.abc import Collection, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from socialjax.engine import sampler
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.generate import Completion
from socialjax.engine.prefixes import common_prefixes
from socialjax.engine.shrinking import next_size, worth_a_program
from socialjax.model.attention import KV
from socialjax.model.decoder import Decoder, Variables
from socialjax.model.padding import bucket, round_up
from socialjax.runtime.mesh import batch_shards, constrain, fetch, put_batch
from socialjax.runtime.seeds import key_data

Cache = list[tuple[KV, ...]]

_SLOT_STEP = 128  # each size of cache is a program to compile


def lay_out(model: Decoder, variables: Variables) -> tuple[Decoder, Variables]:
    """The weights as decoding wants them, so that the turns of any number of caches share one copy."""
    return model.clone(unrolled=True), decoding_weights(model, variables)


def slots_for(tokens: int) -> int:
    return round_up(bucket(tokens), _SLOT_STEP)


class DialogueCache:
    """A row is rewound to where its new prompt departs from the tokens it has read.

    So whatever a history leaves out (private text, a template's thinking block, old turns) leaves the cache too, and
    the result is that of reading the prompt afresh. Once three quarters of the rows get no prompt, they are dropped;
    one that comes back is read again.
    """

    def __init__(self, model: Decoder, variables: Variables, rows: int) -> None:
        self.model, self.variables = model, variables
        self._read: list[list[int]] = [[] for _ in range(round_up(rows, batch_shards(model.mesh)))]
        self._cache = _empty(model, len(self._read))
        self._held = np.arange(len(self._read))  # the row in each place of the cache
        self._has_spoken = False  # until then, a row without a prompt may be waiting for its first turn
        self.tokens_read = 0  # of prompts; those that it sampled are not read again

    def read(self, prompts: Mapping[int, Sequence[int]]) -> None:
        """Reads ahead, for a `fork`."""
        self._read_prefixes(prompts)
        self._hold(prompts)
        self._cache = self._extend(prompts, room=0).cache

    def fork(self, copies: int) -> None:
        """Row `r` becomes the rows from `r * copies`, each with a copy of what it has read."""
        self._read = [list(tokens) for tokens in self._read for _ in range(copies)]
        self._held = (self._held[:, None] * copies + np.arange(copies)).ravel()
        self._cache = resize(self.model, self._cache, copies, self._slots)

    def generate(
        self,
        prompts: Mapping[int, Sequence[int]],
        identities: Mapping[int, tuple[int | str, ...]],
        settings: SamplerSettings,
        end_ids: tuple[int, ...],
        may_shrink: bool = True,
    ) -> dict[int, Completion]:
        """A completion for each row that has a prompt. Without `may_shrink`, the other rows surely keep their cache."""
        self._hold(prompts, may_shrink and self._has_spoken and next_size(self.model, len(self._read), settings) > 0)
        self._has_spoken = True
        state = self._extend(prompts, room=settings.max_new_tokens)
        keys, budgets = np.zeros((len(self._read), 2), np.uint32), np.zeros(len(self._read), np.int32)
        for row in prompts:
            keys[row], budgets[row] = key_data(*identities[row], 0), settings.max_new_tokens
        batch = put_batch((keys[self._held], budgets[self._held]), self.model.mesh)
        state, out = decode(self.model, self.variables, state, *batch, settings, end_ids)
        self._cache, out = state.cache, fetch(out)
        places = {row: place for place, row in enumerate(self._held.tolist())}
        completions = {row: Completion.of(out, places[row]) for row in prompts}
        for row, completion in completions.items():
            self._read[row] = [*prompts[row], *completion.tokens[:-1]]
        return completions

    @property
    def _slots(self) -> int:
        return self._cache[0][0].keys.shape[2]

    def _read_prefixes(self, prompts: Mapping[int, Sequence[int]]) -> None:
        rows = np.arange(len(self._read)).reshape(batch_shards(self.model.mesh), -1)
        longest, spared = max(map(len, prompts.values())), rows.shape[1] - rows.shape[1] // 4
        if rows.shape[1] < 4 or not worth_a_program(self.model, longest * spared):  # even if all were shared
            return
        end, readers = common_prefixes(prompts, rows.shape[1])
        if end >= longest or not worth_a_program(self.model, (longest - end) * spared):
            return
        self._hold(set(readers.values()), may_shrink=True)
        self._cache = self._extend({row: prompts[row][: 1 - end] or [0] for row in readers.values()}, end - 1).cache
        sources = [readers.get(row, row) for row in range(rows.size)]
        self._move(rows, np.reshape(sources, rows.shape))

    def _hold(self, wanted: Collection[int], may_shrink: bool = False) -> None:
        """Only one smaller size exists, since each compiles again for every number of slots. No row changes device."""
        rows = np.arange(len(self._read)).reshape(batch_shards(self.model.mesh), -1)
        is_wanted = np.isin(rows, list(wanted))
        quarter = rows.shape[1] // 4
        size = quarter if may_shrink and is_wanted.sum(-1).max() <= quarter else rows.shape[1]
        if size * len(rows) >= len(self._held) and np.isin(list(wanted), self._held).all():
            return
        held = np.take_along_axis(rows, np.argsort(~is_wanted, stable=True)[:, :size], axis=1)
        self._move(held, held)

    def _move(self, rows: Int[np.ndarray, "shards held"], sources: Int[np.ndarray, "shards held"]) -> None:
        """Holds only `rows`, each with what its source has read."""
        places = np.zeros(len(self._read), np.int32)
        places[self._held] = np.arange(len(self._held)) % (len(self._held) // len(rows))
        self._cache = keep_places(self.model, self._cache, put_batch(places[sources], self.model.mesh))
        read = {row: self._read[source] for row, source in zip(rows.flat, sources.flat, strict=True)}
        self._read, self._held = [list(read.get(row, ())) for row in range(len(self._read))], rows.ravel()

    def _extend(self, prompts: Mapping[int, Sequence[int]], room: int) -> sampler.SamplerState:
        if (needed := max(map(len, prompts.values())) + room) > self._slots:
            self._cache = resize(self.model, self._cache, 1, slots_for(needed))
        tokens = np.zeros((len(self._read), self._slots), np.int32)
        reused = np.array([len(read) for read in self._read], np.int32)
        lengths = reused + 1
        for row, prompt in prompts.items():
            before_last = list(prompt[:-1])
            reused[row] = len(os.path.commonprefix([self._read[row], before_last]))
            tokens[row, : len(prompt)], lengths[row], self._read[row] = prompt, len(prompt), before_last
        self.tokens_read += int((lengths - 1 - reused).sum())
        batch = put_batch((tokens[self._held], reused[self._held], lengths[self._held]), self.model.mesh)
        return extend(self.model, self.variables, self._cache, *batch)


keep_places = jax.jit(sampler.cache_rows, static_argnames="model")
extend = jax.jit(sampler.extend, static_argnames="model", donate_argnames="cache")
decode = jax.jit(sampler.decode, static_argnames=("model", "settings", "end_ids"), donate_argnames="state")


@functools.partial(jax.jit, static_argnames="model")
def decoding_weights(model: Decoder, variables: Variables) -> Variables:
    return sampler.for_decoding(model, variables)[1]


def _empty(model: Decoder, rows: int) -> Cache:
    nothing = np.zeros((rows, model.arch.kv_heads, 0, model.arch.head_dim), model.dtype)
    return put_batch([(KV(nothing, nothing),)] * model.arch.layers, model.mesh)  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnames=("model", "copies", "slots"))
def resize(model: Decoder, cache: Cache, copies: int, slots: int) -> Cache:
    def grow(x: Float[Array, "rows kv_heads slots head_dim"]) -> Array:
        x = jnp.pad(jnp.repeat(x, copies, axis=0), [(0, 0), (0, 0), (0, slots - x.shape[2]), (0, 0)])
        return constrain(x, model.mesh, "fsdp", "tp")

    return jax.tree.map(grow, cache)
