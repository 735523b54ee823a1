"""A batch that drops its ended rows gives what the whole batch gives."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

from socialjax.engine import dialogue_cache, sampler, shrinking
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.dialogue_cache import DialogueCache, lay_out
from socialjax.engine.generate import Prompts
from socialjax.engine.prefixes import common_prefixes
from socialjax.runtime.mesh import make_mesh
from tests.engine.test_generate import ENDS, MODEL, SHAPES, assert_same

SETTINGS = SamplerSettings(max_new_tokens=40)


def weights():
    random = np.random.default_rng(0)
    return jax.tree.map_with_path(
        lambda path, x: random.normal("norm" in jax.tree_util.keystr(path), 0.1, x.shape).astype(np.float32), SHAPES
    )


def turns(model):
    """Of 16 dialogues, three go on. Then one of the others comes back in their place, and then all do."""
    cache, histories, said = DialogueCache(*lay_out(model, weights()), 8), [[3 + row // 2] * 5 for row in range(16)], []
    cache.read(dict(enumerate(histories[::2])))
    cache.fork(2)
    for rows in ([0], range(16), [2, 7, 13], [7, 13], [4, 13], range(16)):
        prompts, identities = {row: histories[row] for row in rows}, {row: (row,) for row in rows}
        for row, one in cache.generate(prompts, identities, SamplerSettings(4), ENDS).items():
            histories[row] = [*histories[row], *one.tokens, 9]
            said.append(one)
    return said


def check_dialogues(tp=None):
    whole, model = turns(MODEL), dataclasses.replace(MODEL, mesh=tp and make_mesh(tp), parent=None)
    with (
        mock.patch.multiple(shrinking, _LEAST_WEIGHTS_TIMES_TOKENS=0, _SIZES=(2,)),
        mock.patch.object(kept, "keep_places", wraps=dialogue_cache.keep_places) as keep_places,
    ):
        assert_same(whole, turns(model))
    assert [call.args[2].size for call in keep_places.call_args_list] == [4, 4, 16]


def check_beginnings(tp=None):
    random, model = np.random.default_rng(0), dataclasses.replace(MODEL, mesh=tp and make_mesh(tp), parent=None)
    stems = random.integers(3, 19, (2, 50)).tolist()
    prompts = {row: stems[row % 2] + random.integers(3, 19, row + 1).tolist() for row in range(2, 15)} | {0: [4]}

    def said(model):
        cache = DialogueCache(*lay_out(model, weights()), 16)
        cache.read(prompts)
        written = cache.generate(prompts, {row: (row,) for row in prompts}, SamplerSettings(4), ENDS)
        return list(written.values()), cache.tokens_read

    whole, all_tokens = said(MODEL)
    with mock.patch.object(shrinking, "_LEAST_WEIGHTS_TIMES_TOKENS", 0):
        shared, tokens = said(model)
    assert_same(whole, shared)
    assert all_tokens == sum(len(prompt) - 1 for prompt in prompts.values()) > 1.5 * tokens


def samples(model, branched):
    prompts = Prompts.read(model, weights(), [[5, 9, 4, 11, 7], [3], list(range(3, 19))], 4)
    prompts = prompts.branch([[[4], [6, 7, 8]]] * 3) if branched else prompts
    return prompts.sample([(index,) for index in range(len(prompts.lengths))], SETTINGS, ENDS, group_size=5)


def check(branched, tp=None):
    whole = samples(MODEL, branched)
    lengths = [len(one.tokens) for group in whole for one in group]
    assert max(lengths) >= 10 * min(lengths)
    model = dataclasses.replace(MODEL, mesh=tp and make_mesh(tp), parent=None)
    with (
        mock.patch.multiple(shrinking, _LEAST_WEIGHTS_TIMES_TOKENS=0, _SIZES=(3, 7, 15)),
        mock.patch.object(sampler, "keep_rows", wraps=sampler.keep_rows) as keep_rows,
    ):
        shrinking.sample_groups.clear_cache()
        shrunk = samples(model, branched)
    shrinking.sample_groups.clear_cache()
    assert keep_rows.call_count >= 2
    for expected, group in zip(whole, shrunk, strict=True):
        assert_same(expected, group)
        assert [one.truncated for one in expected] == [one.truncated for one in group]


@pytest.mark.parametrize("branched", [False, True])
def test_dropping_ended_rows_changes_no_sample(branched):
    check(branched)


def test_dropping_ended_dialogues_changes_no_turn():
    check_dialogues()


def test_common_prefixes_are_read_once_and_change_no_turn():
    check_beginnings()


def test_every_row_has_a_reader_of_its_beginning_on_its_device():
    random = np.random.default_rng(0)
    for _ in range(100):
        rows = random.permutation(24)[: random.integers(1, 25)].tolist()
        prompts = {row: np.repeat(random.integers(0, 2, 5), 20)[: random.integers(1, 100)].tolist() for row in rows}
        end, readers = common_prefixes(prompts, rows_per_device=8)
        assert readers.keys() == prompts.keys() and np.bincount([one // 8 for one in set(readers.values())]).max() <= 2
        for row, reader in readers.items():
            beginning = prompts[row][:-end]
            assert row // 8 == reader // 8 and prompts[reader][:-end][: len(beginning)] == beginning


@pytest.mark.slow
def test_nor_do_they_on_a_mesh():
    code = "from tests.engine.test_shrinking import *; check(True, 2); check_dialogues(2); check_beginnings(2)"
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], env=env).returncode == 0
