"""Training and evaluating from a script, held to what the commands give for the same data in files."""

import dataclasses

import datasets
import numpy as np
import pandas
import pytest
from socialjax.configs import savoir, social_r1

import socialjax
from socialjax.api.configs import resolve, source_name
from socialjax.cli.config import load_config
from socialjax.cli.main import main
from socialjax.envs.questions.sources import load_questions
from socialjax.runtime.files import write_lines
from tests.mock_server import MockServer

QUESTIONS = [
    {"story": f"Al has {a}. Bo has {b}.", "question": "Who has more?", "options": ["Al", "Bo"], "answer": "AB"[b > a]}
    for a in range(5)
    for b in range(5)
    if a != b
]
SMALL = {
    **{"model.scratch.layers": 1, "model.scratch.width": 32, "sft.steps": 60, "reward.weights.content": 0.0},
    **{"grpo.steps": 2, "grpo.prompts": 2, "eval.validation_size": 0, "eval.batch_size": 4},
}


def config_with(reward):
    config = social_r1.get_config("tiny")
    config.update_from_flattened_dict(SMALL)
    config.data.train, config.data.eval, config.reward.custom = QUESTIONS[4:], QUESTIONS[:4], reward
    return config


def words(sample):
    return len(sample.reasoning.split()) / 100


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return socialjax.train(config_with(words), tmp_path_factory.mktemp("python") / "run")


def test_a_list_and_a_function_train_as_their_files_do(run, tmp_path):
    write_lines(tmp_path / "train.jsonl", QUESTIONS[4:])
    write_lines(tmp_path / "eval.jsonl", QUESTIONS[:4])
    (tmp_path / "mine.py").write_text("def words(sample):\n    return len(sample.reasoning.split()) / 100\n")
    fields = SMALL | {f"data.{name}": tmp_path / f"{name}.jsonl" for name in ("train", "eval")}
    flags = [f"--config.{name}={value}" for name, value in fields.items()]
    flags.append(f"--config.reward.custom={tmp_path}/mine.py:words")
    main(["train", "--config=social_r1:tiny", f"--workdir={tmp_path / 'run'}", *flags])
    command = socialjax.Run(tmp_path / "run")
    assert run.rollouts == command.rollouts and run.results["scores"] == command.results["scores"]
    assert any(sample["custom"] for sample in run.rollouts) and (run.folder / "report.html").exists()


def test_a_run_loads_into_pandas(run):
    assert pandas.DataFrame(run.metrics).stage.value_counts().to_dict() == {"sft": 60, "grpo": 2}
    assert pandas.DataFrame(run.rollouts).groupby("step").size().to_dict() == {1: 8, 2: 8}
    scored = pandas.DataFrame(run.records).groupby("evaluation").size().to_dict()
    assert scored == {"base": 4, "warm_start": 4, "grpo_2": 4}


def test_the_same_script_resumes_and_a_changed_one_is_refused(run):
    config, before = config_with(words), run.metrics
    assert socialjax.train(config, run).metrics == before
    assert config.reward.custom is words and config.data.eval == QUESTIONS[:4]
    with pytest.raises(socialjax.UserError, match="other settings.*reward.custom"):
        socialjax.train(config_with(lambda sample: 1.0), run)
    config.data.train = QUESTIONS[5:]
    with pytest.raises(socialjax.UserError, match="other settings.*data.train"):
        socialjax.train(config, run)


def test_evaluate_gives_the_runs_own_score_and_the_command_resumes_it(run, tmp_path):
    write_lines(tmp_path / "eval.jsonl", QUESTIONS[:4])
    done = socialjax.evaluate(model=run, data=tmp_path / "eval.jsonl", workdir=tmp_path / "e", batch_size=4)
    trained = {record["id"]: record["text"] for record in run.records if record["evaluation"] == "grpo_2"}
    assert {record["id"]: record["text"] for record in done.records} == trained
    config = done.config
    main(["eval", f"--model={run}", f"--data={tmp_path / 'eval.jsonl'}", f"--workdir={done}", "--batch_size=4"])
    assert done.config == config


def test_keywords_take_pythons_own_types(tmp_path):
    sent = []
    with MockServer(lambda body: sent.append(body) or "<answer>Bo</answer>") as server:
        flags = {"url": server.url, "extra": {"user": "me"}, "shuffle_options": True, "analyse": False, "limit": None}
        done = socialjax.evaluate("m", data=QUESTIONS, workdir=tmp_path, **flags)
    assert done.results["scores"]["accuracy"]["mean"] == 0.5 and done.config["shuffle_options"]
    assert [body["user"] for body in sent] == ["me"] * 20


def test_scenarios_in_a_list_are_played(tmp_path):
    people = [{"name": name, "goal": "Get tea.", "values": {"tea": 2}} for name in ("Al", "Bo")]
    scenarios = [{"situation": "Tea is short.", "items": {"tea": 4}, "characters": people}]
    done = socialjax.evaluate("script:fair", data=scenarios, workdir=tmp_path, partner_model="script:fair")
    assert [[seat["points"] for seat in episode["scores"]] for episode in done.records] == [[4, 4]] * 2


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        pandas.DataFrame,
        datasets.Dataset.from_list,
        lambda records: datasets.Dataset.from_list(records).with_format("numpy"),
        lambda records: datasets.Dataset.from_list(records).to_pandas(),
        lambda records: [record | {"options": np.array(record["options"])} for record in records],
        lambda records: load_questions(source_name(records, "data")),
    ],
)
def test_every_container_reads_like_the_file(convert, tmp_path):
    records = [record | {"category": "sums" if index else None} for index, record in enumerate(QUESTIONS)]
    write_lines(tmp_path / "file.jsonl", records)
    read, expected = map(load_questions, (source_name(convert(records), "data"), str(tmp_path / "file.jsonl")))
    assert list(map(dataclasses.asdict, read)) == list(map(dataclasses.asdict, expected))


def test_a_list_is_copied_when_it_is_given():
    records = [dict(QUESTIONS[0], options=["Al", "Bo"])]
    name = source_name(records, "data")
    records[0]["options"].reverse()
    assert load_questions(name)[0].options == ("Al", "Bo") and source_name(records, "data") != name


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("data.train", [], "data.train holds no records"),
        ("data.train", ["Who has more?"], "data.train, index 0: not a record"),
        ("data.train", [*QUESTIONS[4:], QUESTIONS[5] | {"answer": "Cy"}], "data.train, index 16"),
        ("data.train", [QUESTIONS[5] | {"options": {"Al", "Bo"}}], "index 0: a value is of type set"),
        ("data.train", iter(QUESTIONS), "data.train is of type list_iterator"),
        ("data.train", QUESTIONS[:4], "trains or validates on"),
        ("data.train", list(load_questions("stories:test", limit=30)), "evaluation only"),
        ("data.eval", datasets.DatasetDict(test=datasets.Dataset.from_list(QUESTIONS)), "one split"),
        ("data.eval", "<records 0123>", "given from Python"),
        ("reward.custom", 3, "reward.custom is of type int"),
        ("reward.custom", "<function 0123>:words", "given from Python"),
        ("grpo.group_size", 10**6, "the limit is 4096"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(field, value, message, tmp_path):
    config = config_with("")
    config.update_from_flattened_dict({field: value})
    with pytest.raises(socialjax.UserError, match=message):
        socialjax.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [({"limt": 3}, "Did you mean 'limit'"), ({"limit": "few"}, "invalid int"), ({"max_turns": 3}, "not for questions")],
)
def test_a_wrong_keyword_is_a_user_error(flags, message, tmp_path):
    with pytest.raises(socialjax.UserError, match=message):
        socialjax.evaluate("m", data=QUESTIONS, workdir=tmp_path, **flags)


def test_a_run_or_a_path_stands_for_its_folder(tmp_path):
    config = social_r1.get_config("tiny")
    config.model.name, config.reuse, config.heads.load = tmp_path / "a", tmp_path / "b", tmp_path / "c"
    resolve(config)
    assert [config.model.name, config.reuse, config.heads.load] == [str(tmp_path / name) for name in "abc"]


def test_a_config_file_may_hold_objects_and_an_override_replaces_them(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from socialjax.configs import social_r1\n"
        "def get_config(preset):\n"
        "    config = social_r1.get_config(preset)\n"
        f"    config.data.train = config.data.eval = {QUESTIONS}\n"
        "    config.reward.custom = lambda sample: 1\n"
        "    return config\n"
    )
    first, second = (load_config(f"{tmp_path}/mine.py:tiny", ["--config.data.eval=none"]) for _ in range(2))
    assert first.to_dict() == second.to_dict() and first.data.eval == "none"
    assert len(load_questions(first.data.train)) == 20


def test_a_dialogue_method_takes_a_list(tmp_path):
    config = savoir.get_config("tiny")
    config.data.train = QUESTIONS
    with pytest.raises(socialjax.UserError, match="data.train, index 0"):
        socialjax.train(config, tmp_path)
