import math

import numpy as np
import pytest

from socialjax.cli.config import load_config
from socialjax.data.questions import Question
from socialjax.engine.requests import Completion
from socialjax.envs.questions.answers import read_reply
from socialjax.methods.social_r1.rewards import Curriculum, LengthWindow, combine, repetition, score_terms
from socialjax.methods.social_r1.settings import Settings
from socialjax.methods.social_r1.structure import structure_by_rule
from socialjax.runtime.errors import UserError
from socialjax.stages import Sample
from socialjax.training.groups import Group, describe

QUESTION = Question("q", "Ann leaves. Bo moves her key to the bag.", "Where will Ann look?", ("bag", "box"), "B")
CUES = "Cues: Ann left before Bo moved the key."
INTERPRETATION = "Interpretation: She believes that it is still in the box."
GOAL = "Goal: She wants her key back."
RESPONSE = "Response: She will look in the box, so the answer is B."
SOUND = "\n".join([CUES, INTERPRETATION, GOAL, RESPONSE])

WINDOW = LengthWindow(min_tokens=20, max_tokens=200, falloff=10, free_repetition=0.1, repetition_slope=8)
WEIGHTS = {"outcome": 2.0, "structure": 1.0, "content": 1.0, "length": 1.0, "custom": 1.0}
TERMS = {"format": 1.0, "outcome": 1.0, "structure": 0.5, "content": 0.25, "length": 0.8}
STRUCTURE = {"structure": lambda samples: [structure_by_rule(sample.reasoning) for sample in samples]}


def reply(reasoning=SOUND, answer="B", after=""):
    """A sample whose tokens are its words."""
    text = f"<thinking> {reasoning} </thinking> <answer>{answer}</answer>{after}"
    words, read = text.split(), read_reply(text, QUESTION.options, "thinking")
    return Sample(QUESTION, text, list(map(words.index, words)), read.reasoning, read.choice, read.well_formed)


def rewards(*samples, tau=1.0, others=STRUCTURE):
    return combine(score_terms(samples, WINDOW, others), WEIGHTS, tau)


def total(terms, weights, tau=0.5):
    return combine({name: np.array([value]) for name, value in (TERMS | terms).items()}, WEIGHTS | weights, tau).item()


@pytest.mark.parametrize(
    ("terms", "weights", "tau", "expected"),
    [
        ({}, {}, 0, 2 * 0.8),
        ({}, {}, 0.5, (2 + 0.5 * 0.75) * 0.8),
        ({}, {}, 1, 2.75 * 0.8),
        ({"outcome": 0.0}, {}, 1, 0.75 * 0.8),
        ({"format": 0.0}, {}, 1, 0),
        ({}, {"outcome": 3, "structure": 2, "content": 4, "length": 2}, 0.5, (3 + 0.5 * 2) * 0.64),
        ({"custom": -0.5}, {"custom": 2}, 0, (2 - 1) * 0.8),
    ],
)
def test_the_formula(terms, weights, tau, expected):
    assert total(terms, weights, tau) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "expected"), [("outcome", 0.3), ("structure", 1.7), ("content", 1.8), ("length", 2.375)]
)
def test_a_weight_of_0_turns_its_term_off_whatever_it_says(name, expected):
    for value in (0.0, 1.0, math.nan):
        assert total({name: value}, {name: 0}) == pytest.approx(expected)


def test_a_failed_term_makes_the_reward_missing_only_where_it_counts():
    failing = {"content": lambda samples: [math.nan, 1.0]}
    samples = reply(), reply(after="<answer>A</answer>"), reply()
    np.testing.assert_array_equal(rewards(*samples, others=failing), [math.nan, 0, 3])
    np.testing.assert_array_equal(rewards(*samples, others=failing, tau=0), [2, 0, 2])


def test_costly_terms_are_not_asked_about_malformed_replies():
    assert rewards(reply(after="</thinking>"), others={"content": lambda samples: pytest.fail("asked")}) == [0]


def test_whole_replies():
    doubled = [reply(after=f"<answer>{letter}</answer>") for letter in "AB"]
    assert rewards(reply(), reply(answer="A"), reply(answer="A, B"), *doubled).tolist() == [3, 1, 1, 0, 0]


@pytest.mark.parametrize("tau", [0, 0.5, 1])
@pytest.mark.parametrize(
    "reasoning", ["", "Cues:\nInterpretation:\nGoal:\nResponse:", "very " * 50, f"{SOUND}\n{SOUND}", f"{CUES}\n" * 6]
)
def test_an_empty_or_repeated_reasoning_scores_below_a_sound_one(reasoning, tau):
    sound, gamed = rewards(reply(), reply(reasoning), tau=tau)
    assert gamed < sound


@pytest.mark.parametrize(
    ("tokens", "share"), [([1, 2, 1, 2, 1, 2], 1 / 3), ([7] * 13, 0.9), ([1, 2, 3, 4, 5], 0), ([1, 1, 1], 0), ([], 0)]
)
def test_repetition_is_the_share_of_repeated_4_grams(tokens, share):
    assert repetition(tokens) == pytest.approx(share)


def test_chatter_after_the_answer_does_not_reach_the_length_window():
    chatter = " ".join(f"word{number}" for number in range(450))
    padded, reasoned = reply("", after=chatter), reply(chatter)
    lengths = score_terms([padded, reasoned], LengthWindow(400, 2500, 200, 0.1, 8), {})["length"]
    assert lengths[0] < 0.2 and lengths[1] == 1


def test_the_length_reward_at_full_size():
    window = Settings.from_config(load_config("social_r1:qwen3-4b")).window
    scores = [window.reward(range(length)) for length in (0, 200, 400, 2500, 2600)]
    assert scores == pytest.approx(np.exp([-2, -1, 0, 0, -0.5]))
    assert window.reward([*range(900), *range(103)]) == pytest.approx(1)  # 100 of 1,000 4-grams repeat
    assert window.reward([*range(650), *range(353)]) == pytest.approx(math.exp(-8 * 0.25))


def test_an_impossible_window_is_refused():
    config = load_config("social_r1:tiny", ["--config.reward.length.min_tokens=1000"])
    with pytest.raises(UserError, match="min_tokens <= max_tokens"):
        Settings.from_config(config)


def test_the_curriculum_is_linear_and_then_stays():
    assert [Curriculum(0, 1, steps=4)(step) for step in (1, 2, 3, 5, 100)] == [0, 0.25, 0.5, 1, 1]
    assert Curriculum(0.2, 0.6, steps=4)(3) == pytest.approx(0.4)
    assert Curriculum(0, 0.7, steps=0)(1) == 0.7


@pytest.mark.parametrize(
    ("lines", "score"),
    [
        pytest.param([SOUND], 1, id="sound"),
        pytest.param([SOUND.replace("\n", " ")], 1, id="one line"),
        pytest.param([f"1. **{line.lower().replace(':', ':**')}" for line in SOUND.split("\n")], 1, id="markdown"),
        pytest.param(["Cues: A friend has no option a stranger has.", INTERPRETATION, GOAL, RESPONSE], 1, id="article"),
        pytest.param([CUES, GOAL, RESPONSE], 0.75, id="skipped"),
        pytest.param([CUES, INTERPRETATION, "Goal:", RESPONSE], 0.75, id="empty stage"),
        pytest.param([INTERPRETATION, CUES, GOAL, RESPONSE], 0.75, id="swapped"),
        pytest.param(["Response: She looks there.", GOAL, INTERPRETATION, CUES], 0.25, id="reversed"),
        pytest.param(["The answer is B.", SOUND], 0.5, id="answer first"),
        pytest.param([f"{CUES} Option B fits.", INTERPRETATION, GOAL, RESPONSE], 0.5, id="leans on the options"),
        pytest.param([RESPONSE, CUES, INTERPRETATION, GOAL], 0.375, id="answer first, under its label"),
        pytest.param(["Response: The answer is B.", SOUND], 0.4, id="answer first, and again last"),
        pytest.param(["Cues:", "Interpretation:", "Goal:", "Response:"], 0, id="bare labels"),
        pytest.param([f"{line.split()[0]} the same words" for line in SOUND.split("\n")], 0, id="one text for all"),
        pytest.param([SOUND, SOUND], 0, id="twice"),
        pytest.param([CUES, "Cues: Bo stayed.", INTERPRETATION, GOAL, RESPONSE], 0.8, id="a label twice"),
        pytest.param(["She will look in the box."], 0, id="no labels"),
        pytest.param([], 0, id="empty"),
    ],
)
def test_the_structure_rule(lines, score):
    assert structure_by_rule("\n".join(lines)) == pytest.approx(score)


def test_a_terms_mean_counts_only_the_samples_that_it_scored():
    samples = [reply()] * 3 + [reply(after="<answer>A</answer>")] * 2
    terms = score_terms(samples, WINDOW, {"custom": lambda scored: [1.0] * len(scored)})
    totals = combine(terms, WEIGHTS, 1.0)
    metrics = describe([Group("q", [1], [Completion([1], [0.0], False)] * 5, totals, terms)])
    assert (metrics["reward/custom"], metrics["reward/format"], metrics["missing_rewards"]) == (1, 0.6, 0)
    assert list(totals) == [3, 3, 3, 0, 0]
