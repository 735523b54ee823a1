import dataclasses

import jax
import numpy as np
import pytest

from socialjax.engine import programs
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.generate import generate
from socialjax.model.architecture import Architecture
from socialjax.model.decoder import Decoder
from socialjax.rl.trees import leaf_logprobs, make_trees
from socialjax.runtime.errors import UserError
from tests.checkpoints import SIZES

VOCAB, TEXT_VOCAB, ENDS = 32, 28, (2, 0)  # 0 is also what arrays are padded with
ARCH = Architecture.from_config(SIZES | {"model_type": "qwen3", "vocab_size": VOCAB, "head_dim": 8})
MODEL = Decoder(ARCH, text_vocab=TEXT_VOCAB)
SHAPES = {"params": jax.eval_shape(MODEL.init_params, jax.random.key(0))}
SETTINGS = SamplerSettings(max_new_tokens=8, temperature=0.5)
BATCH, GROUP = 4, 8
PROMPT = [5, 9, 4, 11, 7]


@pytest.fixture(scope="module")
def variables():
    random = np.random.default_rng(0)
    return jax.tree.map_with_path(
        lambda path, x: random.normal("norm" in jax.tree_util.keystr(path), 0.1, x.shape).astype(np.float32), SHAPES
    )


def bigram(table):
    """Weights under which the logit of `token` after `last` is `table[last][token]`, and very low if not listed."""
    variables = jax.tree.map(lambda x: np.zeros(x.shape, np.float32), SHAPES)
    params = variables["params"]
    params["embed_tokens"][:] = 100 * np.eye(VOCAB)
    params["norm"]["weight"][:] = VOCAB**-0.5
    params["lm_head"][:] = -50
    for last, row in table.items():
        for token, logit in row.items():
            params["lm_head"][token, last] = logit
    return variables


def chains(*paths):
    return bigram({last: {token: 0} for path in paths for last, token in zip(path, path[1:], strict=False)})


def sample(variables, prompts, identities=None, settings=SETTINGS, model=MODEL):
    identities = identities or [(0, index) for index in range(len(prompts))]
    return generate(model, variables, prompts, identities, settings, ENDS, group_size=GROUP, batch_size=BATCH)


def tokens_of(group):
    return [completion.tokens for completion in group]


def learner_view(variables, prompts, groups):
    trees = make_trees(prompts, [tokens_of(group) for group in groups], BATCH)
    logprobs, entropy = leaf_logprobs(MODEL, variables, trees, SETTINGS.temperature)
    return np.asarray(logprobs), np.asarray(entropy), trees.masks[-1]


def assert_learner_agrees(variables, prompts, groups):
    logprobs, entropy, mask = learner_view(variables, prompts, groups)
    assert np.isfinite(logprobs).all() and np.isfinite(entropy).all()
    sampled = np.concatenate([completion.logprobs for group in groups for completion in group])
    np.testing.assert_allclose(logprobs[mask], sampled, atol=1e-5)


def assert_same(group, other):
    assert tokens_of(group) == tokens_of(other)
    for first, second in zip(group, other, strict=True):
        np.testing.assert_allclose(first.logprobs, second.logprobs, atol=1e-5)


@pytest.mark.parametrize("unspeakable", [{}, {TEXT_VOCAB: 9, VOCAB - 1: 9}], ids=["plain", "ids-without-text"])
def test_sampler_and_learner_include_the_temperature_and_only_ids_with_text(unspeakable):
    variables, prompts = bigram(dict.fromkeys((3, 4), {3: 2, 4: 0} | unspeakable)), [[3]] * BATCH
    groups = sample(variables, prompts)
    tokens = np.concatenate([tokens_of(group) for group in groups])
    assert set(tokens.flat) == {3, 4}
    expected = np.where(tokens == 3, -0.01815, -4.01815)
    np.testing.assert_allclose([completion.logprobs for group in groups for completion in group], expected, atol=1e-5)
    logprobs, entropy, mask = learner_view(variables, prompts, groups)
    np.testing.assert_allclose(logprobs[mask], expected.flat, atol=1e-5)
    np.testing.assert_allclose(entropy[mask], 0.090095, atol=1e-5)


def test_frequencies_match_and_successive_tokens_are_independent():
    variables = bigram(dict.fromkeys((3, 4, 5), {3: 0.5, 4: 0, 5: -0.5}))
    batches = [sample(variables, [[3]] * BATCH, [(step, item) for item in range(BATCH)]) for step in range(30)]
    pairs = np.reshape([tokens_of(group) for groups in batches for group in groups], (-1, 2)) - 3
    probs = np.exp([1, 0, -1]) / np.exp([1, 0, -1]).sum()
    expected = len(pairs) * np.outer(probs, probs).ravel()
    assert (np.abs(np.bincount(pairs @ [3, 1], minlength=9) - expected) < 4 * np.sqrt(expected)).all()


def test_top_k_narrows_the_choice_but_not_the_log_probabilities():
    variables = bigram(dict.fromkeys((3, 4), {3: 0.1, 4: 0}))
    (group,) = sample(variables, [[3]], settings=dataclasses.replace(SETTINGS, top_k=1))
    assert tokens_of(group) == [[3] * 8] * GROUP
    np.testing.assert_allclose(group[0].logprobs, -np.log1p(np.exp(-0.2)), atol=1e-5)


def test_each_end_token_ends_and_counts_once_even_if_it_is_the_padding():
    variables = chains([6, 7, 8, 2, 2], [9, 10, 11, 0, 0], [12, 12], [*range(13, 21), 2])
    prompts = [[2, 0, 6], [9], [12], [13]]
    groups = sample(variables, prompts)
    assert [group[0].tokens for group in groups] == [[7, 8, 2], [10, 11, 0], [12] * 8, [*range(14, 21), 2]]
    assert [group[0].truncated for group in groups] == [False, False, True, False]
    mask = learner_view(variables, prompts, groups)[2]
    assert mask[0, :5].tolist() == mask[GROUP, :5].tolist() == [1, 1, 1, 0, 0]


def test_the_cache_gives_the_learners_log_probabilities_beside_rows_of_padding(variables):
    prompts = [PROMPT, [3], list(range(3, 19))]
    groups = sample(variables, prompts)
    assert [len(group) for group in groups] == [GROUP] * 3
    assert {completion.truncated for group in groups for completion in group} == {False, True}
    assert_learner_agrees(variables, prompts, groups)


def test_the_sampler_reads_the_adapter(variables):
    random = np.random.default_rng(1)
    shapes = {"a": (ARCH.layers, 2, ARCH.mlp_width), "b": (ARCH.layers, ARCH.width, 2), "scale": (ARCH.layers,)}
    adapter = {name: random.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
    adapted = variables | {"lora": {"layers": {"mlp": {"down_proj": adapter}}}}
    groups = sample(adapted, [PROMPT])
    assert tokens_of(groups[0]) != tokens_of(sample(variables, [PROMPT])[0])
    assert_learner_agrees(adapted, [PROMPT], groups)


def test_a_row_is_the_same_alone_and_in_any_slot_among_longer_rows(variables):
    (alone,) = generate(MODEL, variables, [PROMPT], [("ann",)], SETTINGS, ENDS, group_size=GROUP)
    for slot in range(BATCH):
        prompts = [PROMPT if index == slot else list(range(3, 24 + index)) for index in range(BATCH)]
        identities = [("ann",) if index == slot else (index,) for index in range(BATCH)]
        assert_same(alone, sample(variables, prompts, identities)[slot])


def test_micro_batches_change_no_sample(variables):
    prompts = [list(range(3, 5 + index)) for index in range(5)]
    whole, parts = (
        sample(variables, prompts, settings=dataclasses.replace(SETTINGS, micro_batch=size)) for size in (0, BATCH)
    )
    assert len(parts) == 5
    for expected, group in zip(whole, parts, strict=True):
        assert_same(expected, group)


def test_samples_differ_across_members_and_identities():
    variables = bigram(dict.fromkeys(range(VOCAB), dict.fromkeys(range(3, TEXT_VOCAB), 0)))
    groups = sample(variables, [PROMPT] * BATCH, [(0, "grpo", 1), (0, "grpo", 2), (1, "grpo", 1), (0, "eval", 1)])
    assert len({tuple(tokens) for group in groups for tokens in tokens_of(group)}) == BATCH * GROUP


def test_no_length_of_prompt_or_limit_compiles_again(variables):
    unseen = Decoder(dataclasses.replace(ARCH, max_positions=99))
    before = np.array([program._cache_size() for program in (programs.read, programs.decode)])
    for count, length in enumerate((5, 19, 33, 60), start=1):
        settings = dataclasses.replace(SETTINGS, max_new_tokens=8 * count)
        sample(variables, [[3] * length] * count, settings=settings, model=unseen)
    assert ([program._cache_size() for program in (programs.read, programs.decode)] - before).tolist() == [1, 1]


def test_a_prompt_that_leaves_no_room_is_refused_not_cut(variables):
    with pytest.raises(UserError, match="121 tokens and 8 new ones.*128 positions"):
        sample(variables, [PROMPT, [3] * 121])
