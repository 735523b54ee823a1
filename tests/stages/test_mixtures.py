import collections

import pytest
from socialjax.configs import social_r1

from socialjax.api.configs import resolve
from socialjax.cli.config import load_config
from socialjax.data import mixtures
from socialjax.envs.questions.sources import load_questions, training_split
from socialjax.runtime.errors import UserError
from socialjax.stages.tasks import Tasks
from socialjax.training.loop import draw
from tests.envs.test_outside import AUCTION
from tests.methods.negotiators import flags


def questions(word, count):
    return [{"story": f"{word} {n}.", "question": "Who?", "options": ["Al", "Bo"], "answer": "A"} for n in range(count)]


def test_a_path_may_hold_the_signs_of_a_mixture():
    assert mixtures.parts("mix:3*c++/a*.csv + 1e0*b.csv::story=x+0*unused") == [
        ("c++/a*.csv", 0.75),
        ("b.csv::story=x", 0.25),
    ]


@pytest.mark.parametrize("source", ["mix:", "mix:a+b", "mix:0*a", "mix:2*a+-1*b", "mix:1*", "mix:1e999*a"])
def test_a_bad_mixture_is_refused(source):
    with pytest.raises(UserError, match="is not understood"):
        mixtures.parts(source)


def test_questions_are_drawn_by_weight_and_none_is_lost_or_validated_on():
    config = social_r1.get_config("tiny")
    config.data.train = [(questions("Few", 20), 3), (questions("Many", 200), 1)]
    train, validation = training_split(resolve(config).data.train, 4, "stories:test")
    drawn = collections.Counter(question.story.split()[0] for question in draw(train, 400, 1, 0))
    assert drawn["Few"] == pytest.approx(300, abs=20)
    assert sorted(question.story[0] for question in validation) == ["F", "F", "F", "M"]
    assert len({question.id for question in train}) == len({question.story for question in train}) == 216
    assert {question.story for question in train}.isdisjoint(question.story for question in validation)


def test_each_part_is_held_to_the_rules_of_training_data():
    with pytest.raises(UserError, match="evaluation only"):
        training_split("mix:1*stories:test+1*easy-stories:train", 0, "hard-stories:test")
    with pytest.raises(UserError, match="Only data.train can be a mixture"):
        load_questions("mix:1*stories:test")


def test_games_are_drawn_by_weight():
    fields = {"data.train": f"mix:1*negotiation:validation+3*{AUCTION}", "eval.validation_size": 8}
    tasks = Tasks.from_config(load_config("savoir:tiny", flags(fields)))
    starts = tasks.starts(400, has_partner=True)
    assert sum(bool(start.scenario.env_class) for start in starts) == pytest.approx(300, abs=20)
    assert len({start.id for start in starts}) == 400
    assert sorted(bool(task.scenario.env_class) for task in tasks.validation) == [False] * 2 + [True] * 6
