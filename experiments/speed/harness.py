"""Runs the contenders of a benchmark in turn, each in a process of its own, so that they share no threads or memory."""

import argparse
import json
import os
import random
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import Any

Result = dict[str, float]
Measure = Callable[[argparse.Namespace], Result]

# Page faults otherwise cost every contender a tenth to a quarter of its time on a CPU.
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
_ONE_GPU = {"CUDA_VISIBLE_DEVICES": "0"}  # the PyTorch peers would use no more
WORDS = ("the", "key", "was", "in", "a", "box", "and", "she", "left", "before", "he", "moved", "it", "to", "garden")


def parser_for(
    description: str | None, contenders: Mapping[str, Measure], prompt_tokens: int | None = 256
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    if prompt_tokens:
        parser.add_argument("--prompt_tokens", type=int, default=prompt_tokens)
    parser.add_argument("--repeats", type=int, default=3, help="of each contender, in turn")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", choices=contenders, help="time one side in this process, and print its JSON")
    return parser


def prompt_text(index: int, tokens: int, tokenizer: Any) -> str:
    """Words of exactly so many tokens."""
    ids = tokenizer.encode(" ".join(random.Random(index).choices(WORDS, k=tokens)), add_special_tokens=False)
    text = tokenizer.decode(ids[:tokens])
    assert len(tokenizer.encode(text, add_special_tokens=False)) == tokens
    return text


def limit(flops: float, dtype: str = "float32") -> Result:
    """The time that the needed products would take at the device's measured rate."""
    import jax

    from socialjax.runtime.speed import peak_flops

    rate = peak_flops(dtype) * jax.device_count()
    return {"limit_flops_per_second": rate, "limit_seconds": flops / rate}


def torch_model(name: str) -> Any:
    """No token ends its answers."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model.generation_config.eos_token_id = None
    return model.to("cuda" if torch.cuda.is_available() else "cpu")


def peak_bytes(usage: resource.struct_rusage) -> int:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def device_memory() -> Result:
    """Nothing on a CPU, where the resident memory is all there is."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return {"peak_device_bytes": torch.cuda.max_memory_allocated()}
    if (jax := sys.modules.get("jax")) and (stats := jax.local_devices()[0].memory_stats()):
        return {"peak_device_bytes": stats["peak_bytes_in_use"]}
    return {}


def compare(
    args: argparse.Namespace, contenders: Mapping[str, Measure], pythons: Mapping[str, str] | None = None
) -> None:
    """Prints each one's medians, with its peak resident memory. The first is ours, and also gives the `limit`."""
    if args.only:
        result = contenders[args.only](args) | device_memory()
        print(json.dumps(result | {"peak_bytes": peak_bytes(resource.getrusage(resource.RUSAGE_SELF))}))
        return
    runs: dict[str, list[Result]] = {name: [] for name in contenders}
    for name in [*contenders] * args.repeats:
        command = [(pythons or {}).get(name, sys.executable), *sys.argv, f"--only={name}"]
        output = subprocess.check_output(command, env=_HUGE_PAGES | _ONE_GPU | dict(os.environ))
        runs[name].append(json.loads(output.splitlines()[-1]))
        print(name, runs[name][-1], file=sys.stderr)
    results = {name: {key: statistics.median(run[key] for run in own) for key in own[0]} for name, own in runs.items()}
    ours = next(iter(results.values()))
    for result in results.values():
        result["times_ours"] = result["seconds"] / ours["seconds"]
        result["share_of_limit"] = ours["limit_seconds"] / result["seconds"]
    if args.json:
        print(json.dumps(results, indent=2))
        return
    for name, result in results.items():
        print(name, *(f"  {key:26}{value:.3g}" for key, value in result.items()), sep="\n")
