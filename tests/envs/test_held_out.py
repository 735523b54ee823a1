import dataclasses
import json

import pytest

from socialjax.cli.config import load_config
from socialjax.data.episodes import Episode, to_json
from socialjax.envs import held_out
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import write_lines
from socialjax.stages.tasks import Tasks
from tests.methods.negotiators import BARGAIN, TALK


def tasks(tmp_path, train, test):
    for name, records in {"train": train, "eval": test}.items():
        write_lines(tmp_path / f"{name}.jsonl", records)
    overrides = [f"--config.data.{name}={tmp_path / name}.jsonl" for name in ("train", "eval")]
    return Tasks.from_config(load_config("tsr:tiny", overrides))


def test_the_marks_are_those_of_the_benchmark_and_of_no_training_scenario(published):
    assert {
        mark for one in published("sotopia:all") for mark in held_out.benchmark_marks(one.scenario)
    } == held_out.SOTOPIA
    held_out.check_trainable(published("sotopia-pi"), "sotopia-pi")


@pytest.mark.parametrize("source", ["sotopia:hard", "sotopia-episodes"])
def test_a_copy_of_the_benchmark_is_refused_without_its_files(published, tmp_path, monkeypatch, source):
    copied = published(source)[3].scenario
    monkeypatch.delenv("SOCIALJAX_DATA")
    bare = to_json(dataclasses.replace(copied, id="mine", cluster=""))
    renamed = json.loads(json.dumps(bare).replace(copied.characters[0].name.split()[0], "Quentin"))
    for record in (to_json(copied), renamed, to_json(copied) | {"situation": "Reworded."}):
        with pytest.raises(UserError, match=r"1 of its 2 records.*evaluation only"):
            tasks(tmp_path, [to_json(TALK), record], [to_json(BARGAIN)])


def test_a_scenario_that_is_evaluated_is_refused_under_other_names_seats_and_spelling(tmp_path):
    people = [dataclasses.replace(one, name=name) for one, name in zip(BARGAIN.characters, ("Cy", "Di"), strict=True)]
    copy = dataclasses.replace(BARGAIN, id="x", situation=BARGAIN.situation.upper(), characters=tuple(people[::-1]))
    with pytest.raises(UserError, match=r"holds scenarios of .*eval.jsonl \(1 of its 2 records, such as 'x'\)"):
        tasks(tmp_path, [to_json(TALK), to_json(copy)], [to_json(BARGAIN)])
    other = dataclasses.replace(copy, items={"tea": 3, "rice": 2})
    assert tasks(tmp_path, [to_json(other)], [to_json(BARGAIN)]).train == [Episode("x", other)]


def test_chat_logs_overlap_by_their_words(tmp_path):
    first, second = ({"messages": [{"role": "user", "content": text}]} for text in ("Hi.", "Hello."))
    assert len(tasks(tmp_path, [first], [second]).train) == 1
    with pytest.raises(UserError, match="holds scenarios of"):
        tasks(tmp_path, [second, first], [first])


def test_training_needs_the_points_of_no_deal(tmp_path):
    with pytest.raises(UserError, match="empty walk_away"):
        tasks(tmp_path, [to_json(BARGAIN) | {"walk_away": None}], [to_json(TALK)])
