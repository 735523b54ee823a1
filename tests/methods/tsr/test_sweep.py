import pytest

from socialjax.cli.main import main
from socialjax.runtime.files import read_json, read_lines
from tests.methods.negotiators import SMALL, flags, metrics, train


@pytest.mark.slow
def test_a_variant_that_shares_its_stages_equals_the_separate_run(tmp_path, capsys):
    fields = SMALL | {"sft.steps": 100, "sft.optimizer.learning_rate": 0.01, "sampler.temperature": 0.5}
    fields |= {"planning.contexts": 16, "planning.responses": 2, "grpo.prompts": 16, "grpo.steps": 1}
    sweep = ["sweep", "--config=tsr:tiny", f"--workdir={tmp_path / 'sweep'}", "--seeds=1", "--only=full,goal_only"]
    main([*sweep, *flags(fields)])
    logged = capsys.readouterr().err
    for stage in ("sft", "contexts", "first evaluation"):
        assert f"[goal_only, seed 0] Reusing the stage {stage} " in logged

    swept, alone = tmp_path / "sweep" / "goal_only" / "seed-0", tmp_path / "alone"
    assert train("tsr:tiny", alone, fields | {"reward.response": "goal"}) == read_json(swept / "results.json")
    assert metrics(alone) == metrics(swept) and metrics(alone, "grpo")[0]["grad_norm"] > 0
    for file in ("episodes.jsonl", "contexts.jsonl", "evals/grpo_1.jsonl"):
        assert read_lines(alone / file) == read_lines(swept / file)
