"""The twin stories: right, held out, and without a shortcut."""

import collections
import dataclasses

import pytest
from socialjax.configs import social_r1

from experiments import story_shortcuts
from socialjax.data import copies, stories
from socialjax.data.questions import LETTERS
from socialjax.envs.questions.sources import training_split
from socialjax.runtime.errors import UserError

TRAIN = list(stories.load("twin-stories", "train", 600))


def right_text(item):
    return item.options[LETTERS.index(item.answer)]


def test_the_answer_is_the_last_place_that_the_person_saw():
    for item in TRAIN:
        asked, present, seen = item.question.split()[2], True, None
        for sentence in item.story.rstrip(".").split(". "):
            if sentence in (f"{asked} leaves", f"{asked} comes back"):
                present = sentence.endswith("back")
            elif " the " in sentence and present:
                seen = sentence.split()[-1]
        assert right_text(item) == seen and item.reasoning.endswith(f"{seen}.")
        lines = item.reasoning.splitlines()
        assert not any(line.endswith(wrong) for line, wrong in zip(lines, item.meta["wrong_stages"], strict=True))


def test_twins_differ_only_in_who_is_asked_about():
    for one, other in zip(TRAIN[::2], TRAIN[1::2], strict=True):
        assert (one.story, one.options) == (other.story, other.options) and one.answer != other.answer
        assert (one.meta["twin"], other.meta["twin"]) == (other.id, one.id)


def test_a_prefix_is_balanced_over_categories_and_letters():
    for size in (6, 600):
        counts = collections.Counter((item.category, item.answer) for item in TRAIN[:size])
        assert list(counts.values()) == [size // 6] * 6


def test_the_easy_ones_differ_only_in_their_options():
    for easy, item in zip(stories.load("easy-twin-stories", "train", 100), TRAIN, strict=False):
        assert (easy.story, easy.reasoning, right_text(easy)) == (item.story, item.reasoning, right_text(item))
        assert easy.answer == {"false belief": "A", "true belief": "B"}[easy.category]


@pytest.mark.parametrize("split", stories.SPLITS)
def test_a_copy_is_known_by_its_story(split):
    for item in stories.load("twin-stories", split, 20):
        copy = dataclasses.replace(item, id="mine", story=item.story.upper())
        assert copies.generated_split(copy) == f"twin-stories:{split}"


def test_a_run_is_not_tested_on_the_stories_that_it_trains_on():
    with pytest.raises(UserError, match="trains or validates on"):
        training_split("easy-twin-stories:train", 0, "twin-stories:validation")


@pytest.mark.parametrize("preset", ["tiny", "demo"])
def test_no_shallow_classifier_passes_60_percent_on_a_small_presets_stories(preset):
    data = social_r1.get_config(preset).data
    name = data.train.partition(":")[0]
    *shallow, with_who_and_when = story_shortcuts.measure_short(name, "test", 600).values()
    assert data.eval == f"{name}:test" and max(shallow) <= 0.6 and with_who_and_when == 1


def test_the_same_classifiers_find_the_shortcut_of_the_plain_stories():
    found = story_shortcuts.measure_short("easy-stories", "test", 600)
    assert found["whether anybody is away during the move"] == pytest.approx(5 / 6, abs=0.04)
