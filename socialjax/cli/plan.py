"""Plan a config for a TPU slice, without one: whether it fits, and how much work and time it takes."""

import argparse
import importlib.util
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.api.process import WITHOUT_CHIPS

ENVIRONMENT = {
    **WITHOUT_CHIPS,
    # No chip is used, so the TPU library need not look for a cloud host or lock other processes out.
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
    # Unless forced to act as on a TPU machine, JAX 0.12 writes kernels in a format too new for the libtpu it pins.
    "JAX_FORCE_TPU_INIT": "1",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",  # or a kernel's text, and so its key in the cache, would name its callers
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="METHOD:PRESET or FILE.py:PRESET, such as social_r1:qwen3-4b")
    parser.add_argument("--tpu", required=True, help="a v5e or v6e slice, such as v5e-16")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.epilog = "Any field can be set with --config.FIELD=VALUE, such as --config.grpo.micro_batch=2."


def run(args: argparse.Namespace) -> None:
    result = plan(args.config, args.tpu, args.overrides)
    if args.json:
        print(json.dumps(result, indent=2))
    else:
        _print_calls(result)
        _print_time(result)
        _print_memory(result)


def plan(spec: str, slice_name: str, overrides: Sequence[str] = ()) -> dict[str, Any]:
    compiled = importlib.util.find_spec("libtpu") is not None
    os.environ.update(ENVIRONMENT if compiled else {"JAX_PLATFORMS": "cpu"})  # before JAX starts
    from socialjax.api.configs import stages_of
    from socialjax.cli.config import load_config
    from socialjax.plan.estimate import estimate
    from socialjax.plan.slices import Slice, devices_of
    from socialjax.runtime.mesh import make_mesh
    from socialjax.stages import Job
    from socialjax.stages.running import costs

    config, tpu = load_config(spec, overrides), Slice.named(slice_name)
    job = Job(config, mesh=make_mesh(config.mesh.tp, devices_of(tpu, compiled)))
    return {"config": spec} | estimate(costs(stages_of(job)), tpu, compiled=compiled)


def _print_calls(result: Mapping[str, Any]) -> None:
    from socialjax.evaluation.tables import print_table

    counts = [
        *result["counts"],
        {**result, "name": "total"},
        result["per_test_item"] | {"name": "and for each item of data.eval"},
    ]
    rows = [[count["name"], f"{count['rollouts']:,}", f"{count['judge_calls']:,}"] for count in counts]
    print_table("The whole run, at most", ["", "rollouts", "judge calls"], rows)


def _print_time(result: Mapping[str, Any]) -> None:
    from socialjax.evaluation.tables import print_table
    from socialjax.plan.estimate import BANDWIDTH_SHARE, COMPUTE_SHARE

    stages = [*result["stages"], {**result, "name": "total"}]
    rows = [[stage["name"], f"{stage['flops'] / 1e15:,.1f}", f"{stage['estimated_hours']:,.2f}"] for stage in stages]
    notes = [
        f"A GRPO step: {result['flops_per_step'] / 1e12:,.1f} TFLOP, or "
        f"{result['seconds_per_step_at_peak']:.2g} s at the slice's peak rate.",
        f"The hours assume {COMPUTE_SHARE:.0%} of that rate, and {BANDWIDTH_SHARE:.0%} of the memory's bandwidth in "
        "sampling. They leave out data.eval, compiling, checkpoints and waiting for servers.",
    ]
    print_table("Compute and estimated time, at full lengths", ["stage", "PFLOP", "estimated hours"], rows, notes)


def _print_memory(result: Mapping[str, Any]) -> None:
    from socialjax.evaluation.tables import print_table

    rows = [
        [
            program["stage"],
            program["name"],
            str(program["tp"] or ""),
            "at least " * program["lower_bound"] + _gib(program["bytes"]),
        ]
        for program in result["programs"]
    ]
    worst = max(result["programs"], key=lambda program: program["bytes"])
    estimated = result["memory_is_estimated"]
    title = f"{'Estimated memory' if estimated else 'Memory'} per chip while each program runs"
    print_table(title, ["stage", "program", "tp", "GiB"], rows)
    parts = [[name, _gib(size)] for name, size in worst["parts"].items()]
    print_table(f"At the peak ({worst['stage']}: {worst['name']})", ["", "GiB"], parts)
    verdict, least = "fits" if result["fits"] else "does not fit", "at least " * result["lower_bound"]
    if estimated:
        verdict, least = f"is estimated {'to' if result['fits'] else 'not to'} fit", "about "
    peak, capacity = _gib(result["peak_bytes"]), _gib(result["capacity_bytes"])
    print(f"{result['config']} {verdict} {result['tpu']}: {least}{peak} of {capacity} GiB per chip.")
    for line in result["advice"]:
        print(f"- {line}")
    if estimated:
        print("The working memory is estimated by formula. The TPU compiler would count it: pip install '.[tpu]'")


def _gib(size: int) -> str:
    return f"{size / 2**30:.2f}"
