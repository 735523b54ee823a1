"""The manual's method, as one file outside the package."""

import sys

import numpy as np
import pytest
from socialjax.configs import social_r1

import socialjax
from socialjax.cli.plan import plan
from socialjax.stages import Group, QuestionStages
from tests.manual.pages import blocks
from tests.methods.negotiators import SMALL, metrics, train


@pytest.fixture
def short_turns(tmp_path):
    (tmp_path / "short_turns.py").write_text(blocks("new_method")[0].code)
    return f"{tmp_path / 'short_turns.py'}:tiny"


def test_it_trains_and_is_planned(short_turns, tmp_path, monkeypatch):
    assert train(short_turns, tmp_path / "run", SMALL)["grpo_gain"]["count"] == 8
    assert [0 < line["reward/brevity"] <= 1 for line in metrics(tmp_path / "run", "grpo")] == [True, True]
    assert "method short_turns" in (tmp_path / "run" / "report.html").read_text()
    monkeypatch.setitem(sys.modules, "libtpu", None)
    assert {"sft", "grpo"} <= {program["stage"] for program in plan(short_turns, "v5e-1")["programs"]}


@pytest.mark.slow
def test_a_method_on_questions_may_mask_what_is_learned(tmp_path):
    def method(job):
        questions = QuestionStages(job)

        def rollout(policy, step, round_, stopwatch):
            return [
                Group(group.question.id, group.prompt, group.completions, np.arange(4.0), {}, masks=masks)
                for group in questions.sample(policy, step, round_)
                for masks in [[[step == 1] * len(completion.tokens) for completion in group.completions]]
            ]

        return [questions.model(), questions.baseline(), *questions.reinforce(lambda: rollout)]

    config = social_r1.get_config("tiny")
    config.method = method
    fields = {"model.scratch.layers": 1, "model.scratch.width": 32, "sampler.max_new_tokens": 8, "grpo.steps": 2}
    config.update_from_flattened_dict(fields | {"grpo.prompts": 1, "eval.limit": 2, "eval.validation_size": 0})
    run = socialjax.train(config, tmp_path)
    assert [line["grad_norm"] > 0 for line in run.metrics] == [True, False] and "grpo_gain" in run.results
