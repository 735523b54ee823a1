"""Slots, pages and sessions change no sample. The learner, which has no cache, is the reference."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

from socialjax.agents.seats import Seat
from socialjax.engine import programs, sizes
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.engine import Engine
from socialjax.engine.requests import Request
from socialjax.model.paged import PAGE_TOKENS
from socialjax.rl.trees import leaf_logprobs, make_trees
from socialjax.runtime.mesh import make_mesh
from tests.engine.test_generate import assert_same
from tests.small import small_model

SETTINGS, END, SAMPLES = SamplerSettings(70), (7,), 3


def requests(seed=0, count=10):
    """Some begin alike, and their lengths fall on both sides of a page's end."""
    random = np.random.default_rng(seed)
    stems = random.integers(8, 64, (2, 100)).tolist()
    lengths = [1, 2, 16, 17, 18, 33, 33, 64, 65, 97][:count]
    prompts = [[*stems[index % 2][: length - 1], 8 + index] for index, length in enumerate(lengths)]
    return [Request(prompt, (seed, index)) for index, prompt in enumerate(prompts)]


def assert_the_learner_agrees(asked, groups):
    size = len(groups[0])
    prompts, tokens = [request.prompt for request in asked], [[c.tokens for c in group] for group in groups]
    trees = make_trees([*prompts, [1] * 200], [*tokens, [[1] * 70] * size], 11)  # one program for all lengths
    logprobs = np.asarray(leaf_logprobs(*small_model(), trees, 1.0)[0])
    for row, completion in enumerate(sum(groups, [])):
        np.testing.assert_allclose(completion.logprobs, logprobs[row, : len(completion.tokens)], atol=1e-4)


def held(engine):
    return sum(shard.book.held for shard in engine._shards)


def bursts():
    return mock.patch.object(programs, "decode", wraps=programs.decode)


@pytest.fixture(scope="module")
def expected():
    groups = Engine(*small_model(), END).complete(requests(), SETTINGS, SAMPLES)
    lengths = [len(completion.tokens) for group in groups for completion in group]
    assert min(lengths) < 8 and max(lengths) == 70
    return groups


def test_the_cache_gives_the_learners_log_probabilities(expected):
    assert_the_learner_agrees(requests(), expected)


def check_slots_and_order(model, variables, expected):
    for micro_batch, order in [(0, range(9, -1, -1)), (2, np.random.default_rng(0).permutation(10))]:
        engine, settings = Engine(model, variables, END), dataclasses.replace(SETTINGS, micro_batch=micro_batch)
        groups = engine.complete([requests()[index] for index in order], settings, SAMPLES)
        for index, group in zip(order, groups, strict=True):
            assert_same(expected[index], group)
        assert held(engine) == 0


def test_neither_slot_nor_order_nor_waiting_changes_a_sample(expected):
    check_slots_and_order(*small_model(), expected)


def test_nor_does_a_batch_that_shrinks_or_a_cache_that_grows(expected, monkeypatch):
    monkeypatch.setattr(sizes, "batches", lambda _, slots, __: [slots, 12])
    monkeypatch.setattr(sizes, "cache_pages", lambda _, needed: 112 if needed <= 112 else 256)
    with bursts() as decode:
        groups = Engine(*small_model(), END).complete(requests(), SETTINGS, SAMPLES)
    assert {len(call.args[3].pending) for call in decode.call_args_list} == {30, 12}
    assert_same(sum(expected, []), sum(groups, []))


def test_an_ended_rows_slot_takes_the_next_request_and_groups_come_as_they_end():
    asked = [Request([8], (index,), limits=[4 if index else 40]) for index in range(11)]
    with bursts() as decode:
        ended = [index for index, _ in Engine(*small_model(), ()).stream(asked, SamplerSettings(40, micro_batch=2))]
    assert ended == [*range(1, 10), 0, 10] and decode.call_count == 10  # 40 steps, with no slot ever idle


def test_a_sample_is_handed_on_before_the_rest_of_its_group_has_ended():
    seen, asked = [], [Request([8], (0,), limits=[70, 3])]
    with bursts() as decode:
        stream = Engine(*small_model(), ()).stream(
            asked, SETTINGS, 2, on_end=lambda index, completion: seen.append((index, completion, decode.call_count))
        )
        ((_, (long, short)),) = stream
    assert seen == [(0, short, 1), (0, long, 3)]


def test_the_cache_holds_the_tokens_that_exist_and_not_the_limit():
    def pages(limit):
        engine = Engine(*small_model(), tuple(range(0, 64, 2)))
        engine.complete(requests(), SamplerSettings(limit), SAMPLES)
        return engine._shards[0].book.size

    assert pages(32) == pages(150)


def test_a_common_prefix_is_read_and_stored_once():
    engine, stem = Engine(*small_model(), END), list(range(8, 8 + 3 * PAGE_TOKENS))
    asked = [Request([*stem, 9 + index, 9], (index,), session=index, limits=[2] * SAMPLES) for index in range(10)]
    assert_the_learner_agrees(asked, engine.complete(asked, SETTINGS, SAMPLES))
    assert engine.tokens_read == len(stem) + 10 and held(engine) == 3


def test_the_unrolled_decoder_of_accelerators_writes_the_same(expected, monkeypatch):
    monkeypatch.setattr(programs, "on_cpu", lambda _: False)
    monkeypatch.setattr(sizes, "on_cpu", lambda _: False)
    engine = Engine(*small_model(), END)
    assert engine.model.unrolled
    assert_same(sum(expected, []), sum(engine.complete(requests(), SETTINGS, SAMPLES), []))


def check_sessions(model, variables):
    random, engine = np.random.default_rng(0), Engine(model, variables, END)
    histories = {row: random.integers(3, 64, 1 + 30 * row).tolist() for row in range(4)}
    for turn in range(8):
        asked = [Request(histories[row], (turn, row), session=row) for row in random.permutation(4)[:3].tolist()]
        groups = engine.complete(asked, SamplerSettings(20), batch_size=4)
        assert_the_learner_agrees(asked, groups)
        for request, (completion,) in zip(asked, groups, strict=True):
            whole = [*request.prompt, *completion.tokens]
            cut = random.choice([len(whole), len(whole) - 1, len(request.prompt), random.integers(1, len(whole))])
            histories[request.session] = (whole[:cut] + random.integers(3, 64, random.integers(40)).tolist())[-190:]
    for row in histories:
        engine.forget(row)
    assert held(engine) == 0


def test_sessions_that_grow_wait_and_are_rewound_equal_reading_afresh():
    check_sessions(*small_model())


def test_a_session_reads_only_from_its_last_full_page():
    engine, prompt, settings = Engine(*small_model(), ()), list(range(8, 48)), SamplerSettings(20)
    ((first,),) = engine.complete([Request(prompt, (), "seat")], settings, batch_size=4)
    engine.complete([Request([*prompt, *first.tokens, 9, 9, 9], (), "seat")], settings, batch_size=4)
    assert engine.tokens_read == 39 + (62 - 3 * PAGE_TOKENS)


def check_seats_whose_rows_come_a_few_at_a_time(model, variables):
    def written(at_once):
        seat, turns = Seat(Engine(model, variables, END), 8, steady=True), {}
        for start in range(0, 8, at_once):
            prompts = {row: [*range(8, 28), *[30 + row] * 40] for row in range(start, start + at_once)}
            turns |= seat.generate(prompts, {row: (row,) for row in prompts}, SamplerSettings(20))
        return turns, [shard.book.held for shard in seat.engine._shards]

    with mock.patch.object(sizes, "batches", lambda _, slots, __: [slots, 2]):
        assert written(1) == written(8)


def test_neither_rounding_nor_shard_depends_on_when_a_steady_seats_rows_come():
    check_seats_whose_rows_come_a_few_at_a_time(*small_model())


def test_a_stream_that_is_left_early_frees_its_pages(expected):
    engine = Engine(*small_model(), END)
    next(stream := engine.stream(requests(), SETTINGS, SAMPLES))
    assert held(engine) > 0
    stream.close()
    assert held(engine) == 0
    assert_same(sum(expected, []), sum(engine.complete(requests(), SETTINGS, SAMPLES), []))


def check_programs_leave_the_cache_where_it_lies(model, variables):
    engine = Engine(model, variables, END)
    with bursts() as decode, mock.patch.object(programs, "read", wraps=programs.read) as read:
        engine.complete(requests(), SETTINGS, SAMPLES)
    pool = engine._cache[0].keys
    for program, call in ((programs.decode, decode.call_args), (programs.read, read.call_args)):
        text = program.lower(*call.args[:2], engine._cache, *call.args[3:]).compile().as_text()
        makers = re.findall(rf"= f32\[[\d,]*\b{pool.shape[3]},{PAGE_TOKENS},\d+\]\S* ([\w-]+)\(", text)
        assert "parameter" in makers and not {"copy", "all-gather", "all-reduce"} & set(makers)


@pytest.mark.parametrize("unrolled", [False, True])
def test_no_program_copies_the_cache(unrolled, monkeypatch):
    monkeypatch.setattr(programs, "on_cpu", lambda _: not unrolled)
    check_programs_leave_the_cache_where_it_lies(*small_model())


def check_on_a_mesh():
    model, variables = small_model()
    split = dataclasses.replace(model, mesh=make_mesh(2), parent=None), jax.device_get(variables)
    check_slots_and_order(*split, Engine(model, variables, END).complete(requests(), SETTINGS, SAMPLES))
    check_sessions(*split)
    check_seats_whose_rows_come_a_few_at_a_time(*split)
    check_programs_leave_the_cache_where_it_lies(*split)


@pytest.mark.slow
def test_nor_does_a_mesh():
    code = "from tests.engine.test_engine import *; check_on_a_mesh()"
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], env=env).returncode == 0
