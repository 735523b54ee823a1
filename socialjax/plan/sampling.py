"""The calls of the engine, with every reply at its longest."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from socialjax.engine import batches, programs, sizes
from socialjax.engine.choice import SamplerSettings
from socialjax.model import flops, partition
from socialjax.model.paged import PAGE_TOKENS, Pages
from socialjax.model.policy import Network
from socialjax.plan import memory, shapes
from socialjax.plan.costs import Call, family
from socialjax.runtime.mesh import batch_shards, sharding

_END_IDS = (0, 1)


class _Engine:
    """Stands in for an engine whose cache holds so many pages on each shard."""

    def __init__(self, network: Network, pages: int) -> None:
        self.network, self.model = network, network.model.clone(unrolled=True)
        tree = programs.lay_out.eval_shape(network.model, network.variables)
        self.weights = shapes.placed(tree, partition.decoding_shardings(tree, self.model.mesh))
        shape = programs.pool_shape(self.model, sizes.cache_pages(self.model, pages + 1))
        self._filled = pages / shape[3]
        pool = jax.ShapeDtypeStruct(shape, self.model.dtype)
        self.cache = shapes.batch([Pages(pool, pool)] * self.model.arch.layers, self.model.mesh, "tp")  # type: ignore[arg-type]

    def reading(self, prefix: str, remedy: str, others: Sequence["_Engine"], tokens: int, work: float) -> list[Call]:
        model, (count, length) = self.model, sizes.pieces(self.model)
        shards, call = batch_shards(model.mesh), self._call(remedy, [self, *others])
        pieces = self._batch(batches.pieces([[]] * shards, count, length, sizes.table_width(model, tokens)))
        pool, working = self.cache[0].keys, memory.paged(model, shards * count, length)
        source = self.network.model, self.network.variables
        return [
            self._call(remedy, others)(f"{prefix}lay out", programs.lay_out, source, working=memory.layout(model)),
            call(
                f"{prefix}grow the cache",
                programs.grown,
                (model, pool, pool.shape[3]),
                working=shapes.bytes_per_chip(pool),
            ),
            call(
                f"{prefix}read", programs.read, (model, self.weights, self.cache, pieces), flops=work, working=working
            ),
        ]

    def decoding(
        self,
        name: str,
        remedy: str,
        others: Sequence["_Engine"],
        settings: SamplerSettings,
        slots: int,
        samples: int,
        tokens: int,
        work: float,
        steps: int,
    ) -> Call:
        model, shards = self.model, batch_shards(self.model.mesh)
        rows = batches.slots([[]] * shards, slots, sizes.table_width(model, tokens), samples, slots // samples)
        limit = jax.ShapeDtypeStruct((), np.int32, sharding=sharding(model.mesh, (), ()))
        arguments = model, self.weights, self.cache, self._batch(rows), limit, limit, settings.distribution, _END_IDS
        streamed = steps * (shapes.bytes_per_chip(self.weights) + self._filled * shapes.bytes_per_chip(self.cache))
        working, call = memory.decoding(model, shards * slots), self._call(remedy, [self, *others])
        return call(name, programs.decode, arguments, flops=work, working=working, streamed=streamed)

    def _call(self, remedy: str, engines: Sequence["_Engine"]) -> functools.partial[Call]:
        holds = {"decoding layouts": [e.weights for e in engines], "KV caches": [e.cache for e in engines]}
        return functools.partial(Call, remedy=remedy, holds=holds, family=family(self.model))

    def _batch(self, tree: PyTree) -> PyTree:
        return shapes.batch(tree, self.model.mesh)


def groups(
    network: Network, count: int, tokens: int, settings: SamplerSettings, size: int, remedy: str, shared: int = 0
) -> list[Call]:
    """`size` replies to each of `count` prompts of so many tokens, of which the first `shared` are cached already."""
    model, rows, new = network.model, count * size, settings.max_new_tokens
    slots = sizes.slots(model, count, size, settings.micro_batch)
    at_once = slots // size * (2 if slots * batch_shards(model.mesh) < rows else 1)  # stragglers keep their prompts
    engine = _Engine(network, at_once * (tokens // PAGE_TOKENS) + slots * (_pages(new) + 1))
    read = flops.forward(model.arch, [(count, tokens - shared)], context=shared)
    written = flops.forward(model.arch, [(rows, new)], logits=rows * new, context=tokens)
    steps = math.ceil(rows / slots / batch_shards(model.mesh)) * new
    return [
        *engine.reading("", remedy, [], tokens + new, read),
        engine.decoding("sample", remedy, [], settings, slots, size, tokens + new, written, steps),
    ]


class Seated(NamedTuple):
    name: str
    network: Network
    tokens: int  # the most that it keeps cached of one dialogue


def dialogues(seats: Sequence[Seated], rows: int, turns: int, settings: SamplerSettings, remedy: str) -> list[Call]:
    """A step plays `rows` dialogues, with `turns` for each seat. Each player has one engine for all its seats."""
    players = {seat.name: [own for own in seats if own.name == seat.name] for seat in seats}
    slots = {name: sizes.slots(own[0].network.model, rows, 1, 0) for name, own in players.items()}
    engines = {
        name: _Engine(own[0].network, slots[name] * sum(_pages(seat.tokens) for seat in own))
        for name, own in players.items()
    }
    calls = []
    for name, engine in engines.items():
        arch, tokens = engine.model.arch, max(seat.tokens for seat in players[name])
        others, spoken = [e for e in engines.values() if e is not engine], len(players[name]) * turns
        spoken *= settings.max_new_tokens
        written = flops.forward(arch, [(rows * spoken, 1)], logits=rows * spoken, context=tokens)
        calls += [
            *engine.reading(f"{name}: ", remedy, others, tokens, flops.forward(arch, [(rows, tokens)])),
            engine.decoding(f"{name}: speak", remedy, others, settings, slots[name], 1, tokens, written, spoken),
        ]
    return calls


def _pages(tokens: int) -> int:
    return -(-tokens // PAGE_TOKENS)
