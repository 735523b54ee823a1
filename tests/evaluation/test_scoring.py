import dataclasses
import itertools

import numpy as np
import pytest
from scipy import stats

from socialjax.data.questions import LETTERS, Question
from socialjax.envs.questions.sources import load_questions
from socialjax.evaluation import intervals
from socialjax.evaluation.responders import Response
from socialjax.evaluation.scoring import answer_all, paired_gain, summarise
from socialjax.evaluation.tables import print_categories, print_scores
from socialjax.runtime.files import read_lines, write_lines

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


def test_a_lowered_limit_leaves_the_other_records_out_of_every_score(tmp_path):
    path = tmp_path / "records.jsonl"
    answer_all(always("A"), QUESTIONS, "thinking", 8, path)
    for questions, accuracy in ((QUESTIONS[:2], 1), (QUESTIONS, 0.6)):
        answer_all(None, questions, "thinking", 8, path)
        summary = summarise(read_lines(path))
        assert (summary["accuracy"]["mean"], summary["format"]["count"]) == (accuracy, len(questions))


def test_records_of_the_first_release_are_read_again_from_their_text(tmp_path):
    path = tmp_path / "records.jsonl"
    texts = ["<answer>A: bag, B: box</answer>", r"\boxed{A}", "Hm. <answer>A</answer>? But", "选B", "A"]
    digests = {record["id"]: record["digest"] for record in answer_all(always("A"), QUESTIONS, "thinking", 8)}
    old = [
        {"id": id, "digest": digest, "failed": False, "tokens": None, "text": text, "truncated": "But" in text}
        for (id, digest), text in zip(digests.items(), texts, strict=True)
    ]
    write_lines(path, [record | {"correct": number in (0, 2)} for number, record in enumerate(old)])
    for _ in range(2):
        records = answer_all(None, QUESTIONS, "thinking", 8, path)
        assert [record["correct"] for record in records] == [False, True, False, True, False]
        assert read_lines(path) == records


def test_chance_is_what_every_possible_guess_scores_on_average():
    group = [Question("a", "S", "?", ("x", "y"), "A", group="g"), Question("b", "S", "?", tuple("xyz"), "C", group="g")]
    cases = [
        (group, itertools.product("AB", "ABC")),
        ([Question("c", "S", "?", ("x", "y", "X."), "A")], itertools.product("ABC")),
        ([Question("d", "S", "?", tuple("xyz"), ("A", "C"))], zip(["A", "B", "C", "A,B", "A,C", "B,C", "A,B,C"])),
    ]
    for questions, guesses in cases:
        summaries = [
            summarise(answer_all(lambda _, guess=guess: list(map(Response, guess)), questions, "thinking", 8))
            for guess in guesses
        ]
        assert summaries[0]["chance"] == pytest.approx(np.mean([one["accuracy"]["mean"] for one in summaries]))


def test_positions_and_a_score_below_chance_are_shown(capsys):
    summaries = {letter: summarise(answer_all(always(letter), QUESTIONS, "thinking", 8)) for letter in "AB"}
    assert summaries["B"]["positions"] == {"A": {"chosen": 0, "right": 0.6}, "B": {"chosen": 1, "right": 0.4}}
    print_scores("Test", summaries | {"name" * 15: summaries["A"]})
    printed = " ".join(capsys.readouterr().out.split())
    assert "B is below chance" in printed and "A is below" not in printed
    assert "chosen by B 0.0 100.0" in printed and "right 60.0 40.0" in printed and "default protocol" in printed
    assert "…" not in printed


def test_escapes_in_a_name_do_not_reach_the_terminal(capsys):
    questions = [dataclasses.replace(question, category="a\x1b[2Jb") for question in QUESTIONS]
    summary = summarise(answer_all(always("B"), questions, "thinking", 8))
    print_scores("\x1b]0;title\x07", {"\x9b2J": summary})
    print_categories(summary["by_category"])
    printed = capsys.readouterr().out
    assert r"a\x1b[2Jb" in printed and not set(printed) & {"\x1b", "\x07", "\x9b"}


def test_two_runs_that_agree_everywhere_differ_by_an_interval_with_width():
    questions = [Question(f"q{i}", f"Story {i}.", "Where?", ("bag", "box"), "AB"[i % 2]) for i in range(100)]
    records = answer_all(always("A"), questions, "thinking", 100)
    gain = paired_gain(records, records)
    assert gain["low"] < gain["mean"] == 0 < gain["high"] < 0.1
