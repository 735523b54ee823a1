"""The most that a size can be. Beyond it there is no use, only a typo that would cost hours or all the memory."""

import fnmatch
import math
from collections.abc import Mapping
from typing import Any

from socialjax.runtime.errors import UserError

# By the last part of a field's or a flag's name. The first pattern that matches holds.
_LIMITS = {
    **dict.fromkeys(("seed", "max_calls", "process_id"), math.inf),
    **dict.fromkeys(("layers", "heads"), 256),
    **dict.fromkeys(("max_turns", "updates", "resample_rounds", "attempts", "seeds", "jobs", "shots", "votes"), 1000),
    **dict.fromkeys(("group_size", "responses", "rollouts", "samples", "concurrency", "lora_rank", "tp"), 4096),
    "width": 16_384,
    **dict.fromkeys(("*batch*", "prompts"), 65_536),
    **dict.fromkeys(("max_new_tokens", "max_plan_tokens", "max_tokens"), 262_144),
    **dict.fromkeys(("vocab", "top_k"), 524_288),
    **dict.fromkeys(("*tokens", "budget", "count", "contexts", "episodes", "questions", "validation_size"), 1 << 20),
    **dict.fromkeys(("*steps", "limit"), 10_000_000),
    "*": 2**31 - 1,
}
_SAMPLES = ("grpo.prompts", "grpo.group_size", "planning.responses")
_MOST_SAMPLES = 262_144  # in one step


def check_sizes(values: Mapping[str, Any], prefix: str = "") -> None:
    """`values` are a flat config, or flags."""
    for name, value in values.items():
        leaf = name.rpartition(".")[2]
        limit = next(limit for pattern, limit in _LIMITS.items() if fnmatch.fnmatch(leaf, pattern))
        if isinstance(value, int) and value > limit:
            raise UserError(f"{prefix}{name} is {value}, and the limit is {limit}. Lower it.")
    factors = {name: max(values[name], 1) for name in _SAMPLES if name in values}
    if (samples := math.prod(factors.values())) > _MOST_SAMPLES:
        product = " x ".join(factors)
        raise UserError(f"{product} is {samples} samples a step, and the limit is {_MOST_SAMPLES}. Lower one.")
