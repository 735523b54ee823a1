"""What `plan` takes a run to be, on CPU devices and against real runs."""

import math

import jax
import pytest

from socialjax.api.configs import stages_of
from socialjax.cli.config import load_config
from socialjax.model import flops
from socialjax.model.policy import PolicySettings
from socialjax.model.scratch import ScratchSize
from socialjax.plan import compiler, shapes
from socialjax.plan.estimate import estimate
from socialjax.plan.published import PUBLISHED
from socialjax.plan.slices import GIB, Slice
from socialjax.runtime.errors import UserError
from socialjax.runtime.mesh import make_mesh
from socialjax.stages import Job
from socialjax.stages.running import costs
from tests.methods.negotiators import flags

# The totals of the models' safetensors files, with a tied head counted once.
WEIGHTS = {
    "Qwen/Qwen3-0.6B": 596_049_920,
    "Qwen/Qwen3-4B": 4_022_468_096,
    "Qwen/Qwen3-8B": 8_190_735_360,
    "Qwen/Qwen2.5-0.5B-Instruct": 494_032_768,
    "Qwen/Qwen2.5-7B-Instruct": 7_615_616_512,
}


def workload(spec, **fields):
    config = load_config(spec, flags(fields))
    return costs(stages_of(Job(config)))


@pytest.mark.parametrize("name", PUBLISHED)
def test_models_known_by_name_have_their_published_size(name):
    network = shapes.Models(make_mesh(), ScratchSize(2, 128, 4, 1000)).load(name, PolicySettings())
    assert sum(math.prod(x.shape) for x in jax.tree.leaves(network.variables)) == WEIGHTS[name]


def test_a_short_forward_pass_costs_twice_the_weights_for_each_token():
    name = "Qwen/Qwen3-4B"
    assert flops.forward(PUBLISHED[name], [(3, 16)], logits=48) == pytest.approx(2 * 48 * WEIGHTS[name], rel=1e-3)


@pytest.mark.parametrize(
    ("spec", "fields"),
    [
        ("social_r1:tiny", {"judge.model": "scratch", "reward.structure": "judge", "grpo.beta": 0.04}),
        ("savoir:tiny", {"model.scratch.width": 2048, "model.scratch.layers": 2, "model.scratch.heads": 16}),
        ("tsr:tiny", {"model.lora_rank": 2}),
    ],
)
def test_the_real_programs_accept_the_planned_arguments(spec, fields):
    calls = [call for stage in workload(spec, **fields) for call in stage.calls]
    assert {"gradient", "optimiser step"} < {call.name for call in calls}
    assert all(jax.tree.leaves(call.program.eval_shape(*call.arguments)) for call in calls)


def test_training_holds_weights_two_moments_gradients_and_a_reference():
    result = estimate(workload("social_r1:qwen3-4b", **{"model.dtype": "bfloat16"}), Slice.named("v5e-1"))
    worst, size = max(result["programs"], key=lambda one: one["bytes"]), WEIGHTS["Qwen/Qwen3-4B"]
    expected = {"policy": 4, "optimiser": 8, "gradients": 4, "reference": 2, "reward model": 2}
    gradient = next(one for one in result["programs"] if (one["stage"], one["name"]) == ("grpo", "gradient"))
    assert {name: gradient["parts"][name] / size for name in expected} == pytest.approx(expected, rel=0.1)
    assert result["peak_bytes"] == worst["bytes"] and result["lower_bound"] and not result["fits"]
    assert any("lora_rank" in line for line in result["advice"]) and "larger slice" in result["advice"][0]
    assert {count["name"]: count["rollouts"] for count in result["counts"]}["grpo"] == 600 * 32 * 5


def test_working_memory_decides_and_compiling_stops_at_the_first_program_too_large(monkeypatch):
    small, tpu, compiled = workload("savoir:tiny"), Slice.named("v5litepod-1"), []
    for working, fits in [(15 * GIB, True), (16 * GIB, False)]:
        compiled.clear()
        monkeypatch.setattr(compiler, "measure", lambda *_, size=working: compiled.append(1) or compiler.Working(size))
        result = estimate(small, tpu)
        assert (result["fits"], result["lower_bound"], bool(result["advice"])) == (fits, not fits, not fits)
        assert result["peak_bytes"] > working and (len(compiled) > 1) == fits


def test_a_judge_on_a_server_takes_no_memory_and_as_many_calls():
    local = workload("savoir:qwen2.5-7b", **{"partner.model": ""})
    served = workload("savoir:qwen2.5-7b", **{"partner.model": "", "judge.url": "http://127.0.0.1:1/v1"})
    assert [cost[3:] for cost in local] == [cost[3:] for cost in served] and sum(cost.judge_calls for cost in local)
    assert local[-1].resident["judge"] and not served[-1].resident["judge"]


def test_an_unknown_slice_is_refused_with_a_suggestion():
    with pytest.raises(UserError, match="no slice 'v5e-17'.*v5e-1"):
        Slice.named("v5e-17")
