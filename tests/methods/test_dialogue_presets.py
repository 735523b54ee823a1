"""The full-size presets, shrunk, with a small random Qwen2 and Qwen2.5's tokenizer in each role."""

import pytest

from socialjax.cli.config import load_config
from socialjax.data.episodes import to_json
from socialjax.runtime.files import read_lines, write_lines
from socialjax.stages import Job
from socialjax.stages.roles import Roles
from tests.checkpoints import random_qwen
from tests.methods.negotiators import TALK, metrics, train


@pytest.fixture(scope="module")
def shrunk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("presets")
    qwen = random_qwen(tmp_path_factory.mktemp("qwen2"), "Qwen2.5-7B-Instruct")
    for name in ("train", "eval"):
        write_lines(folder / f"{name}.jsonl", [to_json(TALK) | {"situation": f"A {name} is for sale."}])
    fields = dict.fromkeys(["model.name", "teacher.model", "partner.model", "judge.model"], qwen)
    fields |= {"data.train": folder / "train.jsonl", "data.eval": folder / "eval.jsonl", "data.max_turns": 2}
    fields |= dict.fromkeys(["episodes.count", "sft.steps", "sft.batch_size", "grpo.steps", "grpo.prompts"], 1)
    return fields | {"grpo.group_size": 2, "sampler.max_new_tokens": 3, "eval.batch_size": 1}


@pytest.mark.slow
def test_savoir(shrunk, tmp_path):
    fields = {"heads.steps": 1, "heads.batch_size": 1, "credit.rollouts": 1, "credit.batch_size": 1}
    results = train("savoir:qwen2.5-7b", tmp_path, shrunk | fields)
    assert [line["stage"] for line in metrics(tmp_path)] == ["sft", "heads", "grpo"]
    assert 0 < results["scores"]["grpo"]["dimensions"]["goal"]["both"]["mean"] < 10
    assert all(side["utterances"][0]["value"] for side in read_lines(tmp_path / "credits.jsonl"))


@pytest.mark.slow
def test_tsr(shrunk, tmp_path):
    fields = {"planning.max_new_tokens": 72, "planning.responses": 2, "planning.contexts": 1}
    results = train("tsr:qwen2.5-7b", tmp_path, shrunk | fields)
    assert [line["stage"] for line in metrics(tmp_path)] == ["sft", "grpo"]
    assert len(read_lines(tmp_path / "plans.jsonl")) == 2
    assert results["scores"]["grpo"]["turns"]["malformed"] == 2  # a random model never writes the tags


@pytest.mark.parametrize("method", ["savoir", "tsr"])
def test_colab_needs_no_judge(method):
    config = load_config(f"{method}:colab")
    assert Roles(Job(config)).judge is None and config.data.train == "negotiation:train"
