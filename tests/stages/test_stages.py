"""What follows from a stage's description: the order of work, resuming, sharing and the dry run."""

import json
import random

import pytest

import socialjax
from socialjax.cli.config import load_config
from socialjax.cli.main import main
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_lines
from socialjax.runtime.resumable import work_through
from socialjax.stages import Stage
from socialjax.stages.stage import independent_fields
from tests.methods.negotiators import SMALL, flags, train

METHOD = """
from socialjax.configs.common import base_config
from socialjax.runtime.files import read_json, write_json
from socialjax.stages import Stage

def sums(job):
    def stage(name, reads=()):
        def run(*inputs):
            if not (path := job.folder / f"{name}.json").exists():
                write_json(path, {"sum": job.config.terms[name] + sum(inputs), "made_in": job.folder.name})
            job.results[name] = read_json(path)
            return job.results[name]["sum"]
        return Stage(name, run, reads, name, [f"terms.{name}"], [f"{name}.json"])
    return [stage("a"), stage("b", ["a"]), stage("c", ["a"]), stage("d", ["b", "c"])]

def get_config(preset):
    config = base_config(sums)
    config.data, config.terms = {"max_prompt_tokens": 1}, dict.fromkeys("abcd", 1)
    config.model.name = "scratch"
    return config
"""


@pytest.fixture
def sums(tmp_path):
    (tmp_path / "sums.py").write_text(METHOD)
    return lambda name, **fields: train(f"{tmp_path / 'sums.py'}:any", tmp_path / name, fields)


@pytest.mark.parametrize(("changed", "redone"), [("a", "abcd"), ("b", "bd"), ("c", "cd"), ("d", "d")])
def test_only_what_follows_from_a_changed_setting_is_done_again(sums, tmp_path, changed, redone):
    sums("first")
    alone, shared = (
        sums("alone", **{f"terms.{changed}": 5}),
        sums("new", reuse=tmp_path / "first", **{f"terms.{changed}": 5}),
    )
    assert "".join(name for name in "abcd" if shared[name]["made_in"] == "new") == redone
    assert [shared[name]["sum"] for name in "abcd"] == [alone[name]["sum"] for name in "abcd"]


def test_a_setting_may_change_until_something_follows_from_it(sums, tmp_path, capsys):
    sums("run")
    for name in "bd":
        (tmp_path / "run" / f"{name}.json").unlink()
    assert sums("run", **{"terms.b": 2})["d"]["sum"] == 1 + 3 + 2
    for fields in ({"terms.b": 3}, {"terms.b": 2, "seed": 1}):
        with pytest.raises(SystemExit, match="2"):
            sums("run", **fields)
    assert "terms.b: 2 -> 3" in capsys.readouterr().err


def test_a_field_is_independent_exactly_if_no_path_leads_from_it():
    rng = random.Random(0)
    for _ in range(50):
        reads = [[str(other) for other in range(index) if rng.random() < 0.3] for index in range(6)]
        stages = [Stage(str(index), print, own, str(index), [f"f{index}"]) for index, own in enumerate(reads)]
        reached = {"5"}
        for index in reversed(range(6)):
            reached |= set(reads[index]) if str(index) in reached else set()
        fields = [f"f{index}" for index in range(7)]
        assert independent_fields(stages, ["5"], fields) == [f"f{n}" for n in range(6) if str(n) not in reached]


def test_no_stage_can_claim_the_seed_or_every_field():
    stages = [Stage("early", print, makes="x"), Stage("late", print, ["x"], settings=["seed", "sampler.*", "mine"])]
    assert independent_fields(stages, ["early"], ["seed", "sampler.top_k", "mine"]) == ["mine"]
    with pytest.raises(UserError, match="must be a list"):
        Stage("late", print, settings="mine.*")


def test_a_stage_that_reads_what_nobody_makes_is_refused(tmp_path):
    config = load_config("tsr:tiny")
    config.method = lambda job: [Stage("late", print, ["policy"])]
    with pytest.raises(UserError, match="reads 'policy', which no stage before it makes"):
        socialjax.train(config, tmp_path)


def dry_run(capsys, *words):
    capsys.readouterr()
    main(["train", "--dry_run", *words])
    config, end = json.JSONDecoder().raw_decode(output := capsys.readouterr().out)
    rows = [line.strip().split("   ", 1) for line in output[end:].splitlines() if "   " in line.strip()][1:]
    return config, {name: state.strip() for name, state in rows}


def test_a_dry_run_says_what_is_left_and_writes_nothing(sums, tmp_path, capsys):
    words = [f"--config={tmp_path / 'sums.py'}:any", f"--workdir={tmp_path / 'run'}", "--config.terms.c=7"]
    sums("first")
    config, states = dry_run(capsys, *words, f"--config.reuse={tmp_path / 'first'}")
    copied = f"copy from {tmp_path / 'first'}"
    assert config["terms"]["c"] == 7 and states == {"a": copied, "b": copied, "c": "run", "d": "run"}
    assert not (tmp_path / "run").exists()
    sums("run", **{"terms.c": 7})
    assert set(dry_run(capsys, *words)[1].values()) == {"done"}
    with pytest.raises(SystemExit, match="2"):
        dry_run(capsys, *words[:2])


def test_a_dry_run_lists_only_the_stages_that_a_config_has(tmp_path, capsys):
    _, states = dry_run(capsys, "--config=tsr:tiny", f"--workdir={tmp_path}", *flags({"sft.steps": 0, "grpo.steps": 0}))
    assert list(states) == ["episodes", "model", "first evaluation", "results"]


def test_work_is_saved_by_the_batch_and_a_failure_is_tried_again(tmp_path):
    path, batches = tmp_path / "squares.jsonl", []

    def squares(failing):
        def work(batch):
            batches.append(batch)
            return [None if number == failing else number**2 for number in batch]

        done = {line["id"]: line["square"] for line in read_lines(path)}
        items = {str(number): number for number in (1, 3, 5, 2, 4)}
        return work_through(
            items, done, work, 2, path, lambda id_, x: x and {"id": id_, "square": x}, kind=lambda n: n % 2
        )

    assert squares(failing=3)["3"] is None and batches == [[1, 3], [5], [2, 4]]
    assert sorted(squares(failing=0).values()) == [1, 4, 9, 16, 25] and batches[3:] == [[3]]


@pytest.mark.slow
def test_a_run_is_the_model_of_another_which_outlives_it(tmp_path):
    from tests.released.record import logits

    fields = SMALL | {"planning.enabled": False, "reward.response": "goal", "grpo.steps": 0}
    train("tsr:tiny", tmp_path / "first", fields)
    expected = logits(tmp_path / "first")
    still = {"model.name": tmp_path / "first", "model.lora_rank": 2, "sft.optimizer.learning_rate": 0.0}
    train("tsr:tiny", tmp_path / "second", fields | still)
    (tmp_path / "first").rename(tmp_path / "gone")
    train("tsr:tiny", tmp_path / "second", fields | still)
    assert logits(tmp_path / "second") == pytest.approx(expected, abs=1e-5)
