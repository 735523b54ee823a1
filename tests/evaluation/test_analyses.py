import dataclasses
import random

import numpy as np
import pytest

from socialjax.data import stories
from socialjax.data.questions import LETTERS, Question
from socialjax.envs.questions import mentions
from socialjax.evaluation import analyses, grading
from socialjax.evaluation.responders import Response
from socialjax.evaluation.saved_judge import SavedJudge
from socialjax.evaluation.scoring import answer_all
from socialjax.runtime.errors import UserError

SOUND = "Cues: Max is away.\nInterpretation: Max saw the bag.\nGoal: Max wants it.\nResponse: He looks there."


def ask(count, **fields):
    return [Question(f"q{i}", f"Story {i}.", "Where?", ("bag", "box"), "A", **fields) for i in range(count)]


def answered(questions, replies):
    """Records from a (reasoning, letter) per question, or None for a failed call."""
    texts = {
        question.id: reply and Response(f"<thinking>{reply[0]}</thinking><answer>{reply[1]}</answer>")
        for question, reply in zip(questions, replies, strict=True)
    }
    return answer_all(lambda batch: [texts[question.id] for question in batch], questions, "thinking", 64)


def means(estimates):
    return [estimate["mean"] for estimate in estimates]


@pytest.mark.parametrize(
    "text",
    [
        *("Option B fits", "so (B) fits", "the answer is B.", "Answer: **B**", "I pick B", "so B) fits", "[B]"),
        *("so B. The box fits", "Hm.\n- B: unlikely", "option (B)"),
        *("所以选B。", "选项B不对", "答案是Ｂ", "我认为B选项对", "应该是（B）"),
    ],
)
def test_a_letter_is_a_mention_where_it_names_an_option(text):
    assert len(mentions.by_letter(text, ("bag", "the box"))) == 1


@pytest.mark.parametrize(
    "text",
    [
        "A man leaves.",
        "He has a plan B.",
        "the answer is a box",
        "Option C",
        "answer Ben",
        "(USA)",
        "A.J. left",
        "小A走了",
    ],
)
def test_other_capitals_are_no_mention(text):
    assert mentions.by_letter(text, ("bag", "the box")) == []


@pytest.mark.parametrize(
    ("text", "option", "expected"),
    [
        ("a box, BOX", "box", [0.2, 0.7]),
        ("inbox boxes", "box", []),
        ("so in  the\nbox, then", "In the box.", [0.15]),
        ("in the bag", "In the box.", []),
        ("他在盒子里找", "盒子。", [2 / 6]),
        ("他在box里", "box", [2 / 6]),
        ("pay $5 (+)", "$5 (+)", [0.4]),
        ("a man.", "A", []),
        ("a man.", ".", []),
    ],
)
def test_an_options_text_is_found_whole(text, option, expected):
    assert mentions.by_text(text, [option]) == pytest.approx(expected)


def test_mentions_by_tenth():
    questions = ask(5, reasoning="a b c bag.")
    replies = [("(A) then a long box.", "A"), ("nothing to see: (B).", "A"), ("none", "A"), ("", "A"), None]
    result = analyses.option_mentions(questions, answered(questions, replies))
    letter, text, reference = result["series"].values()
    assert means(letter["in_tenth"]) == pytest.approx([1 / 3, 0, 0, 0, 0, 0, 0, 0, 1 / 3, 0])
    assert means(letter["by_end_of_tenth"]) == pytest.approx([1 / 3] * 8 + [2 / 3] * 2)
    assert letter["first_position"]["mean"] == pytest.approx((1 / 20 + 17 / 20) / 2)
    assert (text["anywhere"]["mean"], text["first_position"]["mean"]) == pytest.approx((1 / 3, 0.8))
    assert (reference["in_tenth"][6]["mean"], result["no_reasoning"]) == (1, 1)


def test_stages_against_the_reference():
    questions = [*ask(6, reasoning=SOUND)[:5], dataclasses.replace(ask(6)[5], reasoning="No labels.")]
    replies = [
        (SOUND.upper().replace(".", " !").replace("GOAL:", "**Goal:**"), "A"),
        (SOUND.replace("bag", "box"), "A"),
        (SOUND.replace("bag", "box").replace("Goal: Max wants it.\n", ""), "B"),
        (SOUND, "A"),
        ("", "A"),
        ("No labels.", "A"),
    ]
    records = answered(questions, replies)
    result = analyses.stage_accuracy(records, grading.by_reference(questions, records))
    assert means(stage["right"] for stage in result["by_stage"].values()) == [1, 0.5, 0.75, 1, 0.5]
    assert means(result["by_stage"]["All"].values()) == [0.5, 1, 0.5]
    assert result["right_answers_with_wrong_reasoning"]["mean"] == pytest.approx(1 / 3)
    assert (result["no_reasoning"], result["no_reference"], result["judge_failed"]) == (1, 1, 0)


def test_a_model_with_words_of_its_own_is_not_graded_by_the_reference():
    questions = ask(2, reasoning=SOUND)
    records = answered(questions, [(SOUND.replace(": ", ": Clearly "), "A")] * 2)
    left_out = analyses.analyse(questions, records, grading.by_reference(questions, records), {})["left_out"]
    assert "--judge.model" in left_out["stages"]


def test_each_planted_fault_is_found_in_its_own_stage():
    questions = list(stories.load("hard-stories", "test", 12))
    for stage, fault in enumerate(("misread_cue", "wrong_state", "wrong_goal")):
        records = answered(questions, [(stories.corruptions(question)[fault], "A") for question in questions])
        assert list(grading.by_reference(questions, records).right.values()) == [[i != stage for i in range(4)]] * 12


class TableJudge:
    def __init__(self, **scores):
        self.scores, self.seen = scores, []

    def score(self, rubric, cases):
        self.seen += [case["reasoning"] for case in cases]
        return np.array([self.scores.get(case["reasoning"], [np.nan] * 4) for case in cases], np.float32)


def test_a_failed_judge_call_is_missing_and_only_it_and_new_replies_are_judged_again(tmp_path):
    questions, path = ask(3), tmp_path / "judged.jsonl"

    def graded(open_judge):
        return grading.by_judge(SavedJudge(open_judge, 2, path), "j", questions, records)

    records = answered(questions, [("x", "A"), ("y", "A"), ("z", "A")])
    grades = graded(lambda: TableJudge(x=[10, 5.5, 5, 0], y=[9] * 4))
    assert grades.right == {"q0": [True, True, False, False], "q1": [True] * 4, "q2": None}
    result = analyses.stage_accuracy(records, grades)
    assert (result["by_stage"]["Cues"]["right"]["mean"], result["judge_failed"]) == (1, 1)

    path.write_text(path.read_text() + '{"id": "cut sh')
    records, judge = answered(questions, [("x", "A"), ("new", "A"), ("z", "A")]), TableJudge(new=[0] * 4, z=[6] * 4)
    second = graded(lambda: judge)
    assert judge.seen == ["new", "z"]
    assert graded(lambda: pytest.fail("loaded for nothing")) == second


def test_changes_under_distractors_are_paired():
    questions = ask(3)
    plain = answered(questions, [("Max's well-known bag", "A"), ("他在找 it.", "A"), ("a b c d e f g h", "B")])
    noisy = answered(analyses.distract(questions, 4), [("a b c d e", "B"), ("a b c d e", "A"), None])
    none, four = analyses.under_distractors(plain, {4: noisy})["levels"]
    assert means([none["accuracy"], four["accuracy"], four["accuracy_change"]]) == pytest.approx([2 / 3, 0.5, -0.5])
    assert means([none["words"], four["words"], four["words_change"]]) == [5, 5, 1.5]
    assert (four["distractors"], four["failed"]) == (4, 1)


@pytest.mark.parametrize(("story", "language"), [("小明把苹果放进了盒子里。", None), ("Max geht.", "de")])
def test_distractors_are_refused_for_other_languages(story, language):
    with pytest.raises(UserError, match="English"):
        analyses.distract([Question("q", story, "?", ("x", "y"), "A", language=language)], 2)


def test_twins():
    questions = [
        dataclasses.replace(question, answer="AB"[i % 2], meta={"twin": f"q{i ^ 1}"})
        for i, question in enumerate(ask(11))
    ]
    replies = [("", letter) if letter != "!" else None for letter in "AB" + "AA" + "BA" + "??" + "A!" + "A"]
    result = analyses.twin_consistency(questions, answered(questions, replies))
    assert result.pop("incomplete") == 2
    assert {name: one["mean"] for name, one in result.items()} == {
        "both_right": 0.25,
        "one_right": 0.25,
        "neither_right": 0.5,
        "same_answer": 0.25,
    }


@pytest.mark.parametrize("seed", range(3))
def test_twins_add_up_to_the_accuracy_in_any_order_of_questions_and_options(seed):
    rng, questions = random.Random(seed), list(stories.load("hard-stories", "test", 24))
    picks = {question.id: rng.choice(question.options) for question in questions}

    def twins(asked):
        replies = [("", LETTERS[question.options.index(picks[question.id])]) for question in asked]
        return analyses.twin_consistency(asked, answered(asked, replies))

    result = twins(questions)
    both, one, neither = means(result[f"{name}_right"] for name in ("both", "one", "neither"))
    accuracy = np.mean([picks[q.id] == q.options[LETTERS.index(q.answer)] for q in questions])
    assert (both + one + neither, both + one / 2) == pytest.approx((1, accuracy))
    assert twins([question.shuffled(seed) for question in rng.sample(questions, 24)]) == result


def test_what_is_left_out_says_how_to_get_it():
    questions = ask(2)

    def left_out(reasoning):
        records = answered(questions, [(reasoning, "A")] * 2)
        return analyses.analyse(questions, records, grading.by_reference(questions, records), {})["left_out"]

    assert set(left_out("So.")) == {"stages", "distractors", "twins"}
    assert "--judge.model" in left_out("So.")["stages"]
    assert all("--mode=generate" in left_out("")[name] for name in ("mentions", "stages"))
