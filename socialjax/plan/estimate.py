"""From the costs of a run to its peak memory on a slice, its hours, and what to change if it does not fit.

Each program takes the longer of two times: its arithmetic at 30% of the slice's peak rate and, while it samples,
reading its weights and caches at half the memory's bandwidth. Both shares are assumptions.

The hours leave out `data.eval`, DAPO's further rollouts, compiling, checkpoints and waiting for servers. The memory
leaves out loading, checkpoints and the host's. No tokenizer is read, so a judge's instructions count as 512 tokens, and
scenarios on a hub as SOTOPIA's.

Social-R1's test prompts are taken to be within `data.max_prompt_tokens`, which a run does not enforce. In `--json`,
`peak_bytes` and `capacity_bytes` are per chip. `rollouts` and `judge_calls` are upper bounds, to which `per_test_item`
adds for each item of `data.eval`.
"""

import functools
from collections.abc import Sequence
from typing import Any

from socialjax.model.decoder import Decoder
from socialjax.plan import compiler, shapes
from socialjax.plan.costs import Call, Cost
from socialjax.plan.slices import Slice

WORKING = "working memory"

_REMEDIES = {
    "optimiser": "Train an adapter (model.lora_rank, heads.lora_rank): its gradients and optimiser state are small.",
    "reference": "With grpo.beta=0 no reference is kept.",
    **{role: f"Put the {role} on a server ({role}.url)." for role in ("judge", "partner", "teacher")},
    "reward model": "Name a smaller heads.model.",
}
_WORTH_SAYING = 0.1  # of the capacity
# Assumed, not measured: the shares of a chip's peak rates that matrix products and decoding reach.
COMPUTE_SHARE, BANDWIDTH_SHARE = 0.3, 0.5


def estimate(costs: Sequence[Cost], tpu: Slice, *, compiled: bool = True) -> dict[str, Any]:
    """Compiling is slow, so it stops once the run is known not to fit. The peak is then a lower bound.

    Unless `compiled`, each program's working memory comes from a formula.
    """
    pairs, capacity = [(stage, call) for stage in costs for call in stage.calls], tpu.chip.capacity
    calls, programs = [call for _, call in pairs], [_row(stage, call) for stage, call in pairs]
    measure = functools.cache(lambda call: compiler.measure(call, tpu))
    for call, row in sorted(zip(calls, programs, strict=True), key=lambda pair: -pair[1]["bytes"]):
        if compiled and any(program["bytes"] > capacity for program in programs):
            break
        working = measure(compiler.largest_like(call, calls)) if compiled else compiler.Working(round(call.working))
        row["parts"][WORKING] += working.size
        row.update(bytes=row["bytes"] + working.size, lower_bound=working.refused)
    peak = max(row["bytes"] for row in programs)
    flops = sum(call.flops for stage, call in pairs if stage.name == "grpo")
    timed = [_timed(stage, tpu) for stage in costs if stage.steps and stage.calls]
    return {
        "tpu": tpu.name,
        "memory_is_estimated": not compiled,
        "fits": peak <= capacity,
        "peak_bytes": peak,
        "capacity_bytes": capacity,
        "lower_bound": any(row["lower_bound"] for row in programs),
        "advice": _advice(calls, programs, peak, tpu) if peak > capacity else [],
        "flops_per_step": flops,
        "seconds_per_step_at_peak": flops / (tpu.chips * tpu.chip.flops),
        "flops": sum(stage["flops"] for stage in timed),
        "estimated_hours": sum(stage["estimated_hours"] for stage in timed),
        "stages": timed,
        **_counts([cost for cost in costs if not cost.per_test_item]),
        "counts": [
            {"name": cost.name, **_counts([cost])}
            for cost in costs
            if (cost.rollouts or cost.judge_calls) and not cost.per_test_item
        ],
        "per_test_item": _counts([cost for cost in costs if cost.per_test_item]),
        "programs": programs,
    }


def _counts(costs: Sequence[Cost]) -> dict[str, int]:
    return {"rollouts": sum(cost.rollouts for cost in costs), "judge_calls": sum(cost.judge_calls for cost in costs)}


def _timed(stage: Cost, tpu: Slice) -> dict[str, Any]:
    """A call takes as long as its arithmetic or its reading of memory, whichever is slower."""
    compute, bandwidth = COMPUTE_SHARE * tpu.chips * tpu.chip.flops, BANDWIDTH_SHARE * tpu.chip.bandwidth
    seconds = sum(max(call.flops / compute, call.streamed / bandwidth) for call in stage.calls)
    flops = sum(call.flops for call in stage.calls)
    return {"name": stage.name, "flops": stage.steps * flops, "estimated_hours": stage.steps * seconds / 3600}


def _row(stage: Cost, call: Call) -> dict[str, Any]:
    parts = _held(stage, call)
    size = {"bytes": sum(parts.values()), "lower_bound": True, "parts": parts}
    return {"stage": stage.name, "name": call.name, "tp": _tp(call), **size}


def _held(stage: Cost, call: Call) -> dict[str, int]:
    """Bytes on each chip while `call` runs. An array with several names counts under the first."""
    parts, seen = {}, set[int]()
    for name, tree in {**stage.resident, **call.holds, WORKING: call.arguments}.items():
        new = {identity: array for identity, array in shapes.arrays(tree).items() if identity not in seen}
        seen |= new.keys()
        if new or name == WORKING:
            parts[name] = shapes.bytes_per_chip(new)
    return parts


def _tp(call: Call) -> int | None:
    model = call.arguments[0]
    return model.mesh.shape["tp"] if isinstance(model, Decoder) and model.mesh else None


def _advice(calls: Sequence[Call], programs: Sequence[dict[str, Any]], peak: int, tpu: Slice) -> list[str]:
    capacity = tpu.chip.capacity
    enough = [larger.name for larger in tpu.larger if peak * tpu.chips <= capacity * larger.chips]
    advice = [f"Plan for a larger slice, from {enough[0]} up."] if enough else []
    for call, row in sorted(zip(calls, programs, strict=True), key=lambda pair: -pair[1]["bytes"]):
        for name, size in sorted(row["parts"].items(), key=lambda part: -part[1]):
            if row["bytes"] > capacity and size > _WORTH_SAYING * capacity:
                advice.append(call.remedy if name in (WORKING, "KV caches") else _REMEDIES.get(name, ""))
    return list(dict.fromkeys(filter(None, advice))) or ["Name a smaller model."]
