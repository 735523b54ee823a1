import dataclasses

import numpy as np
import pytest
from scipy import stats

from socialjax.data.questions import LETTERS, Question
from socialjax.data.sources import load_questions
from socialjax.evaluation import intervals
from socialjax.evaluation.responders import Response
from socialjax.evaluation.scoring import answer_all, paired_gain, summarise
from socialjax.runtime.files import read_lines

QUESTIONS = [Question(f"q{i}", f"Story {i}.", "Where?", ("bag", "box"), "AAABB"[i]) for i in range(5)]


def always(letter):
    return lambda questions: [Response(f"<thinking>So.</thinking><answer>{letter}</answer>")] * len(questions)


def test_questions_on_one_story_count_as_one_piece_of_evidence():
    scores, stories = np.repeat([1, 1, 0, 0], 5), np.repeat(range(4), 5)
    assert intervals.rate(scores, stories)["stderr"] == pytest.approx(0.289, abs=1e-3)
    assert intervals.rate(scores, range(20))["stderr"] == pytest.approx(0.115, abs=1e-3)


def test_intervals_agree_with_scipy():
    values = np.random.default_rng(0).normal(size=12)
    estimate = intervals.mean(values, range(12))
    assert (estimate["low"], estimate["high"]) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    wilson = stats.binomtest(30, 30).proportion_ci(method="wilson")
    assert intervals.rate([True] * 30, range(30))["low"] == pytest.approx(wilson.low, abs=1e-4)


def test_intervals_cover_clustered_truth():
    rng, stories = np.random.default_rng(0), np.repeat(range(40), 5)
    estimates = [intervals.rate(rng.random(200) < rng.beta(1.4, 0.6, 40)[stories], stories) for _ in range(600)]
    assert 0.92 < np.mean([one["low"] <= 0.7 <= one["high"] for one in estimates]) < 0.98


@pytest.mark.parametrize("batch_size", [1, 2, 8])
def test_accuracy_ignores_the_batch_size(batch_size):
    assert summarise(answer_all(always("A"), QUESTIONS, "thinking", batch_size))["accuracy"]["mean"] == 0.6


def test_a_group_is_right_only_if_all_its_parts_are():
    questions = [dataclasses.replace(q, group=group) for q, group in zip(QUESTIONS, "xxyyz", strict=True)]
    accuracy = summarise(answer_all(always("A"), questions, "thinking", 8))["accuracy"]
    assert (accuracy["mean"], accuracy["count"]) == (pytest.approx(1 / 3), 3)


def test_a_failure_is_no_wrong_answer_and_only_it_and_edits_are_asked_again(tmp_path):
    path = tmp_path / "records.jsonl"
    summary = summarise(answer_all(lambda qs: [*always("A")(qs[:4]), None], QUESTIONS, "thinking", 8, path))
    assert (summary["accuracy"]["mean"], summary["failed"]) == (0.75, 1)
    edited = [dataclasses.replace(QUESTIONS[0], story="Another."), *QUESTIONS[1:]]
    records = answer_all(always("B"), edited, "thinking", 8, path)
    assert [record["choice"] for record in records] == [["B"], ["A"], ["A"], ["A"], ["B"]]


def test_paired_gain():
    before, after = (answer_all(always(letter), QUESTIONS, "thinking", 8) for letter in "BA")
    assert paired_gain(before, after)["mean"] == pytest.approx(0.2)


@pytest.mark.parametrize("answer", ["B", ("A", "D")])
def test_shuffling_options_keeps_the_answer(answer):
    question = Question("q", "", "?", ("w", "x", "y", "z"), answer)
    variants = [question.shuffled(seed) for seed in range(10)]
    assert len({variant.options for variant in variants}) > 3
    assert len({frozenset(q.options[LETTERS.index(letter)] for letter in q.gold) for q in [question, *variants]}) == 1


def test_asking_fewer_questions_keeps_the_other_answers(tmp_path):
    questions, path = list(load_questions("stories:test", limit=6)), tmp_path / "records.jsonl"
    first = answer_all(lambda batch: [Response("A")] * len(batch), questions, "thinking", 4, path)
    assert answer_all(None, questions[:2], "thinking", 4, path) == first[:2]
    assert answer_all(None, questions, "thinking", 4, path) == first


def test_saved_answers_follow_an_edited_category_group_and_cluster(tmp_path):
    questions, path = [Question(id_, "S", "Q", ("x", "y"), "A", "old") for id_ in "ab"], tmp_path / "records.jsonl"
    answer_all(lambda _: [Response("A"), Response("B")], questions, "thinking", 2, path)
    edited = [dataclasses.replace(one, category="new", group="g", cluster="c") for one in questions]
    records = answer_all(lambda _: pytest.fail("asked again"), edited, "thinking", 2, path)
    assert records == read_lines(path) and {one["cluster"] for one in records} == {"c"}
    assert {name: one["mean"] for name, one in summarise(records)["by_category"].items()} == {"new": 0}
