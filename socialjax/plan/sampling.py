"""The calls of the sampler."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree

from socialjax.engine import dialogue_cache, generate, sampler, shrinking
from socialjax.engine.choice import SamplerSettings
from socialjax.model import flops, partition
from socialjax.model.attention import KV, Remaining
from socialjax.model.decoder import Decoder
from socialjax.model.padding import bucket, round_up
from socialjax.model.policy import Network
from socialjax.plan import memory, shapes
from socialjax.plan.costs import Call, family
from socialjax.runtime.mesh import batch_shards

_END_IDS = (0, 1)
_CHUNK = 16  # tokens of each dialogue that a full batch reads at a time


@dataclasses.dataclass(frozen=True)
class Prompts:
    """Stands in for `generate.Prompts`. Each method returns the calls that it makes."""

    network: Network
    state: sampler.SamplerState
    context: int
    batches: float  # such as this one in a step
    remedy: str

    @classmethod
    def read(
        cls, network: Network, count: int, tokens: int, remedy: str, micro_batch: int = 0
    ) -> tuple[Call, "Prompts"]:
        model = network.model
        size = generate.batch_rows(count, micro_batch, model)
        shape = size, bucket(tokens - 1)
        batch = _batch(model, (shape, np.int32), (shape, bool), ((size,), np.int32))
        state = _state(model, sampler.prefill.eval_shape(model, network.variables, *batch))
        work = flops.forward(model.arch, [(count, tokens)])
        working = memory.reading(model, *shape) + 2 * shapes.bytes_per_chip(state)  # stacked, and then by layer
        arguments = model, network.variables, *batch
        call = Call("read prompts", sampler.prefill, arguments, remedy, flops=work, working=working)
        return call, cls(network, state, tokens, count / size, remedy)

    def branch(self, copies: int, tokens: int) -> tuple[Call, "Prompts"]:
        model, shape = self.network.model, (len(self.state.pending) * copies, bucket(tokens))
        arguments = model, self.network.variables, self.state, *_batch(model, (shape, np.int32), (shape, bool))
        work = self.batches * flops.forward(model.arch, [(shape[0], tokens)], context=self.context)
        state = _state(model, sampler.branch.eval_shape(*arguments))
        working = memory.layout(model) + memory.extending(model, *shape, self.context) + shapes.bytes_per_chip(state)
        holds = {"KV caches": self.state}
        call = Call("read stems", sampler.branch, arguments, self.remedy, holds, work, working=working)
        return call, dataclasses.replace(self, state=state, context=self.context + tokens)

    def sample(self, name: str, settings: SamplerSettings, group_size: int) -> list[Call]:
        model, rows, new = self.network.model, len(self.state.pending) * group_size, settings.max_new_tokens
        arguments = model, self.network.variables, self.state, None, *_keys(model, rows), settings, _END_IDS
        work = self.batches * flops.forward(model.arch, [(rows, new)], logits=rows * new, context=self.context)
        left = shrinking.next_size(model, rows, settings) * batch_shards(model.mesh)
        holds = {"KV caches": (self.state, _cache(model, left, new))}  # a shrinking batch copies the rows that are left
        layout, own = memory.layout(model), shapes.bytes_per_chip(_cache(model, rows, new))
        working = layout + own + memory.decoding(model, rows, self.context + new)
        streamed = math.ceil(self.batches) * new * (layout + own + shapes.bytes_per_chip(self.state))
        program = shrinking.sample_groups
        call = Call(name, program, arguments, self.remedy, holds, work, working=working, streamed=streamed)
        return [call, self._shrink(rows, left, new)] if left else [call]

    def _shrink(self, rows: int, left: int, tokens: int) -> Call:
        model, shards = self.network.model, batch_shards(self.network.model.mesh)

        def started(state: sampler.SamplerState) -> sampler.SamplerState:
            return sampler.own_part(sampler.fork(model, state, copies=rows // len(state.pending), room=tokens))

        own = _state(model, jax.eval_shape(started, self.state))
        going_on, places = _batch(model, ((shards, left // shards), np.int32), ((shards, rows // shards), np.int32))
        arguments, holds = (model, own, going_on, Remaining(going_on, places)), {"KV caches": (self.state, own)}
        working = shapes.bytes_per_chip(_cache(model, left, tokens))
        return Call("drop ended rows", sampler.keep_rows, arguments, self.remedy, holds, working=working)


def groups(network: Network, count: int, tokens: int, settings: SamplerSettings, size: int, remedy: str) -> list[Call]:
    """`size` replies to each of `count` prompts of so many tokens."""
    read, prompts = Prompts.read(network, count, tokens, remedy, settings.micro_batch)
    return [read, *prompts.sample("sample", settings, size)]


class Seated(NamedTuple):
    name: str
    network: Network
    tokens: int  # the most that its cache holds of one dialogue


def dialogues(seats: Sequence[Seated], rows: int, turns: int, settings: SamplerSettings, remedy: str) -> list[Call]:
    """A step plays `rows` dialogues, with `turns` for each seat. Each has a cache, and each player one layout."""
    layouts = {seat.name: _laid_out(seat.network) for seat in seats}
    caches = [_cache(seat.network.model, rows, dialogue_cache.slots_for(seat.tokens)) for seat in seats]
    holds, calls = {"decoding layouts": layouts, "KV caches": caches}, []
    for name, (network, cache) in {s.name: (s.network, cache) for s, cache in zip(seats, caches, strict=True)}.items():
        model, (count, _, slots, _) = network.model.clone(unrolled=True), cache[0][0].keys.shape
        grid, row = (count, slots), ((count,), np.int32)
        state = sampler.SamplerState(cache, tuple(_batch(model, (grid, bool))), *_batch(model, row, row, row))
        layout, cached = shapes.bytes_per_chip(layouts[name]), shapes.bytes_per_chip(cache)
        spoken = sum(seat.name == name for seat in seats) * turns * settings.max_new_tokens
        call = functools.partial(Call, remedy=remedy, holds=holds, family=family(model))
        others = {"decoding layouts": [layout for player, layout in layouts.items() if player != name]}
        calls += [
            call(
                f"{name}: lay out",
                dialogue_cache.decoding_weights,
                (network.model, network.variables),
                holds=others,
                working=layout,
            ),
            call(f"{name}: grow the cache", dialogue_cache.resize, (model, cache, 1, slots), working=cached),
            call(
                f"{name}: read",
                dialogue_cache.extend,
                (model, layouts[name], cache, *_batch(model, (grid, np.int32), row, row)),
                flops=flops.forward(model.arch, [(rows, slots)]),
                working=memory.extending(model, count, _CHUNK, slots),
            ),
            call(
                f"{name}: speak",
                dialogue_cache.decode,
                (model, layouts[name], state, *_keys(model, count), settings, _END_IDS),
                flops=flops.forward(model.arch, [(rows * spoken, 1)], logits=rows * spoken, context=slots),
                working=memory.decoding(model, count, slots),
                streamed=spoken * (layout + cached),
            ),
        ]
        if shrinking.next_size(model, count, settings):
            places = _batch(model, ((batch_shards(model.mesh), count // batch_shards(model.mesh)), np.int32))
            calls.append(
                call(f"{name}: move rows", dialogue_cache.keep_places, (model, cache, *places), working=cached)
            )
    return calls


def _laid_out(network: Network) -> PyTree:
    tree = dialogue_cache.decoding_weights.eval_shape(network.model, network.variables)
    return shapes.placed(tree, partition.decoding_shardings(tree, network.model.mesh))


def _cache(model: Decoder, rows: int, slots: int) -> dialogue_cache.Cache:
    shape = round_up(rows, batch_shards(model.mesh)), model.arch.kv_heads, slots, model.arch.head_dim
    half = jax.ShapeDtypeStruct(shape, model.dtype)
    return shapes.batch([(KV(half, half),)] * model.arch.layers, model.mesh, "tp")  # type: ignore[arg-type]


def _state(model: Decoder, state: sampler.SamplerState) -> sampler.SamplerState:
    return dataclasses.replace(shapes.batch(state, model.mesh), cache=shapes.batch(state.cache, model.mesh, "tp"))


def _keys(model: Decoder, rows: int) -> list[jax.ShapeDtypeStruct]:
    return _batch(model, ((rows, 2), np.uint32), ((rows,), np.int32))


def _batch(model: Decoder, *arrays: tuple[tuple[int, ...], type]) -> list[PyTree]:
    return shapes.batch([jax.ShapeDtypeStruct(*array) for array in arrays], model.mesh)
