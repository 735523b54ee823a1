"""The short stories: right, short, balanced and held out."""

import collections
import re

from socialjax.data import stories
from socialjax.data.questions import LETTERS, SIP_STAGES

TRAIN = list(stories.load("stories", "train", 1200))


def test_the_answer_is_the_last_place_that_the_person_saw():
    for item in TRAIN:
        asked, present, seen = item.question.split()[2], True, None
        for sentence in item.story.rstrip(".").split(". "):
            if sentence in (f"{asked} leaves", f"{asked} comes back"):
                present = sentence.endswith("back")
            elif " the " in sentence and present:
                seen = sentence.split()[-1]
        assert item.options[LETTERS.index(item.answer)] == seen
        truth = re.search(r"to the (\w+)", item.story)[1]
        assert item.category == ("true belief" if seen == truth else "false belief")
        assert item.reasoning.endswith(f"{seen}.")


def test_stories_and_reasoning_are_short():
    for item in TRAIN:
        assert 3 <= item.story.count(".") <= 6 and len(item.story.split()) < 45
        assert len(item.reasoning.split()) < 40
        assert tuple(line.split(":")[0] for line in item.reasoning.splitlines()) == SIP_STAGES
        assert len(set(item.options)) == 3


def test_every_prefix_is_balanced_over_categories_and_letters():
    for size in (6, 60, 1200):
        counts = collections.Counter((item.category, item.answer) for item in TRAIN[:size])
        assert list(counts.values()) == [size // 6] * 6


def test_no_story_is_in_two_splits():
    texts = [{item.story for item in stories.load("stories", split, 1200)} for split in stories.SPLITS]
    assert len(set.union(*texts)) == sum(map(len, texts))


def test_easy_stories_differ_only_in_their_options():
    for easy, item in zip(stories.load("easy-stories", "train", 200), TRAIN, strict=False):
        assert (easy.story, easy.reasoning) == (item.story, item.reasoning)
        assert easy.options == tuple(re.findall(r"(?:in|to) the (\w+)", item.story))
        assert easy.options[LETTERS.index(easy.answer)] == item.options[LETTERS.index(item.answer)]
