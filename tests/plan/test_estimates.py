"""`socialjax plan` where there is no TPU compiler."""

import argparse
import json
import subprocess
import sys

import pytest

from socialjax.cli import plan
from socialjax.cli.config import load_config
from socialjax.plan import compiler, shapes
from socialjax.plan.estimate import estimate
from socialjax.plan.slices import GIB, Slice
from tests.plan.test_workloads import WEIGHTS, workload

TPU = Slice.named("v5e-1")


@pytest.mark.slow
def test_the_command_gives_calls_flops_memory_and_hours_for_several_chips(monkeypatch, capsys):
    code = "import sys; sys.modules['libtpu'] = None; from socialjax.cli.main import main; main()"
    words = ["plan", "--config=social_r1:qwen3-8b", "--tpu=v5e-16"]
    result = json.loads(subprocess.check_output([sys.executable, "-c", code, *words, "--json"]))
    gradient = next(one for one in result["programs"] if (one["stage"], one["name"]) == ("grpo", "gradient"))
    assert gradient["parts"]["policy"] == pytest.approx(4 * WEIGHTS["Qwen/Qwen3-8B"] / 16, rel=0.01)
    assert gradient["bytes"] == pytest.approx(14.7 * GIB, rel=0.25)  # as the TPU compiler once counted
    assert result["memory_is_estimated"] and result["rollouts"] and not result["lower_bound"]
    assert result["estimated_hours"] * 3600 > result["flops"] / (16 * 197e12) > 0

    monkeypatch.setattr(plan, "plan", lambda *_: result)
    plan.run(argparse.Namespace(config="", tpu="", overrides=[], json=False))
    output = capsys.readouterr().out
    assert all(words in output for words in ("judge calls", "estimated hours", "Estimated memory", "is estimated"))


def test_hours_follow_the_steps_and_decoding_is_bound_by_the_memory():
    def grpo(steps):
        planned = workload("savoir:colab", **{"grpo.steps": steps})
        stages = {stage["name"]: stage for stage in estimate(planned, TPU, compiled=False)["stages"]}
        assert {"sft", "credit", "heads", "grpo", "validation"} <= stages.keys()
        assert all(stage["flops"] and stage["estimated_hours"] for stage in stages.values())
        return stages["grpo"]["estimated_hours"], next(one for one in planned if one.name == "grpo")

    (short, stage), (long, _) = grpo(10), grpo(30)
    assert long == pytest.approx(3 * short)
    sample = next(call for call in stage.calls if call.name == "sample")
    weights = 2 * WEIGHTS["Qwen/Qwen2.5-0.5B-Instruct"]  # read once for each token
    assert sample.streamed >= 0.99 * weights * load_config("savoir:colab").sampler.max_new_tokens


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("remat", [False, True])
def test_the_formula_is_near_what_the_compiler_assigns_on_a_cpu(remat):
    fields = {"model.scratch.layers": 8, "model.scratch.width": 256, "model.dtype": "float32", "model.remat": remat}
    [stage] = [one for one in workload("social_r1:tiny", **fields) if one.name == "grpo"]
    for call in (call for call in stage.calls if call.name in ("gradient", "read")):
        counted = compiler._compile(call.program.lower(*call.arguments), shapes.bytes_per_chip(call.arguments), TPU)
        assert 0.5 < call.working / counted.size < 2
