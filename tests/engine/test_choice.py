import jax
import numpy as np
import pytest

from socialjax.engine.choice import SamplerSettings, choose, truncate
from socialjax.runtime.errors import UserError

# More ids than two blocks of the draw, and not a multiple of a block.
LOGPROBS = np.asarray(jax.nn.log_softmax(np.random.default_rng(0).normal(0, 2, 600).astype(np.float32)))


def warped(top_k, top_p):
    import torch
    from transformers import TopKLogitsWarper, TopPLogitsWarper

    scores = torch.tensor(LOGPROBS)[None]
    scores = TopKLogitsWarper(top_k)(None, scores) if top_k else scores
    return (TopPLogitsWarper(top_p)(None, scores) if top_p < 1 else scores)[0].numpy()


@pytest.mark.parametrize(
    ("top_k", "top_p"), [(0, 1.0), (1, 1.0), (20, 1.0), (1000, 1.0), (0, 0.9), (0, 0.3), (0, 1e-6), (20, 0.8)]
)
def test_truncation_matches_transformers(top_k, top_p):
    np.testing.assert_array_equal(
        jax.jit(truncate, static_argnums=(1, 2))(LOGPROBS, top_k, top_p), warped(top_k, top_p)
    )


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1.0), (20, 0.8)])
def test_frequencies_match_the_distribution(top_k, top_p):
    draws, settings = 20_000, SamplerSettings(1, top_k=top_k, top_p=top_p)
    tokens = jax.jit(jax.vmap(lambda key: choose(key, LOGPROBS, settings.distribution)))(
        jax.random.split(jax.random.key(0), draws)
    )
    counts = np.bincount(tokens, minlength=len(LOGPROBS))
    weights = np.exp(warped(top_k, top_p))
    expected = draws * weights / weights.sum()
    assert not counts[expected == 0].any()

    common = expected >= 10
    chi_squared, cells = ((counts - expected)[common] ** 2 / expected[common]).sum(), common.sum()
    assert chi_squared < cells + 4 * np.sqrt(2 * cells)
    assert abs(counts[~common].sum() - expected[~common].sum()) <= 4 * np.sqrt(expected[~common].sum())


def test_truncation_keeps_ties_and_a_certain_token_and_sorts_nothing():
    truncated = jax.jit(truncate, static_argnums=(1, 2))
    assert np.isfinite(truncated(np.log([0.3, 0.3, 0.3, 0.1]), 2, 1.0)).tolist() == [True, True, True, False]
    assert np.isfinite(truncated(np.array([-1e30, 0.0, -200.0]), 0, 0.99)).tolist() == [False, True, False]
    program = truncated.lower(LOGPROBS, 20, 0.9).as_text()
    assert "sort" not in program and "top_k" not in program


def test_temperature_0_is_greedy():
    assert choose(jax.random.key(0), LOGPROBS, SamplerSettings(1, temperature=0).distribution) == LOGPROBS.argmax()


@pytest.mark.parametrize(
    "change",
    [{"max_new_tokens": 0}, {"temperature": -1}, {"temperature": np.nan}, {"top_k": -1}, {"top_p": 0}, {"top_p": 1.1}],
)
def test_impossible_settings_are_refused(change):
    with pytest.raises(UserError, match="needs"):
        SamplerSettings(**{"max_new_tokens": 1} | change)
