"""What a stage keeps on the devices, and the programs that it calls."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import PyTree

from socialjax.model.decoder import Decoder

Held = Mapping[str, PyTree]  # arrays as shapes, by a name for the report


@dataclasses.dataclass(frozen=True, eq=False)
class Call:
    """A jitted function of the run, on the largest arguments that the config allows."""

    name: str
    program: Any
    arguments: tuple
    remedy: str  # what to change if it is too large
    holds: Held = dataclasses.field(default_factory=dict)  # on the devices meanwhile, beside what its stage keeps
    flops: float = 0  # of all its runs in one step
    family: Hashable = None  # shared by calls of one program that differ in nothing but their sizes
    working: float = 0  # bytes on each chip beyond its arguments, by formula, for where there is no compiler
    streamed: float = 0  # bytes that a chip reads from its memory while it decodes, in all runs of one step

    def times(self, runs: float) -> "Call":
        return dataclasses.replace(self, flops=runs * self.flops, streamed=runs * self.streamed)


def family(model: Decoder) -> Hashable:
    """For programs without a backward pass."""
    return model.arch, jnp.dtype(model.dtype), model.mesh


class Cost(NamedTuple):
    """Of a stage, at most. A rollout is a sampled reply or a played dialogue."""

    name: str  # a step of "grpo" is the one whose compute is reported
    resident: Held
    calls: Sequence[Call]
    steps: float = 0  # or batches, in the whole run
    rollouts: int = 0
    judge_calls: int = 0
    per_test_item: bool = False  # the counts are for each item of data.eval, which is not read
