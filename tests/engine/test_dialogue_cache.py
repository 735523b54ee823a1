import jax
import numpy as np
import pytest

from socialjax.engine.choice import SamplerSettings
from socialjax.engine.dialogue_cache import DialogueCache, lay_out
from socialjax.engine.generate import generate
from tests.small import small_model

GREEDY = SamplerSettings(6, temperature=0)
END = (7,)


@pytest.fixture(scope="module")
def small():
    return small_model()


def assert_as_if_read_afresh(small, cache, prompts, settings=GREEDY):
    identities = {row: ("id", row, len(prompt)) for row, prompt in prompts.items()}
    kept = cache.generate(prompts, identities, settings, END)
    filled = [*prompts.values(), [1] * 200]  # so that one program serves all lengths
    fresh = generate(*small, filled, [*identities.values(), ()], settings, END, batch_size=5)
    for ours, (theirs,) in zip(kept.values(), fresh, strict=False):
        assert (ours.tokens, ours.truncated) == (theirs.tokens, theirs.truncated)
        np.testing.assert_allclose(ours.logprobs, theirs.logprobs, atol=1e-4)
    return kept


@pytest.mark.parametrize("settings", [GREEDY, SamplerSettings(6, temperature=2.0)])
def test_rows_that_grow_wait_and_are_rewound_equal_reading_afresh(small, settings):
    rng, cache = np.random.default_rng(0), DialogueCache(*lay_out(*small), rows=4)
    histories = {row: rng.integers(3, 64, 1 + 30 * row).tolist() for row in range(4)}
    for _ in range(8):
        prompts = {row: histories[row] for row in sorted(rng.permutation(4)[:3].tolist())}
        for row, completion in assert_as_if_read_afresh(small, cache, prompts, settings).items():
            whole = histories[row] + completion.tokens
            kept = rng.choice([len(whole), len(whole) - 1, len(histories[row]), rng.integers(1, len(whole))])
            histories[row] = (whole[:kept] + rng.integers(3, 64, rng.integers(0, 40)).tolist())[-190:]
    assert max(map(len, histories.values())) > 128  # the cache has grown


def test_only_new_tokens_are_read(small):
    cache, prompt = DialogueCache(*lay_out(*small), rows=4), list(range(8, 48))
    first = assert_as_if_read_afresh(small, cache, {0: prompt})[0]
    assert cache.tokens_read == len(prompt) - 1
    assert_as_if_read_afresh(small, cache, {0: [*prompt, *first.tokens, 9, 9, 9]})
    assert cache.tokens_read == len(prompt) - 1 + 3


def test_a_fork_reads_its_history_once(small):
    cache, histories = DialogueCache(*lay_out(*small), rows=2), [list(range(8, 48)), list(range(20, 30))]
    cache.read(dict(enumerate(histories)))
    cache.fork(2)
    assert_as_if_read_afresh(small, cache, {row: [*histories[row // 2], 3 + row] for row in range(4)})
    assert cache.tokens_read == 39 + 9 + 4


def test_growing_prompts_compile_once_for_each_size_of_cache(small, caplog):
    model, variables = lay_out(*small)
    cache, compiled = DialogueCache(model, variables, rows=3), []
    with jax.log_compiles():
        for length in range(5, 240, 13):
            caplog.clear()
            cache.generate({length % 3: [9] * length}, {length % 3: ()}, GREEDY, END)
            compiled += [length] * ("Compiling" in caplog.text)
    assert compiled == [5, 135]
