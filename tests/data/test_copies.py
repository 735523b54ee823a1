"""No run trains on a test set, or on its own evaluation questions, in whatever form they come."""

import dataclasses
import json

import pandas
import pytest

from socialjax.data import copies
from socialjax.data.questions import LETTERS, Question
from socialjax.envs.questions.sources import check_trainable, load_questions, training_split
from socialjax.runtime.errors import UserError
from tests.data.test_benchmarks import load


def mine(number):
    story = f"On day {number}, Ida hides the key in the box while Bo waits outside in the rain."
    return Question(f"q{number}", story, "Where is the key?", ("the jar", "the box", "the bag"), "B")


def right(question):
    return question.options[LETTERS.index(min(question.gold))]


def as_prompt(question):
    content = f"Read this. Story: {question.story}\nQuestion: {question.question}\nThink first."
    return {"prompt": [{"role": "user", "content": content}], "reward_model": {"ground_truth": right(question)}}


FORMS = {
    "printed": Question.to_json,
    "shuffled": lambda one: one.shuffled(5).to_json() | {"id": None},
    "retyped": lambda one: (
        {"context": " ".join(one.story.lower().split()), "question": one.question.upper()}
        | {"choices": one.options, "label": one.answer}
    ),
    "open": lambda one: {"question": f"{one.story} {one.question}", "options": [], "answer": right(one)},
    "verl": as_prompt,
}


def write(path, questions, form="printed"):
    records = [FORMS[form](question) for question in questions]
    if form == "verl":
        pandas.DataFrame(records).to_parquet(path)
    else:
        path.write_text("\n".join(map(json.dumps, records)))
    return str(path)


@pytest.mark.parametrize("source", ["tombench", "tombench:zh", "hitom", "motivebench", "socialiqa:dev", "stories:test"])
def test_a_copy_of_part_of_a_test_set_is_refused_without_its_files(tmp_path, monkeypatch, source):
    taken = (load_questions if source == "stories:test" else load)(source)[:200:40][::-1]
    monkeypatch.delenv("SOCIALJAX_DATA", raising=False)
    monkeypatch.setattr("urllib.request.urlopen", lambda *args, **kwargs: pytest.fail("went to the network"))
    for form in FORMS:
        path = write(tmp_path / "t", [mine(1), *taken, mine(2)], form)
        for check in (check_trainable, lambda path: training_split(path, 0, "easy-stories:validation")):
            with pytest.raises(UserError, match=f"holds [45] .*evaluation only.*spoil {source.partition(':')[0]}'s"):
                check(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    ["tombench", "tombench:zh", "hitom:vp", "emobench", "emobench:zh", "motivebench", "tactfultom", "socialiqa"],
)
def test_the_marks_cover_every_published_question(source):
    questions = list({question.story: question for question in load(source)}.values())
    assert copies.of_test_sets(questions) == {source.partition(":")[0]: [question.id for question in questions]}


@pytest.mark.slow
def test_socialiqa_trains_whole_beside_its_dev_split():
    questions = load("socialiqa:train")
    train, validation = training_split("socialiqa:train", 64, "socialiqa:dev")
    assert len(train) + len(validation) == 33_410 and len(validation) == 64
    assert not copies.of_test_sets(questions)


@pytest.mark.parametrize("id_", ["simpletom/behavior/1", "tombench-hard/7", "hard-stories-test-3"])
def test_a_set_without_marks_is_known_by_its_ids(tmp_path, id_):
    with pytest.raises(UserError, match="evaluation only"):
        check_trainable(write(tmp_path / "t", [dataclasses.replace(mine(1), id=id_)]))


def test_a_set_without_marks_is_known_by_its_folder(tmp_path, monkeypatch, local_datasets):
    monkeypatch.setenv("SOCIALJAX_DATA", str(tmp_path))
    (tmp_path / "tombench-hard").mkdir()
    write(tmp_path / "tombench-hard/test.jsonl", [mine(1)])
    with pytest.raises(UserError, match="spoil tombench-hard's"):
        check_trainable(write(tmp_path / "t", [mine(1), mine(2)], "shuffled"))


@pytest.mark.parametrize("form", FORMS)
def test_questions_that_are_evaluated_on_are_left_out(tmp_path, caplog, form):
    source, held_out = (
        write(tmp_path / "a", map(mine, range(20)), form),
        write(tmp_path / "b", map(mine, range(15, 30))),
    )
    train, validation = training_split(source, 3, held_out)
    kept = sorted([*train, *validation], key=load_questions(source).index)
    assert kept == load_questions(source)[:15] and len(validation) == 3
    assert f"5 of the 20 questions of {source} are also in {held_out}" in caplog.text
    with pytest.raises(UserError, match="Every question"):
        training_split(write(tmp_path / "c", map(mine, range(16, 20)), form), 0, held_out)


def test_the_same_words_with_other_options_are_another_question():
    polite = [Question("q", "", "Which is polite?", options, "A") for options in (("please", "now"), ("thanks", "no"))]
    sums = [Question("q", "", f"What is 2 {sign} 3?", (), answer) for sign, answer in ("+5", "*6")]
    assert copies.also_in([*polite, *sums], [polite[0], sums[1]]) == {0, 3}


def test_generated_stories_stay_lazy_and_apart_from_the_evaluation(tmp_path):
    train, validation = training_split(
        "stories:train", 4, write(tmp_path / "a", load_questions("stories:test", limit=9))
    )
    assert len(train) == 100_000 and not isinstance(train, list) and len(validation) == 4
    copy = write(tmp_path / "b", load_questions("stories:train", limit=3), "shuffled")
    for evaluated_on in (copy, "easy-stories:train", "stories:validation"):
        with pytest.raises(UserError, match="trains or validates on"):
            training_split("stories:train", 4, evaluated_on)
