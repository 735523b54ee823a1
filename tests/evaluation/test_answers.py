import random

import pytest

from socialjax.evaluation.answers import Reading, read_choice, read_reply

OPTIONS = ("sad", "sad and proud", "a friend", "in the box")
THOUGHT = "<thinking>Perhaps (B).</thinking>"


def read(text, tag="thinking"):
    return read_reply(text, OPTIONS, tag)


@pytest.mark.parametrize(
    ("text", "letters"),
    [
        *[(text, "B") for text in ("B", " b\n", "(B)", "[B]", "B.", "**B**", "Option B", "Ｂ", "答案：B")],
        *[(text, "B") for text in ("The answer is B.", "Final answer: (B)", "B. sad and proud", "B) she feels both")],
        *[(text, "AC") for text in ("A, C", "C and A", "(A), (C)", "A、C")],
        ("sad and proud", "B"),
        ("sad", "A"),
        ("A friend.", "C"),
        ("In  the BOX", "D"),
    ],
)
def test_ways_to_choose(text, letters):
    assert read_choice(text, OPTIONS) == set(letters)


@pytest.mark.parametrize(
    "text",
    [
        *("", ".", "E", "A, E", "AB", "proud", "A friend would know.", "I think so", "not A", "A or B", "A/B"),
        *("A. sad and proud", "A. B. C. D.", "A. sad\nB. sad and proud", "(A) or (B)"),
    ],
)
def test_what_is_ambiguous_is_no_answer(text):
    assert not read_choice(text, OPTIONS)


def test_the_text_of_two_equal_options_is_no_answer():
    assert not read_choice("sad", ("sad", "glad", "Sad."))


@pytest.mark.parametrize(
    ("text", "letters"),
    [
        ("<answer>C</answer> not (D)", "C"),
        ("A friend would know.", ""),
        ("<answer>sad and proud</answer>", "B"),
        (f"{THOUGHT} The answer is D.", "D"),
        (THOUGHT, ""),
        ("<thinking>B", ""),
        (f"{THOUGHT}<answer>A", ""),
        (f"{THOUGHT}<answer>A</answer><answer>B</answer>", ""),
        (f"<answer>A</answer>{THOUGHT}", ""),
        (f"{THOUGHT}{THOUGHT}<answer>A</answer>", "A"),
        ("<thinking>Maybe <answer>A</answer></thinking><answer>C</answer>", "C"),
        ("<thinking>Maybe <answer>A</answer>", ""),
        ("<think>Another tag.</think><answer>A</answer>", "A"),
    ],
)
def test_malformed_replies_and_the_choice_that_is_still_read(text, letters):
    assert not read(text).well_formed
    assert read(text).choice == set(letters)


def test_two_equal_answer_blocks_are_malformed_too():
    assert not read(f"{THOUGHT}<answer>A</answer><answer>A</answer>").well_formed


@pytest.mark.parametrize("tag", ["thinking", "think", "Reasoning", "r"])
def test_a_sound_reply_is_read_under_any_tag_and_letter_case(tag):
    for written in (tag, tag.upper(), tag.lower()):
        text = f"<{written}>\nPerhaps (B).\n</{written}>\n<Answer>C</Answer>"
        assert read(text, tag) == Reading(True, "Perhaps (B).", frozenset("C"))


def test_nothing_outside_the_answer_block_changes_the_choice():
    rng = random.Random(0)
    words = ["A", "(B)", "C.", "answer is D", "Answer:", "\n", "<", ">", "<b>", "答案", *OPTIONS]
    for _ in range(500):
        before, reasoning, between, after = (" ".join(rng.choices(words, k=rng.randrange(8))) for _ in range(4))
        letters = rng.sample("ABCD", rng.randint(1, 4))
        answer = rng.choice([", ", ",", " and ", "、"]).join(rng.choice(["{}", "({})"]).format(x) for x in letters)
        text = f"{before}<thinking>{reasoning}</thinking>{between}<answer>{answer}</answer>{after}"
        all_reasoning = f"{before.strip()}\n{reasoning.strip()}".strip()
        assert read(text) == Reading(True, all_reasoning, frozenset(letters)), text


def test_an_options_text_is_read_wherever_it_stands():
    rng = random.Random(1)
    for _ in range(50):
        options = rng.sample(OPTIONS, len(OPTIONS))
        for letter, option in zip("ABCD", options, strict=True):
            assert read_choice(option, options) == read_choice(f"{letter}. {option}", options) == {letter}


def test_any_text_is_read_and_only_one_order_of_tags_is_well_formed():
    rng = random.Random(2)
    tags = ["<thinking>", "</thinking>", "<answer>", "</answer>"]
    noise = ["A", "E", "z", ",", "(", ")", ".", " ", "\n", "*", "\\", "ß", "İ", "Ａ", "answer is", "sad"]
    for _ in range(3000):
        pieces = list(tags)
        for _ in range(rng.randrange(8)):
            pieces.insert(rng.randrange(len(pieces) + 1), rng.choice(tags + noise))
        del pieces[rng.randrange(len(pieces)) : rng.randrange(len(pieces))]
        reading = read("".join(pieces))
        assert reading.well_formed == ([piece for piece in pieces if piece in tags] == tags), pieces
        assert reading.choice <= set("ABCD")


def test_a_reply_that_degenerates_into_spaces_is_read():
    assert read_choice("A," + " " * 500_000 + "C" + " " * 500_000 + "and D", OPTIONS) == set("ACD")
