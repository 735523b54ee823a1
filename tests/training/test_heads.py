import dataclasses
import math

import jax.numpy as jnp
import numpy as np
import pytest

from socialjax.model import scratch
from socialjax.model.chat import Chat
from socialjax.model.heads import surprise
from socialjax.model.policy import PolicySettings
from socialjax.rl.preferences import bradley_terry
from socialjax.rl.update import Optimizer
from socialjax.training import heads
from socialjax.training.heads import Pair, Preferences, Text
from socialjax.training.loop import Schedule, Workspace

WORDS = ["red", "blue", "green", "pink"]


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    size = scratch.ScratchSize(layers=2, width=32, heads=2, vocab=300)
    scratch.create(folder, size, [f"It is {word}. {word}" for word in WORDS] * 9, [], seed=0)
    return folder


@pytest.fixture
def scorer(backbone):
    return heads.load_scorer(backbone, PolicySettings(), 2, None)


def test_the_loss_by_hand():
    scores, cross_entropy = jnp.array([[2.0, -1.0, 50.0]]), jnp.array([[0.5, 7.0, 7.0]])
    wins = jnp.zeros((1, 3, 3), bool).at[0, 0, 1].set(True)
    means = bradley_terry(scores, cross_entropy, wins)
    assert means["loss"].value == pytest.approx(math.log1p(math.exp(-3)) + 0.01 * 1**2 + 0.5)
    assert means["pair_accuracy"].value == 1


def test_surprise_by_hand():
    logprobs = jnp.log(jnp.array([[1, 1, 1e-9], [0.5, 0.25, 1e-9], [0.1, 0.1, 0.1]]))
    values = surprise(logprobs, jnp.array([[1, 1, 0], [1, 1, 0], [0, 0, 0]], bool))
    np.testing.assert_allclose(values, [0, math.log1p(math.log(1 + 1 + 3)), 0], atol=1e-6)


def test_predictable_padding_does_not_hide_a_wrong_word():
    logprobs = jnp.log(jnp.array([[1e-3] + [0.99] * 399] * 2))
    short, padded = surprise(logprobs, jnp.arange(400) < jnp.array([[12], [400]]))
    assert padded >= short


def test_a_score_does_not_depend_on_the_batch(scorer):
    text, long = Text(1, "blue"), Text(0, "It is green. " * 9)
    scorer = dataclasses.replace(scorer, chat=Chat(scorer.chat.tokenizer, end_ids=[0]))  # ends in the padding's id
    (alone,) = heads.score(scorer, ["It is red."], [[text]], 1)
    among = heads.score(scorer, [long.text, "It is red.", "x"], [[long], [long, text, Text(0, "blue")], []], 4)
    assert among[1][text] == pytest.approx(alone[text], abs=1e-4)
    assert among[1][Text(0, "blue")] != pytest.approx(alone[text], abs=1e-4)
    assert among[2] == {}


def test_a_text_beyond_the_backbones_positions_has_no_score(scorer):
    model = scorer.model.clone(arch=dataclasses.replace(scorer.model.arch, max_positions=16))
    short, long = Text(0, "red"), Text(0, "It is red. " * 9)
    (scores,) = heads.score(dataclasses.replace(scorer, model=model), ["It is red."], [[short, long]], 1)
    assert math.isfinite(scores[short]) and math.isnan(scores[long])


def test_heads_learn_to_read_the_context_and_may_disagree(scorer, tmp_path):
    def item(word):
        others = [other for other in WORDS if other != word]
        pairs = [Pair(Text(0, word), Text(0, other), "same") for other in others]
        return Preferences(f"It is {word}.", [*pairs, Pair(Text(1, others[0]), Text(1, word), "other")])

    items = [item(word) for word in WORDS]
    trained = heads.learn_preferences(
        Workspace(tmp_path, 0, 1000), scorer, Schedule(150, 4, 4, Optimizer(5e-3)), [items]
    )
    margins = [margin for _, _, margin in heads.margins(trained, items, 4)]
    assert len(margins) == 16 and min(margins) > 0
