import types

import numpy as np
import pytest

from socialjax.data.stories.perturb import CONTENT_FAULTS
from socialjax.envs.questions.answers import read_reply
from socialjax.envs.questions.sources import load_questions
from socialjax.evaluation import sip
from socialjax.methods.social_r1 import pairs, ratings, sip_heads, structure
from socialjax.stages import Sample
from socialjax.training import heads


def reasoning(number):
    return f"Cues: c{number}\nInterpretation: i{number}\nGoal: g\nResponse: r{number}"


@pytest.mark.parametrize("source", ["stories:train", "hard-stories:train"])
def test_corrupted_pairs_prefer_the_questions_own_reasoning(source):
    kinds = set()
    for question in load_questions(source, limit=120):
        content = pairs.corrupted_content(question, question).pairs
        assert {pair.kind for pair in content} >= set(CONTENT_FAULTS)
        for better, worse, _ in content:
            assert better.head == worse.head and better.text == question.reasoning.splitlines()[better.head]
        ((better, worse, kind),) = pairs.corrupted_structure(question).pairs
        assert ("Goal:" in better.text) == ("Response:" in worse.text) == ("unlabelled" not in kind)
        kinds.add(kind)
    assert len(kinds) == 10


def test_ratings_make_a_pair_only_across_the_margin_and_never_from_a_failure():
    (question,) = load_questions("stories:train", limit=1)
    ratings = np.array([[9, 5, 9, 0, 3], [2, 6, 1, 0, 8], [np.nan] * 5])
    content, (structure,) = pairs.rated(question, [reasoning(number) for number in range(3)], ratings, margin=2)
    assert [(pair.better.text, pair.worse.text) for one in content for pair in one.pairs] == [("Cues: c0", "Cues: c1")]
    assert [(pair.better.text, pair.worse.text) for pair in structure.pairs] == [(reasoning(1), reasoning(0))]


def test_content_is_the_mean_sigmoid_with_zero_for_a_missing_stage(monkeypatch):
    logits = [0, np.log(3), -np.log(3), np.log(9)]

    def score(scorer, contexts, texts, micro_batch):
        return [{text: logits[text.head] for text in group} for group in texts]

    monkeypatch.setattr(heads, "score", score)
    (question,) = load_questions("stories:train", limit=1)
    texts = [reasoning(0), "Goal: g", ""]
    scores = sip_heads.content(None, 1)([Sample(question, "", [], text, question.gold, True) for text in texts])
    np.testing.assert_allclose(scores, [(0.5 + 0.75 + 0.25 + 0.9) / 4, 0.25 / 4, 0])


@pytest.mark.parametrize("label", ["First, cues:", "Step 1 - Cues:", "**Step 1: Cues**\n", "### Cues\n", "Cues："])
def test_labels_as_models_write_them(label):
    assert sip.stage_texts(f'{label} She says "bye." Goal: to go') == ['She says "bye."', "", "to go", ""]


def test_a_verdict_before_the_tag_or_the_first_label_is_read_and_costs():
    (question,) = load_questions("stories:train", limit=1)
    verdict = question.reasoning.splitlines()[-1].removeprefix("Response: ")
    for opening in (f"{verdict} <think>", f"<think>{verdict}\n"):
        read = read_reply(f"{opening}{question.reasoning}</think><answer>A</answer>", question.options, "think")
        assert verdict in pairs.stages(read.reasoning)[0].text
        assert structure.structure_by_rule(read.reasoning) == 0.5


def test_failed_ratings_are_asked_again_without_new_samples(tmp_path):
    questions, sampled = load_questions("stories:train", limit=3), []

    def sample(batch):
        sampled.extend(batch)
        return [Sample(question, "", [], question.id, question.gold, True) for question in batch]

    def rate(score, retry):
        judge = types.SimpleNamespace(score=lambda rubric, cases: np.full((len(cases), 5), score))
        return ratings.rate_samples(tmp_path / "ratings.jsonl", questions, sample, lambda: judge, 2, retry)

    assert "3 of them not rated" in ratings.describe_ratings(rate(np.nan, retry=True))
    assert "3 of them not rated" in ratings.describe_ratings(rate(7.0, retry=False))
    assert rate(7.0, retry=True) == rate(1.0, retry=True)
    assert len(sampled) == 3


@pytest.mark.parametrize(
    "stages",
    [
        [
            "Okay, let me think. Ann left before Bo moved the key.",
            "She still believes that it is in the box.",
            "Ann wants her key back.",
            "So she will look in the box. The answer is B.",
        ],
        ["Mr. Lee left.", "He thinks that it is in the box.", "He wants it.", "So the answer is B."],
        ["小安先走了。", "她以为钥匙在盒子里。", "她想要钥匙。", "因此答案是B。"],
    ],
)
def test_stages_are_found_in_a_reasoning_without_labels(stages):
    assert sip.find_stages(" ".join(stages)) == sip.find_stages("\n\n".join(reversed(stages))) == stages
    assert sip.find_stages(f"{' '.join(stages[:3])} Response: {stages[3]}") == stages
