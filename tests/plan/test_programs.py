"""`plan` lists, stage by stage, the programs that `train` runs."""

import pytest

from experiments.planned_programs import compare, variants

# The others differ from these only in what is computed on the host. The experiment's own command compares them all.
CASES = {
    "savoir:tiny": ["full", "uniform"],
    "savoir:cpu": ["direct"],
    "tsr:tiny": ["episode_score"],
    "tsr:qwen2.5-7b": ["no_planning"],
    "social_r1:cpu": ["full"],
    "ampo:tiny": ["full"],
}


@pytest.mark.slow
@pytest.mark.parametrize(("spec", "ablation"), [(spec, name) for spec, names in CASES.items() for name in names])
def test_a_preset(tmp_path, spec, ablation):
    planned, run = compare(spec, variants(spec)[ablation], tmp_path)
    assert planned == run and "accumulate" in run["grpo"]


@pytest.mark.slow
def test_a_run_without_a_warm_start(tmp_path):
    planned, run = compare("tsr:colab", {"sft.steps": 0}, tmp_path)
    assert planned == run and "contexts" in run and "episodes" not in run
