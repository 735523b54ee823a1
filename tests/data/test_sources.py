"""Naming a source, sampling it, splitting it, and printing it."""

import argparse
import collections
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socialjax.cli import data as command
from socialjax.data import subsets
from socialjax.data.questions import Question
from socialjax.envs.questions.sources import check_trainable, fingerprint, load_questions, overlap, split_validation
from socialjax.runtime.errors import UserError


def question(number, story=None, **fields):
    return Question(str(number), story or f"故事 {number}", "Q", ("x", "y"), "A", **fields)


def write(path, questions):
    path.write_text("".join(json.dumps(q.to_json()) + "\n" for q in questions))
    return str(path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("tombnch", "Did you mean 'tombench'"),
        ("ToMBench", "Did you mean 'tombench'"),
        ("tombench:fr", "tombench:en, tombench:zh"),
        ("stories", "stories:train"),
        ("nowhere/a.csv", "no file or folder"),
        ("hf:", "hf:NAME"),
        ("tombench::story=text", "fixed columns"),
        (".::storry=text", "Did you mean 'story'"),
        (".::story", "FIELD=COLUMN"),
        (".::answer_as=1based", "Did you mean '1-based'"),
        ("tfds:a:b:c", "tfds:NAME"),
        ("", "neither"),
    ],
)
def test_unknown_sources(source, message):
    with pytest.raises(UserError, match=message):
        load_questions(source)


@pytest.mark.parametrize(
    "source",
    [
        "tombench",
        "tombench:zh",
        "tombench-hard",
        "hitom",
        "emobench",
        "motivebench",
        "tactfultom",
        "simpletom",
        "socialiqa",
        "socialiqa:dev",
        "stories:test",
        "hf:Jincenzi/ToMBench_Hard",
        "hf:allenai/SimpleToM:behavior-qa:test",
        "hf:allenai/social_i_qa:validation",
    ],
)
def test_evaluation_sets_are_not_trainable(source):
    with pytest.raises(UserError, match="evaluation only"):
        check_trainable(source)


def test_training_sets_are_trainable(tmp_path):
    mine = write(tmp_path / "tombench_style.jsonl", [question(1)])
    for source in ("socialiqa:train", "stories:train", "hf:allenai/social_i_qa:train", mine, str(tmp_path)):
        check_trainable(source)


def test_a_benchmark_folder_is_not_trainable(tmp_path, monkeypatch):
    monkeypatch.setenv("SOCIALJAX_DATA", str(tmp_path))
    (tmp_path / "simpletom").mkdir()
    for source in (write(tmp_path / "simpletom/a.jsonl", [question(1)]), tmp_path / "simpletom", tmp_path):
        with pytest.raises(UserError, match="evaluation only"):
            check_trainable(str(source))


def test_a_sample_is_spread_and_in_proportion(tmp_path):
    source = write(tmp_path / "a.jsonl", [question(n, category="ab"[n >= 300]) for n in range(400)])
    sample = load_questions(source, limit=40)
    assert collections.Counter(q.category for q in sample) == {"a": 30, "b": 10}
    assert {int(q.id) // 100 for q in sample} == {0, 1, 2, 3}
    assert len(load_questions(source, limit=999)) == 400
    with pytest.raises(UserError, match="at least 1"):
        load_questions(source, limit=0)


KEY = st.none() | st.integers(0, 30).map(str)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.tuples(KEY, KEY, KEY), min_size=10, max_size=40), st.integers(1, 20))
def test_subsets_keep_together_what_belongs_together(keys, size):
    questions = [question(n, story, group=group, cluster=cluster) for n, (story, group, cluster) in enumerate(keys)]
    sample = subsets.subsample(questions, size)
    groups = {q.group for q in sample} - {None}
    assert sample == [q for q in questions if q in sample or q.group in groups] == subsets.subsample(questions, size)
    assert 0 < len(sample) <= size or len(groups) == 1

    rest, held = subsets.hold_out(questions, size)
    assert sorted(rest + held, key=lambda q: int(q.id)) == questions and len(held) <= len(questions) / 5
    for field in ("story", "group", "cluster"):
        assert {getattr(q, field) for q in rest} & {getattr(q, field) for q in held} <= {None}


def test_split_validation(tmp_path):
    source = write(tmp_path / "a.jsonl", [question(n, f"story {n // 2}") for n in range(100)])
    sizes = [tuple(map(len, split_validation(source, size))) for size in (0, 1, 10, 500)]
    assert sizes == [(100, 0), (98, 2), (90, 10), (80, 20)]
    with pytest.raises(UserError, match="too small"):
        split_validation(write(tmp_path / "b.jsonl", [question(1)]), 10)

    train, validation = split_validation("stories:train", 6)
    assert train[0] == load_questions("stories:train", limit=2)[0]
    assert list(validation) == list(load_questions("stories:validation", limit=6))


def test_a_config_maps_the_columns(tmp_path):
    from socialjax.cli.config import load_config
    from socialjax.stages import Job, QuestionStages
    from socialjax.stages.tasks import Tasks

    def config(preset, header, row, hints, *others):
        for split in ("train", "eval"):
            (tmp_path / f"{split}.csv").write_text("\n".join([header, *(f"{split} {n};{row}" for n in range(10))]))
        fields = [f"data.{split}={tmp_path}/{split}.csv::{hints}" for split in ("train", "eval")]
        return load_config(preset, [f"--config.{field}" for field in [*fields, "eval.validation_size=2", *others]])

    hints = "story=text,question=ask,options=picks,answer=The Key,answer_as=1-based"
    mapped = config("social_r1:tiny", "text;ask;picks;The Key", "Q;x|y;1", hints)
    questions = QuestionStages(Job(mapped)).environment
    assert len(questions.tasks("train")) == 8
    assert questions.tasks("test")[0] == Question("item-1", "eval 0", "Q", ("x", "y"), "A")

    header, hints = "plot;buyer;seller;goal_1;goal_2", "situation=plot,name_1=buyer,name_2=seller"
    tasks = Tasks.from_config(config("savoir:tiny", header, "Al;Bo;Buy.;Sell.", hints))
    first = tasks.test[0].scenario
    assert len(tasks.train) == 8 and (first.situation, first.characters[1].name) == ("eval 0", "Bo")


def test_printed_records_read_back(tmp_path, capsysbinary):
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args(["stories:test", "--limit=4"]))
    (tmp_path / "a.jsonl").write_bytes(capsysbinary.readouterr().out)
    printed, original = load_questions(str(tmp_path / "a.jsonl")), load_questions("stories:test", limit=4)
    assert [json.dumps(q.to_json()) for q in printed] == [json.dumps(q.to_json()) for q in original]


def test_reading_imports_nothing_heavy():
    code = "import sys, socialjax.envs.questions.sources; assert not {'jax', 'datasets', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_overlap_sees_through_spelling(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.jsonl", "b.jsonl"):
        (tmp_path / name).touch()
    assert overlap("a.jsonl", "./a.jsonl") and overlap(str(tmp_path), "a.jsonl")
    assert not overlap("a.jsonl", "b.jsonl") and not overlap("socialiqa:train", "socialiqa:dev")


def test_a_fingerprint_follows_the_contents_alone(tmp_path, local_datasets):
    (folder := tmp_path / "set").mkdir()
    first, copy = write(folder / "a.jsonl", [question(1)]), write(tmp_path / "copy.jsonl", [question(1)])
    before = fingerprint(str(folder))
    (folder / ".hidden.jsonl").touch()
    assert fingerprint(f"{first}::id=") == fingerprint(copy) == before == fingerprint(str(folder))
    assert fingerprint(write(folder / "a.jsonl", [question(2)])) != before != fingerprint(str(folder))
    assert set(map(fingerprint, ["tombench", "stories:train", "negotiation:test", "hf:a/b", "tfds:a"])) == {None}
