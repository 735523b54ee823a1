"""The hard stories: right by a second solver, proof against shortcuts, and held out."""

import collections
import dataclasses
import itertools
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from experiments import story_shortcuts
from socialjax.data import stories
from socialjax.data.questions import LETTERS, SIP_STAGES, Question
from socialjax.data.stories import plots, wording
from socialjax.data.stories.world import World
from socialjax.runtime.errors import UserError
from tests.data.story_solver import solve


@pytest.fixture(scope="module")
def measured():
    return story_shortcuts.measure("train", items=288)


@pytest.fixture(scope="module")
def splits(measured):
    return {"train": measured[0]} | {
        split: list(stories.load("hard-stories", split, 192)) for split in stories.SPLITS[1:]
    }


@pytest.fixture(scope="module")
def items(splits):
    return list(itertools.chain(*splits.values()))


def test_secret_watching_and_lies_make_the_order_of_nesting_matter():
    world = World("AB")
    world.change("key", "box")
    world.leave("A")
    world.change("key", "bag", spies="A")
    assert [world.belief(chain, "key") for chain in ("", "A", "AB", "BA", "ABA", "C")] == [
        *["bag"] * 3,
        "box",
        "box",
        None,
    ]
    world.tell("B", "A", "key", "tin")
    assert [world.belief(chain, "key") for chain in ("", "B", "A", "AB", "BA")] == ["bag", "bag", "tin", "tin", "tin"]


def test_a_belief_about_what_went_on_behind_ones_back_is_not_asked():
    world = World("ABC")
    world.change(plots.FACT, "box")
    world.leave("A")
    world.change(plots.FACT, "bag")
    assert plots.is_settled(world, ("A", "B"))
    world.leave("B")
    world.enter("A")
    world.change(plots.FACT, "tin")  # A sees it come out of the bag, and cannot tell whether B saw it go in
    assert not plots.is_settled(world, ("A", "B"))


def test_a_second_solver_agrees_with_every_label(items):
    for item in items:
        assert solve(item.story, item.question, item.options) == item.answer, item


def test_shortcuts_stay_within_five_points_of_chance_or_cannot_tell_twins_apart(measured):
    for dimension, scores in measured[1].items():
        for shortcut, results in scores.items():
            blind = shortcut in ("word overlap", "longest option")
            blind |= dimension in ("belief", "desire") and not shortcut.startswith(("no nesting", "bag of words"))
            assert np.mean(results) <= (0.30 if blind else 0.55), (dimension, shortcut)
            assert np.reshape(results, (-1, 2)).sum(axis=1).max() <= 1, (dimension, shortcut)


def test_the_bag_of_words_classifier_finds_a_planted_leak(items):
    leaky = [
        dataclasses.replace(item, story=f"{item.story} Try {item.options[LETTERS.index(item.answer)]}.")
        for item in items
        if item.category == "belief"
    ]
    assert np.mean(story_shortcuts.bag_of_words(leaky[:96])) > 0.9


def test_twins_differ_in_when_one_person_comes_or_goes(items):
    for one, other in zip(items[::2], items[1::2], strict=True):
        assert (one.question, one.options, one.cluster) == (other.question, other.options, other.cluster)
        assert (one.meta["twin"], other.meta["twin"]) == (other.id, one.id)
        assert one.answer != other.answer and len(set(one.options)) == 4
        a, b = (item.story.split(". ") for item in (one, other))
        assert a != b and sorted(a) == sorted(b)
        assert any(a[:i] + a[i + 1 :] == b[:j] + b[j + 1 :] for i in range(len(a)) for j in range(len(b)))


def test_every_prefix_is_balanced_and_all_orders_occur(splits):
    for items in splits.values():
        for size in range(12, len(items) + 1, 12):
            assert list(collections.Counter(item.category for item in items[:size]).values()) == [size // 6] * 6
            assert list(collections.Counter(item.answer for item in items[:size]).values()) == [size // 4] * 4
        assert len(set(collections.Counter((item.category, item.answer) for item in items).values())) == 1
        assert {item.meta["order"] for item in items if item.category == "belief"} == {1, 2, 3, 4}


def test_splits_share_no_name_topic_sentence_pattern_or_outline():
    def parts(split):
        words = wording.WORDINGS[split]
        topics = list(itertools.chain(*words.topics.values()))
        return {
            *words.people.split(),
            *words.rooms,
            *(topic.subject for topic in topics),
            *(value for topic in topics for value in topic.values),
            *"|".join(words.patterns.values()).split("|"),
            *plots.OUTLINES[split],
        }

    for one, other in itertools.combinations(stories.SPLITS, 2):
        assert not parts(one) & parts(other)


def test_reasoning_has_four_stages_and_no_letters_and_all_is_short(splits):
    for items in splits.values():
        for item in items:
            assert tuple(line.split(":")[0] for line in item.reasoning.splitlines()) == SIP_STAGES
            assert item.options[LETTERS.index(item.answer)].lower() in item.reasoning.splitlines()[-1].lower()
            assert not re.search(r"\b[B-D]\b|\bA\b(?! visitor)|None|[{}]", item.reasoning)
        assert np.mean([len(item.story.split()) < 130 for item in items]) > 0.6
        assert np.mean([len(item.reasoning.split()) < 80 for item in items]) > 0.95


def test_an_item_depends_on_nothing_but_its_name_split_and_index(splits):
    code = "from socialjax.data import stories; print(list(stories.load('hard-stories', 'test')[23::-1]))"
    env = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(splits["test"][23::-1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("hard-story", "test"), "'hard-stories'"), (("stories", "dev"), "validation"), (("stories", "test", -1), "0 or")],
)
def test_a_mistaken_request_names_the_remedy(arguments, message):
    with pytest.raises(UserError, match=message):
        stories.load(*arguments)


def test_each_corruption_has_its_one_fault(items):
    longer = collections.defaultdict(list)
    for item in items:
        right = item.reasoning.splitlines()
        faulty = {fault: text.splitlines() for fault, text in stories.corruptions(item).items()}
        for stage, fault in enumerate(("misread_cue", "wrong_state", "wrong_goal", "wrong_response")):
            assert [a != b for a, b in zip(right, faulty[fault], strict=True)] == [i == stage for i in range(4)]
            longer[fault].append(np.sign(len(faulty[fault][stage]) - len(right[stage])))
        assert len(faulty["skipped_stage"]) == 3 and set(faulty["skipped_stage"]) < set(right)
        assert faulty["swapped_stages"] != right and sorted(faulty["swapped_stages"]) == sorted(right)
        assert faulty["answer_first"] == [right[-1].removeprefix("Response: "), *right]
        assert faulty["options_first"][1:] == right and item.answer in faulty["options_first"][0]
    assert all(abs(np.mean(signs)) < 0.1 for signs in longer.values())  # length does not give the fault away


def test_other_questions_get_the_faults_of_structure_if_they_have_reasoning():
    item = stories.load("stories", "test")[0]
    assert set(stories.corruptions(dataclasses.replace(item, meta={}))) == {
        "skipped_stage",
        "swapped_stages",
        "answer_first",
        "options_first",
    }
    with pytest.raises(UserError, match="no reasoning"):
        stories.corruptions(dataclasses.replace(item, reasoning=None))


def test_distractors_only_add_sentences_and_never_part_a_spy_from_what_was_seen(items):
    for item in items[::5]:
        few, many = (stories.with_distractors(item, count) for count in (2, 8))
        added = re.compile(
            r"(?:Somewhere far off|Miles away|On a distant farm|In another town|Beyond the hills), .*?\. "
        )
        assert len(added.findall(many.story)) == 8 and set(added.findall(few.story)) < set(added.findall(many.story))
        assert dataclasses.replace(many, story=added.sub("", many.story)) == item == stories.with_distractors(item, 0)
        assert not re.search(
            r"@[^.]*(secretly|unnoticed|unseen|ndetected|covertly|balcony)", added.sub("@", many.story)
        )


def test_distractors_fit_any_english_story():
    story = 'Mr. Lee walked his dog. "Sit. Stay," he said. Ann was amused.'
    item = Question("q", story, "How did Ann feel?", ("glad", "sad"), "A")
    longer = stories.with_distractors(item, 40)
    assert "Mr. Lee" in longer.story and '"Sit. Stay,"' in longer.story and longer.story.count("dog") == 1
    assert "caws" not in longer.story and "cawed" in longer.story and longer.cluster == story
    assert stories.with_distractors(dataclasses.replace(item, story=""), 1).story
    for unfit, count in ((dataclasses.replace(item, language="zh"), 1), (item, -1), (item, 1000)):
        with pytest.raises(UserError):
            stories.with_distractors(unfit, count)
