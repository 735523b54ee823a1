"""Runs each contender of a benchmark in a process of its own, so that neither threads nor memory are shared."""

import argparse
import json
import resource
import subprocess
import sys
from collections.abc import Callable, Collection
from typing import Any

Result = dict[str, Any]


def parser_for(description: str | None, contenders: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt_tokens", type=int, default=256)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", choices=contenders, help="time one side in this process, and print its JSON")
    return parser


def compare(
    args: argparse.Namespace, contenders: Collection[str], measure: Callable[[str, argparse.Namespace], Result]
) -> dict[str, Result]:
    """Each contender's result with its peak resident memory. Under --only it prints that one's and exits."""
    if args.only:
        result = measure(args.only, args)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(json.dumps(result | {"peak_bytes": peak}))
        sys.exit()
    outputs = {name: subprocess.check_output([sys.executable, *sys.argv, f"--only={name}"]) for name in contenders}
    return {name: json.loads(output.splitlines()[-1]) for name, output in outputs.items()}
