import numpy as np
import pytest

from socialjax.report import formats
from socialjax.report.comparison import compare
from socialjax.report.notebook import in_this_process as show
from tests.report.folders import evaluated, records, talk, trained

RISING, FLAT, FALLING = np.linspace(0, 1, 12), np.full(12, 0.5), np.linspace(1, 0, 12)
PEAKED = np.concatenate([RISING[::2], FALLING[::2]])


def alarms(*folders):
    return [alarm for row in compare(folders).rows for alarm in row.alarms]


def steps(rewards, scores):
    return [{"reward": x, "validation/accuracy": y} for x, y in zip(rewards.tolist(), scores.tolist(), strict=True)]


@pytest.mark.parametrize("finished", ["01", ""])
@pytest.mark.parametrize(
    ("rewards", "scores", "start"),
    [(RISING, FALLING, 1), (RISING, PEAKED, 7), (RISING, RISING, None), (RISING, FLAT, None), (FALLING, FALLING, None)],
)
def test_a_reward_that_rises_while_validation_falls(tmp_path, rewards, scores, start, finished):
    trained(tmp_path, records("01"), records(finished), steps(rewards, scores))
    expected = f"from step {start} to 12 the training reward rose while the accuracy in validation fell"
    assert alarms(tmp_path) == [expected] * bool(start)


def test_a_reward_that_rises_while_the_test_score_falls(tmp_path):
    trained(tmp_path, records("1" * 18), records("01" * 9), steps(RISING, FLAT))
    assert "on the test set fell" in alarms(tmp_path)[0] and '<li class="alarm">' in show(tmp_path)._repr_html_()
    assert all("on the test set fell" in formats.written(compare([tmp_path]), name) for name in formats.SUFFIXES)


def test_noise_in_validation_is_seldom_taken_for_a_fall(tmp_path):
    rng = np.random.default_rng(0)
    runs = (trained(tmp_path, records("01"), [], steps(RISING, rng.random(12))) for _ in range(100))
    assert sum(bool(alarms(run)) for run in runs) <= 10


@pytest.mark.parametrize(
    ("marks", "flagged"), [("0" * 20, True), ("0" * 19, False), ("0" * 18 + "11", False), ("1" * 20, False)]
)
def test_a_policy_that_gives_one_answer(tmp_path, marks, flagged):
    assert alarms(evaluated(tmp_path, records(marks))) == ["20 of its 20 answers are 'B'"] * flagged


def test_a_policy_that_says_one_thing(tmp_path):
    same = evaluated(tmp_path / "same", [talk(number, 5, words="No deal.") for number in range(20)])
    varied = evaluated(tmp_path / "varied", [talk(number, 5, words=f"{number} coins.") for number in range(20)])
    assert alarms(varied, same) == ["20 of its 20 turns are 'No deal.'"]


def test_a_long_turn_without_spaces_is_quoted(tmp_path):
    same = evaluated(tmp_path, [talk(number, 5, words="不" * 99) for number in range(20)])
    assert alarms(same) == [f"20 of its 20 turns are '{'不' * 57}...'"]
